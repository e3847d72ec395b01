"""A query and a catalog make one logical plan."""
