"""Sending queries, and declaring what they need."""

from tests.service import record


async def ask(api, find="things", route="/v1/query", **query):
    return await api.post(route, {"find": find, **query})


async def pages_of(api, find="things", route="/v1/query", **query):
    pages = [await ask(api, find, route, **query)]
    while cursor := pages[-1]["nextCursor"]:
        assert len(pages) < 500, "the pages do not end"
        pages.append(await ask(api, find, route, **query, cursor=cursor))
    return pages


def names(records):
    return [each["recordId"].removeprefix("s/k/") for each in records]


async def found(api, find="things", **query):
    """The names of the records on all the pages."""
    return [name for page in await pages_of(api, find, **query) for name in names(page["records"])]


async def store(api, route="things/snapshots", **data_by_name):
    reply = await api.batch([record(name, data, route) for name, data in data_by_name.items()])
    assert reply["counts"]["failed"] == 0, reply


def field(path, value_type="unknown"):
    return {"path": f"data.{path}", "valueType": value_type}


def abstract(name, members, **value_types):
    """`members` maps each object type to its bindings: a property's path, or the binding's own keys."""

    def binding(prop, bound):
        keys = {"propertyPath": bound} if isinstance(bound, str) else bound
        return {"abstractProperty": prop, "contentType": "snapshots", **keys}

    return {
        "id": name,
        "name": name,
        "meaning": name,
        "category": "entity",
        "union": len(members) > 1,
        "properties": [{"id": prop, "valueType": value_type} for prop, value_type in value_types.items()],
        "members": [
            {
                "objectType": owner,
                "contentType": "snapshots",
                "properties": [binding(*each) for each in bindings.items()],
            }
            for owner, bindings in members.items()
        ],
    }


def copying(name, abstract_id, owner, **paths):
    """An abstract mapping that copies paths, which forces their properties to be computed."""
    return {
        "id": name,
        "purpose": "abstract",
        "abstractType": abstract_id,
        "objectType": owner,
        "contentType": "snapshots",
        "map": {prop: {"op": "path", "path": path} for prop, path in paths.items()},
    }


def relationship(name, source, target, directed=True, **rule):
    return {
        "id": name,
        "name": name,
        "meaning": name,
        "directionality": "directed" if directed else "undirected",
        "from": {"abstractType": source, "path": f"{name}-out"},
        "to": {"abstractType": target, "path": f"{name}-in"},
        "discoveryRules": [{"id": "rule", "kind": "reference" if rule else "explicit", **rule}],
    }


async def link(api, name, *pairs, op="link", data=None, **request):
    items = [
        {
            "op": op,
            "relationshipDefinitionId": name,
            "from": {"recordId": f"s/k/{a}"},
            "to": {"recordId": f"s/k/{b}"},
        }
        | ({"data": data} if data else {})
        for a, b in pairs
    ]
    reply = await api.post("/api/data/relationships", {"items": items, **request})
    assert reply["counts"]["failed"] == 0, reply
