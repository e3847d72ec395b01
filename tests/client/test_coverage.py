import inspect
import re
from collections.abc import Iterator
from contextlib import suppress

import httpx

from memorix_api.app import ENDPOINTS
from memorix_client import Client, ServiceError

# Pages for a browser, and a protocol that has clients of its own.
NOT_FOR_THE_CLIENT = ["POST /mcp", "GET /openapi.json", "GET /docs", "GET /", "GET /explorer"]
ARGUMENTS = {
    "items": [],
    "packs": [],
    "export": [],
    "payloads": [{}],
    "query": {},
    "record": {},
}


def requests_of_every_method():
    sent = set()

    def refuse(request):
        sent.add(f"{request.method} {request.url.path}")
        return httpx.Response(400, json={"code": "BAD_REQUEST", "message": "Refused."})

    with Client(transport=httpx.MockTransport(refuse)) as client:
        for name in set(dir(client)) - {"close"}:
            if name.startswith("_"):
                continue
            method = getattr(client, name)
            required = {
                each.name: ARGUMENTS.get(each.name, "x")
                for each in inspect.signature(method).parameters.values()
                if each.default is each.empty and each.kind is not each.VAR_KEYWORD
            }
            if name == "groups":
                required["query"] = {"groupBy": ["a"]}
            with suppress(ServiceError):
                if isinstance(result := method(**required), Iterator):
                    next(result)
    return sent


def test_the_client_calls_every_route_and_no_other():
    routes = {f"{each.method} {each.path}" for each in ENDPOINTS}
    wanted = {
        re.sub(r"\{.*?\}", "x", each) for each in routes if each.split("/{")[0] not in NOT_FOR_THE_CLIENT
    }
    assert requests_of_every_method() == wanted
