"""Vector search: callers' vectors, the service's own embeddings, and exact ranking by either."""

from memorix_data.services.vectors.embedder import embedding
from memorix_data.services.vectors.models import Models
from memorix_data.services.vectors.service import Vectors

__all__ = ["Models", "Vectors", "embedding"]
