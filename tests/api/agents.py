"""The object store through either transport, and the specification's printed examples."""

import json
import re
from dataclasses import dataclass

import pytest

from tests.service import Api
from tests.shared import shared_file

_TYPES = {"memoryRef": "String!", "type": "String!", "ref": "ID!", "fields": "JSON!", "hard": "Boolean"}
_TYPES |= dict.fromkeys(("key", "name", "reason"), "String") | dict.fromkeys(("limit", "offset"), "Int")


class Refused(Exception):
    def __init__(self, body):
        super().__init__(body)
        assert body["message"] and body["next"] and body["request_id"]
        self.body, self.code = body, body["code"]
        self.paths = [issue["path"] for issue in body.get("issues", ())]


async def refusal(call):
    with pytest.raises(Refused) as caught:
        await call
    return caught.value


async def graphql(api, query, variables=None, **more):
    return await api.post("/graphql", {"query": query, "variables": variables, **more})


def tool_call(name, arguments):
    return {
        "jsonrpc": "2.0",
        "id": 1,
        "method": "tools/call",
        "params": {"name": name, "arguments": arguments},
    }


def as_text(arguments):
    """The arguments with each object as JSON text."""
    return {name: json.dumps(each) if isinstance(each, dict) else each for name, each in arguments.items()}


async def call_tool(api, name, /, **arguments):
    """The tool's structured result, or its text if it has none. Raises `Refused`."""
    result = (await api.ok("POST", "/mcp", tool_call(name, arguments)))["result"]
    [content] = result["content"]
    if "structuredContent" not in result:
        return content["text"]
    assert json.dumps(json.loads(content["text"])) == json.dumps(result["structuredContent"])
    if result["isError"]:
        raise Refused(result["structuredContent"])
    return result["structuredContent"]


@dataclass(frozen=True)
class OverGraphql:
    api: Api
    memory: str

    async def create(self, type, fields, **more):
        return await self._run(
            "mutation", "createObject", memoryRef=self.memory, type=type, fields=fields, **more
        )

    async def get(self, ref):
        return await self._run("query", "object", ref=ref)

    async def update(self, ref, fields, **more):
        return await self._run("mutation", "updateObject", ref=ref, fields=fields, **more)

    async def delete(self, ref, **more):
        return await self._run("mutation", "deleteObject", ref=ref, **more)

    async def find(self, type, **more):
        return await self._run("query", "findObjects", memoryRef=self.memory, type=type, **more)

    async def _run(self, kind, field, **arguments):
        declared = " ".join(f"${name}: {_TYPES.get(name, 'JSON')}" for name in arguments)
        passed = " ".join(f"{name}: ${name}" for name in arguments)
        selected = "{ objects total }" if field == "findObjects" else ""
        reply = await graphql(self.api, f"{kind} ({declared}) {{ {field}({passed}) {selected} }}", arguments)
        for error in reply.get("errors", ()):
            raise Refused(error["extensions"] | {"message": error["message"]})
        return reply["data"][field]


@dataclass(frozen=True)
class OverMcp:
    api: Api
    memory: str

    async def create(self, type, fields, **more):
        return await self._run("create_object", memoryUrn=self.memory, type=type, fields=fields, **more)

    async def get(self, ref):
        found = await self._run("get_object", ref=ref)
        return None if found == "Object not found." else found

    async def update(self, ref, fields, **more):
        return await self._run("update_object", ref=ref, fields=fields, **more)

    async def delete(self, ref, **more):
        return (await self._run("delete_object", ref=ref, **more))["deleted"]

    async def find(self, type, **more):
        return await self._run("find_objects", memoryUrn=self.memory, type=type, **more)

    async def _run(self, operation, **arguments):
        return await call_tool(self.api, f"hadron_{operation}", **arguments)


def printed(start):
    """The object store specification's examples that begin with the pattern `start`, as text."""
    text = shared_file("spec/object-store.txt").read_text(encoding="utf-8")
    return [block for block in text.split("\n\n") if re.match(start, block)]


def printed_object():
    """The flat record that its create examples return, without the abbreviated id."""
    [block] = printed(r'\{ "id"')
    return {key: value for key, value in json.loads(block).items() if key != "id"}
