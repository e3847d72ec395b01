"""A reply's warnings, in a model's terms."""

from collections.abc import Mapping
from typing import Any

from memorix_data.format.values import JsonObject


def for_a_model(reply: Mapping[str, Any]) -> JsonObject:
    """The warnings name a tool for a route, and come first, in case a host cuts a long result."""
    warnings = [
        each | {"message": each["message"].replace("GET /api/data/paths", "describeCatalog with objectType")}
        for each in reply.get("warnings", ())
    ]
    first = {"warnings": warnings} if warnings else {}
    return {**first, **reply, **first}
