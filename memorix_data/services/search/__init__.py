"""The read side: every list, query, snapshot and comparison runs one logical plan here."""

from memorix_data.services.search.executor import Executor, Ranked, Scorer
from memorix_data.services.search.listings import Listings
from memorix_data.services.search.paths import Paths, PathsRequest
from memorix_data.services.search.reading import Reading
from memorix_data.services.search.requests import EdgeListing, Listing, Paging
from memorix_data.services.search.service import Search

__all__ = [
    "EdgeListing",
    "Executor",
    "Listing",
    "Listings",
    "Paging",
    "Paths",
    "PathsRequest",
    "Ranked",
    "Reading",
    "Scorer",
    "Search",
]
