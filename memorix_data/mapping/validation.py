"""Every fault in a declaration's expressions, each at its node."""

from collections.abc import Iterator
from itertools import islice
from typing import TypeVar

from pydantic import ValidationError

from memorix_data.errors import Issue, pointer
from memorix_data.format.paths import Path
from memorix_data.format.shapes import explain, suggestion
from memorix_data.format.values import Json, JsonObject
from memorix_data.mapping.budget import MOST_DEPTH, MOST_NODES
from memorix_data.mapping.conversions import shown
from memorix_data.mapping.operations import OPERATIONS, Node, Output, Read, Reverse, is_long_form

_CODE = "META-MAP-EXPR"
_MOST_PER_NODE = 10
_ON_AN_ITEM = ("item", "predicate")
NodeT = TypeVar("NodeT", bound=Node)


def validate_mapping(
    declaration: JsonObject, at: str = "", *, warnings: list[Issue] | None = None
) -> list[Issue]:
    """The faults in `map` and `reverse`. With none, the declaration compiles.

    An unknown key is not a fault; it is added to `warnings`.
    """
    walk = _Walk([] if warnings is None else warnings)
    try:
        for name, entry in walk.entries(declaration.get("map"), at + "/map"):
            walk.output(name, entry, at + pointer("map", name))
        for name, entry in walk.entries(declaration.get("reverse", {}), at + "/reverse"):
            walk.holder(Reverse, entry, at + pointer("reverse", name))
    except _TooManyNodesError as error:
        walk.fault(str(error), f"a mapping may have {MOST_NODES} nodes, and this is one more")
    return walk.issues


def paths_read(entries: JsonObject) -> Iterator[tuple[str, Path]]:
    """The pointer and the segments of each path that a valid `map` reads from the root of its input."""
    waiting = [
        (pointer("map", name, "expr"), entry["expr"])
        if is_long_form(entry)
        else (pointer("map", name), entry)
        for name, entry in entries.items()
    ]
    for at, node in waiting:
        if node["op"] == "path":
            yield f"{at}/path", Read.model_validate(node).segments
        operands = OPERATIONS[node["op"]].operands(node)
        waiting += ((at + pointer(*place), each) for place, each in operands if place[0] not in _ON_AN_ITEM)


class _TooManyNodesError(Exception):
    """Ends the walk at the pointer that it holds."""


class _Walk:
    def __init__(self, warnings: list[Issue]) -> None:
        self.issues: list[Issue] = []
        self._warnings = warnings
        self._nodes = 0

    def fault(self, at: str, message: str) -> None:
        self.issues.append(Issue(at, _CODE, message))

    def entries(self, entries: Json, at: str) -> list[tuple[str, Json]]:
        if isinstance(entries, dict):
            return list(entries.items())
        self.fault(at, "expected an object, with a key for each output")
        return []

    def output(self, name: str, entry: Json, at: str) -> None:
        if not name:
            self.fault(at, "an output needs a name")
        if is_long_form(entry):
            self.holder(Output, entry, at)
        else:
            self._expression(entry, at, depth=1)

    def holder(self, shape: type[Output | Reverse], entry: Json, at: str) -> None:
        self._parsed(shape, entry, at)
        if isinstance(entry, dict) and "expr" in entry:
            self._expression(entry["expr"], at + "/expr", depth=1)
        else:
            self._count(at)

    def _expression(self, node: Json, at: str, depth: int) -> None:
        self._count(at)
        if depth > MOST_DEPTH:
            self.fault(at, f"expressions may nest {MOST_DEPTH} deep, and this is one deeper")
        elif not isinstance(node, dict) or "op" not in node:
            self.fault(at, 'expected an expression, like {"op": "path", "path": "name"}')
        elif not isinstance(op := node["op"], str) or op not in OPERATIONS:
            hint = suggestion(str(op), OPERATIONS) or f"; the operations are {', '.join(OPERATIONS)}"
            self.fault(at + "/op", f"unknown operation {shown(op)}{hint}")
        else:
            operation = self._parsed(OPERATIONS[op], node, at)
            for place, operand in OPERATIONS[op].operands(node):
                self._expression(operand, at + pointer(*place), depth + 1)
            for place, message in islice(operation.faults() if operation else (), _MOST_PER_NODE):
                self.fault(at + pointer(*place), message)

    def _count(self, at: str) -> None:
        self._nodes += 1
        if self._nodes > MOST_NODES:
            raise _TooManyNodesError(at)

    def _parsed(self, shape: type[NodeT], node: Json, at: str) -> NodeT | None:
        known = [field.alias or name for name, field in shape.model_fields.items()]
        unknown = (key for key in node if key not in known) if isinstance(node, dict) else ()
        for key in islice(unknown, _MOST_PER_NODE):
            message = "unknown key" + suggestion(key, known)
            self._warnings.append(Issue(at + pointer(key), "META-UNKNOWN-KEY", message))
        try:
            return shape.model_validate(node)
        except ValidationError as error:
            for fault in error.errors(include_url=False, include_input=False)[:_MOST_PER_NODE]:
                self.fault(at + pointer(*fault["loc"]), explain(fault))
            return None
