"""What the MCP tools take of a model's context."""

import json
import random

import orjson

from memorix_api.mcp.server import LISTED
from memorix_data.runtime import Runtime
from memorix_data.scope import Scope
from memorix_data.services.notes import NewNote, Question

WORDS = ["budget", "meeting", "release", "customer", "deadline", "review", '"quoted"', "line\n", "Zürich"]


def definition_chars() -> int:
    """All of `tools/list`: names, descriptions, schemas and annotations, with a space after each , and :."""
    return len(json.dumps([each.model_dump(by_alias=True, exclude_none=True) for each in LISTED]))


async def recall_chars(runtime: Runtime, scope: Scope) -> int:
    """A default reply, where more notes match than it holds, and each is too long to be given whole."""
    chance = random.Random(1)
    for words in (100, 150, 200, 500, 1000, 2000, 5000):
        await runtime.notes.remember(
            scope, NewNote(text=" ".join(chance.choices(WORDS[:6], k=20) + chance.choices(WORDS, k=words)))
        )
    reply = await runtime.notes.recall(scope, Question(text="customer deadline"))
    assert len(reply["items"]) == 5
    return len(orjson.dumps(reply).decode())


async def report(runtime: Runtime, scope: Scope) -> None:
    print("| Text | Characters |\n| --- | --- |")
    print(f"| All {len(LISTED)} tool definitions | {definition_chars():,} |")
    print(f"| A default `recall` reply, of long notes | {await recall_chars(runtime, scope):,} |")
