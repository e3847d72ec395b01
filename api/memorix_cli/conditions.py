"""`--where path=value`. What the packs declare for the path decides how its value is read."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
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
_TEXT_TYPES = {"string", "date", "datetime", "recordId"}
_ENVELOPE_TEXT = re.compile(r"recordId|@datasource|concept\.(title|identifiers\.primary\.\w+)")


@dataclass(frozen=True)
class Declared:
    """The types of the paths of `find`: an object type, `objectType/contentType`, or an abstract."""

    client: "Client"
    find: object

    @cached_property
    def _catalog(self) -> dict[str, Any]:
        return self.client.effective()

    def type_of(self, path: str) -> str | None:
        """None unless it is one type wherever it is declared. An array's is that of its elements and `[]`."""
        if _ENVELOPE_TEXT.fullmatch(path):
            return "string"
        kinds = set(self._types(path))
        if len(kinds) > 1:
            return "string" if kinds <= _TEXT_TYPES else None
        return next(iter(kinds), None)

    def _types(self, path: str) -> Iterator[str]:
        owners = {each["id"]: each for each in self._catalog["objectTypes"]}
        name, _, content_type = str(self.find).partition("/")
        if name in owners:
            yield from _types_in(owners[name], content_type, path)
            return
        for abstract in (each for each in self._catalog["abstractTypes"] if each["id"] == name):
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
        return _schema_types(schema.get("properties", {}).get(path[0]), path[1:])
    kinds = schema.get("type", [])
    kinds = [kind for kind in (kinds if isinstance(kinds, list) else [kinds]) if kind != "null"]
    return [f"{kind}[]" for kind in _schema_types(schema.get("items"), ())] if kinds == ["array"] else kinds


def parse_condition(text: str, declared: Declared) -> tuple[str, str, Any]:
    """The path, the operator's name and the operand."""
    if not (parts := _CONDITION.fullmatch(text.strip())):
        raise CommandError(f"--where {text!r} has no operator.", "Write it like status=open or 'score>=7'.")
    path, sign, operand = parts.groups()
    return path, _OPERATORS[sign], _operand(operand, sign, declared.type_of(path) or "")


def _operand(text: str, sign: str, kind: str) -> Any:
    from memorix_data.mapping.budget import EvaluationError
    from memorix_data.mapping.conversions import to_boolean, to_number

    if searches := sign in ("^=", "~="):
        kind = kind.removesuffix("[]") if sign == "~=" and kind.endswith("[]") else "string"
    try:
        value = json.loads(text, parse_constant=str)
    except ValueError:
        value = text
    if text.startswith('"') or (value is None and not searches):
        return value
    if kind == "recordId" and isinstance(value, list):  # such a field may hold several ids
        return value
    if kind in _TEXT_TYPES:
        if kind == "string" and sign[0] in "<>" and type(value) in (int, float):
            output.note(f"Warning: {text} is compared as text, where 10 comes before 9.", "yellow")
        return text
    if type(value) is float:
        return json_value(text, "--where")
    if cast := {"number": to_number, "integer": to_number, "boolean": to_boolean}.get(kind):
        with suppress(EvaluationError):  # the service names the mismatch
            return cast(text)
    return value
