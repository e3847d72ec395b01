"""The `search` clause: BM25 over indexes that each worker keeps in memory, and its fusion with the cosine."""

from memorix_data.services.keywords.indexes import Indexes
from memorix_data.services.keywords.service import TextSearch

__all__ = ["Indexes", "TextSearch"]
