"""A request for every route in the application's own table, so that a route added later is tested too."""

import re

from memorix_api.app import ENDPOINTS
from memorix_api.routing import Needs

GUARDED = [each for each in ENDPOINTS if each.needs is not Needs.NOTHING]
_ADDRESS = {"objectType": "competitor", "contentType": "snapshots", "recordId": "quillvolt"}
_PARAMETERS = _ADDRESS | {"source": "snapshots", "agentId": "market", "pipelineId": "nightly"}


def name_of(endpoint):
    return f"{endpoint.method} {endpoint.path}"


def send(api, endpoint, body=None):
    """A well-formed request, made from the route's example, which names `api`'s org wherever it can."""
    fields = endpoint.query.model_fields.values() if endpoint.query else ()
    values = _PARAMETERS | {"confirm": api.org}
    parameters = {each.alias: values[each.alias] for each in fields if each.is_required()}
    if endpoint.path.endswith(("/directory", "/relationships")) and endpoint.method == "GET":
        parameters["recordId"] = values["recordId"]
    path = re.sub(r"{.*?}", api.org if "/orgs/" in endpoint.path else "RISK", endpoint.path)
    accept = {"accept": "application/json, text/event-stream", "content-type": "application/json"}
    return api.send(endpoint.method, path, body or endpoint.docs.example, accept, **parameters)


def finding(endpoint, memory):
    """The body that finds objects, on one of the routes whose operations check their own scopes."""
    if endpoint.path == "/graphql":
        return {"query": f'{{ findObjects(memoryRef: "{memory}", type: "competitor") {{ objects }} }}'}
    call = {"name": "hadron_find_objects", "arguments": {"memoryUrn": memory, "type": "competitor"}}
    return {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
