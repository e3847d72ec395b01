"""A service method guards itself, so a new transport cannot leave one open."""

import inspect
from unittest.mock import Mock

import pytest

from memorix_data.errors import Code, MemorixError
from memorix_data.scope import Scope

# What the services are built from. No transport may call these.
PARTS = {"catalogs", "writer", "models", "wakeups", "indexes"}
NOT_REQUESTS = {
    "access.scope_for",
    "vectors.rank",
    "vectors.score",
    "vectors.pending",
    "vectors.best_passages",
}


async def test_every_service_method_refuses_a_scope_with_no_grants(runtime):
    methods = {
        f"{name}.{method_name}": method
        for name, service in vars(runtime).items()
        if type(service).__module__.startswith("memorix_data.services") and name not in PARTS
        for method_name, method in inspect.getmembers(service, inspect.ismethod)
        if not method_name.startswith("_") and f"{name}.{method_name}" not in NOT_REQUESTS
    }
    assert {"content.write", "orgs.export", "access.create_key", "search.query"} < methods.keys()
    for name, method in methods.items():
        first, *others = inspect.signature(method).parameters.values()
        assert first.name == "scope", name
        call = method(Scope(), *(Mock() for each in others if each.default is each.empty))
        with pytest.raises(MemorixError) as refusal:
            await (anext(call) if inspect.isasyncgen(call) else call)
        assert refusal.value.code is Code.FORBIDDEN, name
