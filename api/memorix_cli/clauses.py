"""The options of `memorix query` that filter and follow, each read into its part of the query."""

import re
from dataclasses import dataclass, replace
from typing import Any

from memorix_cli import output
from memorix_cli.conditions import Declared, no_operator, read_operand, split_condition
from memorix_cli.errors import CommandError
from memorix_cli.files import object_argument

Part = dict[str, Any]
_WHERE = re.compile(r"\s+where\s+")
_UP_TO_AND = re.compile(r'((?:"(?:[^"\\]|\\.)*"|.)+?)(?:\s+and\s+|$)', re.DOTALL)
_ANOTHER_CONDITION = re.compile(r'[^"\[{].*?\s(?:and|or)\s+[^\s=<>]+\s*[=<>]', re.IGNORECASE)
_DIRECTED = re.compile(r"(.+):(in|out|both)")
_OF_TEXT = ("eq", "ne", "prefix", "contains")


@dataclass(frozen=True)
class Clauses:
    declared: Declared
    ignores_case: bool = False
    arrays: tuple[str, ...] = ()
    """The steps to the element at which paths start."""

    def condition(self, text: str) -> Part:
        """`path=value`, `path?` or JSON."""
        if text.lstrip().startswith("{"):
            return object_argument(text, "A condition")
        if not (parts := split_condition(text)):
            if not text.endswith("?"):
                raise no_operator(text)
            return _nested(self.declared.steps(text[:-1]), {"$exists": True})
        return self._compared(self.declared.steps(parts[0]), *parts[1:])

    def _compared(self, steps: list[str], operator: str, value: str, word: str = "$any") -> Part:
        if _ANOTHER_CONDITION.match(value):
            hint = "Repeat the option for `and`, and write JSON with $or for `or`."
            output.note(f"Warning: all of {value!r} is read as one value. {hint}", "yellow")
        operand = read_operand(value, operator, self.declared.type_at([*self.arrays, *steps]))
        folded = self.ignores_case and operator in _OF_TEXT and isinstance(operand, str)
        return _nested(steps, {f"${operator}": operand} | ({"$ignoreCase": True} if folded else {}), word)

    def elements(self, word: str, text: str) -> Part:
        """`array=value`, a condition on `array[].path` or `array where CONDITIONS`, for `$any` or `$all`."""
        head, conditions = _split(text)
        if conditions and not split_condition(head):
            steps = self._into(head.removesuffix("[]") + "[]")
            return _nested(steps, replace(self, arrays=tuple(steps[:-1]))._all(conditions), word)
        if not (parts := split_condition(text)):
            if text.endswith("?") and (steps := self.declared.steps(text[:-1]))[1:]:
                return _nested(steps, {"$exists": True}, word)
            raise CommandError(
                f"{text!r} has no test for the elements.", "Write it like tags=x or 'lines where qty>1'."
            )
        return self._compared(self._into(parts[0]), *parts[1:], word)

    def _into(self, path: str) -> list[str]:
        steps = self.declared.steps(path)
        return steps if steps[1:] else [*steps, ""]

    def size(self, text: str) -> Part:
        """`array>=2`."""
        if not (parts := split_condition(text)):
            raise no_operator(text)
        return _nested(self.declared.steps(parts[0].removesuffix("[]")), {"$size": _counting(*parts[1:])})

    def has(self, text: str) -> Part:
        """`contentType[/variant] [where CONDITIONS]`."""
        head, conditions = _split(text)
        clause = sibling(head)
        owner = str(self.declared.find).partition("/")[0]
        return {"$has": clause | self._where(f"{owner}/{clause['contentType']}", conditions)}

    def related(self, text: str) -> Part:
        """`WAY[>=count] [where CONDITIONS]`."""
        head, conditions = _split(text)
        counted = split_condition(head)
        way, far = self._way(counted[0] if counted else head)
        count = {"count": _counting(*counted[1:])} if counted else {}
        return {"$related": way | count | self._where(far, conditions)}

    def expansion(self, text: str) -> Part:
        """`WAY [where CONDITIONS]`."""
        head, conditions = _split(text)
        way, far = self._way(head)
        return way | self._where(far, conditions)

    def _way(self, text: str) -> tuple[Part, object]:
        """A relationship or a field to follow, and the type or abstract at its far end, if that is known."""
        directed = _DIRECTED.fullmatch(text)
        name, direction = directed.groups() if directed else (text, "out")
        catalog = self.declared.catalog()
        for each in catalog["relationshipDefinitions"]:
            if each["id"] == name:
                far = each["from" if direction == "in" else "to"]["abstractType"]
                return {"type": name, "direction": direction}, far
        holder, dot, path = name.partition(".")
        if dot and direction == "in":
            return {"field": route(holder) | {"path": path}}, holder
        if not self.declared.type_of(name):
            return {"type": name, "direction": direction}, None  # the service names the nearest one
        return {"field": name, "direction": direction}, self.declared.target_of(name)

    def _where(self, find: object, conditions: str) -> Part:
        there = replace(self, declared=replace(self.declared, find=find))
        return {"where": there._all(conditions)} if conditions else {}

    def _all(self, conditions: str) -> Part:
        parts = [self.condition(text) for text in _UP_TO_AND.findall(conditions)]
        return {"$and": parts} if parts[1:] else parts[0]


def route(text: str) -> Part:
    object_type, _, content_type = text.partition("/")
    return {"objectType": object_type} | ({"contentType": content_type} if content_type else {})


def sibling(text: str) -> Part:
    content_type, slash, variant = text.partition("/")
    return {"contentType": content_type} | ({"variant": variant} if slash else {})


def _split(text: str) -> tuple[str, str]:
    head, *conditions = _WHERE.split(text.strip(), maxsplit=1)
    return head, "".join(conditions)


def _counting(operator: str, value: str) -> Part:
    return {f"${operator}": read_operand(value, operator, "number")}


def _nested(steps: list[str], test: Part, word: str = "$any") -> Part:
    """`test` at the last step, inside `word` at each array before it. An empty step is the element itself."""
    first, *others = steps
    inner = {word: _nested(others, test, word)} if others else test
    return {first: inner} if first else inner
