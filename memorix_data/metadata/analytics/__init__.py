"""A pack's `analytics` entries: their shapes, and the rollups that they are parsed into."""
