"""Plans, run in MongoDB."""
