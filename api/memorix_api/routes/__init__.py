"""The REST routes. Each declares its access, calls one service method and replies."""
