"""A typed client for the Memorix data service."""
