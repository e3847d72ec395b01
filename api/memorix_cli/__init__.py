"""The `memorix` command."""
