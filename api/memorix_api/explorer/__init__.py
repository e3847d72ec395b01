"""The read-only explorer at `/`: static files, which read an org through the public API alone."""

from memorix_api.explorer.serving import router

__all__ = ["router"]
