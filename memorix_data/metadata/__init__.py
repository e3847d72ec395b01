"""Packs: their validation, and their merge into a catalog."""
