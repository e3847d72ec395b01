"""Vector search: callers' vectors, the service's own embeddings, and ranking by either."""

from memorix_data.services.vectors.embedder import Embedder
from memorix_data.services.vectors.models import Models
from memorix_data.services.vectors.service import Vectors

__all__ = ["Embedder", "Models", "Vectors"]
