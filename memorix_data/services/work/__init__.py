"""Handing out the work of skills and functions. The service runs none of it."""

from memorix_data.services.work.functions import Functions
from memorix_data.services.work.service import Work

__all__ = ["Functions", "Work"]
