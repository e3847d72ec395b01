"""What a pack declares of the payloads that a mapping reads: their paths, and the types there."""

import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from memorix_cli.keyed import VALUE
from memorix_data.format.paths import parse_path, path_text
from memorix_data.format.values import type_name

Steps: TypeAlias = tuple[str, ...]
Kinds: TypeAlias = frozenset[str]
"""The types that a value may have. With none, the pack does not say."""

ELEMENTS = "[]"
_FIELD_KINDS = ("string", "number", "boolean", "date", "datetime", "object", "array")


@dataclass
class Declared:
    kinds: dict[Steps, Kinds] = field(default_factory=dict)
    _spellings: dict[str, Steps] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for steps in sorted(self.kinds, key=len):
            self.know(steps)

    def know(self, steps: Steps) -> None:
        for text in (".".join(steps), path_text(steps)):
            self._spellings.setdefault(folded(text), steps)

    def known(self, header: str) -> Steps | None:
        """The path that it names, in any letter case and spacing."""
        exact = (each for each in ((header,), parse_path(header)) if each in self.kinds)
        return next(exact, self._spellings.get(folded(header)))

    def path_for(self, header: str) -> Steps:
        """A new one is known from then on, so that later files spell it the same."""
        return self.known(header) or self._spellings.setdefault(folded(header), (header.strip(),))

    def or_text(self) -> "Declared":
        """The same, but a cell that is no number or boolean stays text."""
        scalars = {"number", "boolean"}
        return Declared(
            {at: each | {"string"} if each & scalars else each for at, each in self.kinds.items()}
        )


def folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).replace("\ufeff", "").split()).casefold()


def declared_data(catalog: Mapping[str, Any], mapping: Mapping[str, Any]) -> Declared:
    """The `data` of the records that the mapping lands. A field outranks the schemas."""
    from memorix_data.metadata.fields import field_path

    kinds: dict[Steps, Kinds] = {}
    for owner in (each for each in catalog["objectTypes"] if each["id"] == mapping["objectType"]):
        for route in (each for each in owner["contentTypes"] if each["id"] == mapping["contentType"]):
            for schema in (route.get("schema") or {}).values():
                for steps, found in _in_schema(schema, (), schema, ()):
                    kinds[steps] = kinds.get(steps, frozenset()) | found
            for each in owner["fields"]:
                root, *inside = field_path(each["path"])
                if root == "data" and each.get("contentType") in (None, route["id"]):
                    kinds[tuple(inside)] = _of_field(each) or kinds.get(tuple(inside), frozenset())
    kinds.pop((), None)
    return Declared(kinds)


def declared_payloads(catalog: Mapping[str, Any], mapping: Mapping[str, Any]) -> Declared:
    """A payload's path has the type of the output that copies it, or else the one that a cast asks for."""
    data = declared_data(catalog, mapping).kinds
    kinds: dict[Steps, Kinds] = {}
    for name, output in mapping["map"].items():
        (root, *inside), expression = parse_path(name), output if "op" in output else output["expr"]
        if root == "data" and expression["op"] == "path":
            read, size = _steps(expression["path"]), len(inside)
            kinds |= {(*read, *at[size:]): each for at, each in data.items() if list(at[:size]) == inside}
    for steps, kind in _reads(mapping["map"], None):
        # A `date` reads the source's own spelling, which must reach it unchanged.
        if kind == "date" or not kinds.get(steps):
            kinds[steps] = frozenset(["string" if kind == "date" else kind] if kind else [])
    kinds.pop((), None)
    return Declared(kinds)


def _steps(text: str) -> Steps:
    steps = parse_path(text)
    return steps[1:] if steps[0] in ("$", VALUE) else steps


def _reads(node: Any, kind: str | None) -> Iterator[tuple[Steps, str | None]]:
    if isinstance(node, list):
        for each in node:
            yield from _reads(each, kind)
    elif isinstance(node, dict) and node.get("op") == "path":
        yield _steps(node["path"]), kind
    elif isinstance(node, dict) and (op := node.get("op")) != "constant":
        asked = node["to"] if op == "cast" else "date" if op == "date" else kind if op == "coalesce" else None
        yield from _reads(list(node.values()), asked)


def _of_field(declared: Mapping[str, Any]) -> Kinds:
    kind = declared["valueType"]
    if kind == "enum":
        return frozenset(map(type_name, declared.get("enum") or ())) - {"null"}
    return frozenset([kind] if kind in _FIELD_KINDS else ["string", "array"] if kind == "recordId" else [])


def _in_schema(schema: Any, steps: Steps, root: Any, followed: Steps) -> Iterator[tuple[Steps, Kinds]]:
    if not isinstance(schema, dict):
        return
    named = schema.get("type") or list(map(type_name, schema.get("enum") or ()))
    kinds = {"number" if each == "integer" else each for each in ([named] if type(named) is str else named)}
    if dated := {"date": "date", "date-time": "datetime"}.get(schema.get("format", "")):
        kinds = kinds - {"string"} | {dated}
    yield steps, frozenset(kinds - {"null"})
    for key, inner in schema.get("properties", {}).items():
        yield from _in_schema(inner, (*steps, key), root, followed)
    yield from _in_schema(schema.get("items"), (*steps, ELEMENTS), root, followed)
    for inner in (each for key in ("allOf", "anyOf", "oneOf") for each in schema.get(key, ())):
        yield from _in_schema(inner, steps, root, followed)
    if (reference := schema.get("$ref", "")).startswith("#/") and len(followed) < 3:
        target = root
        for key in reference.split("/")[1:]:
            target = target.get(key) if isinstance(target, dict) else None
        yield from _in_schema(target, steps, root, (*followed, reference))
