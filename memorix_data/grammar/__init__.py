"""The query languages, parsed without a catalog."""
