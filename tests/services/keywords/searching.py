"""Asking for a search, and reading its answer."""

from tests.service import content_type, object_type


def logical(name, **more):
    return object_type(name, content_type(deletion="logical"), **more)


async def answer(api, text, mode="keyword", **query):
    """A loaded machine may take more than the service's patience to build an index."""
    for _ in range(30):
        response = await api.send("POST", "/v1/query", {"search": {"text": text, "mode": mode}, **query})
        if response.status_code != 503:
            break
    assert response.is_success, response.text[:2000]
    return response.json()


def names(reply):
    return [each["recordId"].removeprefix("s/k/") for each in reply["records"]]


async def found(api, text, **query):
    return names(await answer(api, text, **query))
