"""A pack's sources, pipelines and schedules. The service checks them, and a client runs them."""
