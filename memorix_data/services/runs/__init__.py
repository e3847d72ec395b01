"""Runs: naming a set of mutations, changing records in bulk, and taking either back."""

from memorix_data.services.runs.bulk import Bulk
from memorix_data.services.runs.carrier import Carrier
from memorix_data.services.runs.service import Runs
from memorix_data.services.runs.undoing import Undoing
from memorix_data.services.runs.updating import Updating

__all__ = ["Bulk", "Carrier", "Runs", "Undoing", "Updating"]
