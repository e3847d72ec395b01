"""The embedded MongoDB: a real mongod, run as a one-node replica set for as long as the service runs."""

from memorix_data.storage.embedded.install import find_mongod
from memorix_data.storage.embedded.supervisor import embedded_mongodb

__all__ = ["embedded_mongodb", "find_mongod"]
