"""`--where path=value`. What the packs declare for the path decides how its value is read."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

from memorix_cli import output
from memorix_cli.errors import CommandError
from memorix_cli.files import json_value

if TYPE_CHECKING:
    from memorix_client import Client

_OPERATORS = {
    "!=": "ne",
    ">=": "gte",
    "<=": "lte",
    "^=": "prefix",
    "~=": "contains",
    "==": "eq",
    "=": "eq",
    ">": "gt",
    "<": "lt",
}
_CONDITION = re.compile(rf"(.+?)\s*({'|'.join(map(re.escape, _OPERATORS))})\s*(.*)", re.DOTALL)
ELEMENTS = "[]"
_TEXT_TYPES = {"string", "date", "datetime", "recordId"}
_ENVELOPE_TEXT = re.compile(r"recordId|@datasource|concept\.(title|identifiers\.primary\.\w+)")


@dataclass(frozen=True)
class Declared:
    """The types of the paths of `find`: an object type, `objectType/contentType`, or an abstract."""

    find: object
    catalog: Callable[[], dict[str, Any]]

    @classmethod
    def of(cls, client: "Client", find: object) -> "Declared":
        """The packs are fetched once, and only if a path is asked about."""
        return cls(find, cache(client.effective))

    def type_of(self, path: str) -> str | None:
        """None unless it is one type wherever it is declared. An array's is that of its elements and `[]`."""
        if _ENVELOPE_TEXT.fullmatch(path):
            return "string"
        kinds = set(self._types(path))
        if len(kinds) > 1:
            return "string" if kinds <= _TEXT_TYPES else None
        return next(iter(kinds), None)

    def steps(self, path: str) -> list[str]:
        """`a[].b[]` is `a`, `b` and ``: each step but the last is an array. A declared key may hold `[]`."""
        if ELEMENTS not in path or any(self._types(path)):
            return [path]
        return [step.removeprefix(".") for step in path.split(ELEMENTS)]

    def type_at(self, steps: list[str]) -> str:
        """The type that `steps` lead to, or an empty text."""
        *arrays, last = steps
        if arrays and not last:
            return self.type_at(arrays).removesuffix(ELEMENTS).removesuffix("array")
        return self.type_of(f".{ELEMENTS}.".join(steps)) or ""

    def target_of(self, path: str) -> str | None:
        """The object type that a field of an object type refers to."""
        from memorix_data.metadata.fields import field_path

        name = str(self.find).partition("/")[0]
        fields = (
            field for each in self.catalog()["objectTypes"] if each["id"] == name for field in each["fields"]
        )
        targets = (each.get("refersTo") for each in fields if field_path(each["path"]) == field_path(path))
        return next((each.get("objectType") for each in targets if each), None)

    def _types(self, path: str) -> Iterator[str]:
        owners = {each["id"]: each for each in self.catalog()["objectTypes"]}
        name, _, content_type = str(self.find).partition("/")
        if name in owners:
            yield from _types_in(owners[name], content_type, path)
            return
        for abstract in (each for each in self.catalog()["abstractTypes"] if each["id"] == name):
            for own in (each for each in abstract["properties"] if each["id"] == path):
                yield _field_type(own)
                return
            for member in abstract["members"]:
                yield from _types_in(owners[member["objectType"]], member["contentType"], path)


def _types_in(owner: dict[str, Any], content_type: str, text: str) -> Iterator[str]:
    """A field's type, or failing that the schemas'."""
    from memorix_data.metadata.fields import field_path

    path = field_path(text)
    for route in owner["contentTypes"]:
        if route["id"] == content_type if content_type else route["leading"]:
            fields = (each for each in owner["fields"] if each.get("contentType") in (None, route["id"]))
            kind = next((_field_type(each) for each in fields if field_path(each["path"]) == path), None)
            if kind not in (None, "array"):
                yield kind
            elif path[0] == "data":
                for schema in (route.get("schema") or {}).values():
                    yield from _schema_types(schema, path[1:])


def _field_type(field: dict[str, Any]) -> Any:
    is_text = field["valueType"] == "enum" and {type(each) for each in field.get("enum") or ()} == {str}
    return "string" if is_text else field["valueType"]


def _schema_types(schema: Any, path: tuple[str, ...]) -> list[str]:
    if not isinstance(schema, dict):
        return []
    if path:
        inner = schema.get("items") if path[0] == ELEMENTS else schema.get("properties", {}).get(path[0])
        return _schema_types(inner, path[1:])
    kinds = schema.get("type", [])
    kinds = [kind for kind in (kinds if isinstance(kinds, list) else [kinds]) if kind != "null"]
    return [f"{kind}[]" for kind in _schema_types(schema.get("items"), ())] if kinds == ["array"] else kinds


def split_condition(text: str) -> tuple[str, str, str] | None:
    """The path, the operator's name and the value's text."""
    parts = _CONDITION.fullmatch(text.strip())
    return (parts[1], _OPERATORS[parts[2]], parts[3]) if parts else None


def no_operator(text: str) -> CommandError:
    return CommandError(
        f"The condition {text!r} has no operator.", "Write it like status=open or 'score>=7'."
    )


def read_operand(text: str, operator: str, kind: str) -> Any:
    from memorix_data.mapping.budget import EvaluationError
    from memorix_data.mapping.conversions import to_boolean, to_number

    if searches := operator in ("prefix", "contains"):
        kind = kind.removesuffix("[]") if operator == "contains" and kind.endswith("[]") else "string"
    try:
        value = json.loads(text, parse_constant=str)
    except ValueError:
        value = text
    if text.startswith('"') or (value is None and not searches):
        return value
    if kind == "recordId" and isinstance(value, list):  # such a field may hold several ids
        return value
    if kind in _TEXT_TYPES:
        if kind == "string" and operator[:2] in ("lt", "gt") and type(value) in (int, float):
            output.note(f"Warning: {text} is compared as text, where 10 comes before 9.", "yellow")
        return text
    if type(value) is float:
        return json_value(text, "--where")
    if cast := {"number": to_number, "integer": to_number, "boolean": to_boolean}.get(kind):
        with suppress(EvaluationError):  # the service names the mismatch
            return cast(text)
    return value
