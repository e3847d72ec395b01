"""Everything the Memorix data service does, with no HTTP. Internal: use `memorix_client` instead."""
