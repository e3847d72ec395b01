"""A typed client, sync and async, for the Memorix data service's HTTP API."""

from memorix_client.clients import AsyncClient, Client
from memorix_client.errors import Issue, ServiceError, ServiceWarning, UnreachableError
from memorix_client.landing import LandedPart
from memorix_client.replies import (
    BatchReply,
    EnsureReply,
    Group,
    HeldPaths,
    ItemResult,
    Page,
    QueryPage,
    RawPack,
    Record,
    WriteReply,
)

__all__ = [
    "AsyncClient",
    "BatchReply",
    "Client",
    "EnsureReply",
    "Group",
    "HeldPaths",
    "Issue",
    "ItemResult",
    "LandedPart",
    "Page",
    "QueryPage",
    "RawPack",
    "Record",
    "ServiceError",
    "ServiceWarning",
    "UnreachableError",
    "WriteReply",
]
