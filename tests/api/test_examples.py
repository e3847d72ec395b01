"""The examples that `/docs` fills in, sent to the demo as they stand there."""

import json
import re

from memorix_api.demo import load_demo
from tests.service import Api, pack

PRIOR = re.compile(r"first try that of `(.*?)`")


async def test_each_example_works_on_the_demo_and_takes_nothing_away(app, http, new_org):
    api, copy = Api(http, new_org()), new_org()
    await load_demo(app, app.state.settings, api.org)
    await api.ensure(pack(agent="library"))  # the README's agent
    operations = {
        f"{method.upper()} {path}": operation
        for path, methods in app.openapi()["paths"].items()
        for method, operation in methods.items()
    }

    async def held():
        effective = await api.get("/api/metadata/effective")
        routes = [f"{t['id']}/{c['id']}" for t in effective["objectTypes"] for c in t["contentTypes"]]
        records = [r for find in routes for r in (await api.post("/v1/query", {"find": find}))["records"]]
        found = [*routes, *await api.pages("/api/data/relationships")]
        return found + [(each["contentType"], each["recordId"], each["data"]) for each in records]

    async def tried(name):
        (method, path), operation = name.split(), operations[name]
        values = {each["name"]: each["example"] for each in operation["parameters"] if "example" in each}
        assert {each["name"] for each in operation["parameters"] if each.get("required")} <= set(values), name
        body = operation.get("requestBody", {}).get("content", {}).get("application/json", {}).get("example")
        if name == "POST /graphql":
            body = json.loads(json.dumps(body).replace("default::", f"{api.org}::"))
        elif name == "POST /api/keys":
            body = body | {"orgId": copy}
        elif "/orgs/" in path:
            values = {key: {"default": api.org, "docs-example": copy}[each] for key, each in values.items()}
        elif "/runs/" in path:  # a run ends once, so each way of ending it gets its own
            values = {"id": f"{values['id']}-{len(replies)}"}
        for prior in PRIOR.findall(operation["description"]):
            earlier = await tried(prior)
            if name.endswith("/import"):
                body = earlier.content
            elif "lease" in (body or ()):
                body = body | {"lease": earlier.json()["items"][0]["lease"]}
            elif "/keys/" in path:
                values = {"id": earlier.json()["id"]}
        query = {key: each for key, each in values.items() if f"{{{key}}}" not in path}
        response = await api.send(method, path.format(**values), body, **query)
        assert response.is_success, f"{name}: {response.text}"
        assert not re.search(r'"errors":\[\{"message"|"failed":[1-9]', response.text), name
        return response

    before, replies = await held(), []
    for name in operations:
        replies.append(await tried(name))
        if name.endswith("/import"):
            await api.ok("DELETE", f"/api/orgs/{copy}", confirm=copy)
    after = await held()
    assert [each for each in before if each not in after] == []
