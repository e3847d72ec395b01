"""Queries over gRPC. Only `serving` needs the extra `grpc`."""
