"""Eve, without links, counts or concurrency tags. It runs in an environment of its own."""

import json
import os

from eve import Eve

RESOURCE = {
    "schema": json.loads(os.environ["SCHEMA"]),
    "resource_methods": ["GET", "POST"],
    "mongo_indexes": {name: [(name, 1)] for name in ("status", "team")},
}
app = Eve(
    settings={
        "MONGO_URI": os.environ["MONGO_URL"],
        "MONGO_WRITE_CONCERN": {"w": "majority"},
        "DOMAIN": {"stored": dict(RESOURCE), "written": dict(RESOURCE)},
        "RENDERERS": ["eve.render.JSONRenderer"],
        "HATEOAS": False,
        "IF_MATCH": False,
        "OPTIMIZE_PAGINATION_FOR_SPEED": True,
        "PAGINATION_LIMIT": 100,
    }
)
