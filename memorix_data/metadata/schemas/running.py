"""Compiling a schema, and checking `data` against it at a bounded cost."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import islice
from typing import Any

import jsonschema_rs
import orjson
from jsonschema_specifications import REGISTRY
from referencing import Specification
from referencing.jsonschema import DRAFT3, DRAFT202012, specification_with

from memorix_data.errors import Code, Issue, pointer
from memorix_data.format.limits import MIB, Limit
from memorix_data.format.values import Json
from memorix_data.metadata.catalog import SchemaCheck
from memorix_data.metadata.schemas.cost import Position, Rates, patterns_of, positions
from memorix_data.metadata.schemas.graph import Allowance, SchemaGraph, UnsafeSchemaError

MOST_ISSUES = 50
LONGEST_MESSAGE = 300
MOST_WORK = 32 * Limit.RECORD.most
"""Per record, in the units of `Rates`."""

_LONGEST_POINTER = 1024
_ERROR_BYTES = 500
_MOST_ERROR_BYTES = 16 * MIB
"""The validator builds every error before it gives the first, each with a copy of the value at fault."""
_PATTERN_SIZES = (16 * 1024, 128 * 1024, 2 * MIB)
"""Compiled, in bytes. A pattern is charged for the first that it fits in."""
_DRAFTS = {uri.partition("://")[2]: uri for uri in REGISTRY if uri.endswith("/schema")}
_DRAFTS["json-schema.org/schema"] = _DRAFTS["json-schema.org/draft/2020-12/schema"]
"""People mix up http and https, and schema generators write the old name of the latest draft."""


def schema_faults(schema: Json, allowance: Allowance | None = None) -> list[Issue]:
    """Why `schema` cannot be installed, with a pointer into it; nothing if it is valid and safe."""
    allowance = allowance or Allowance()
    try:
        allowance.spend(200)
        schema = _with_standard_draft(schema)
        dialect = _dialect(schema)
        jsonschema_rs.meta.validate(schema)
        graph = SchemaGraph(schema, dialect, allowance)
        positions(graph, allowance)
        for pattern in {each for node in graph.nodes for each in patterns_of(node.keywords)}:
            allowance.spend(_compiled_size(pattern) // 100)
        _validator(schema)
    except UnsafeSchemaError as error:
        return [Issue("", "META-SCHEMA", str(error))]
    except jsonschema_rs.ValidationError as error:
        return [Issue(pointer(*error.instance_path), "META-SCHEMA", _shortened(error.message))]
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        return [Issue("", "META-SCHEMA", _shortened(str(error)))]
    return []


def compile_schema(schema: Json) -> SchemaCheck:
    """The check of a schema in which `schema_faults` found nothing."""
    return _compiled(orjson.dumps(schema))


@lru_cache(maxsize=64)  # an ensure rebuilds the org's catalog, in which most schemas are as they were
def _compiled(text: bytes) -> SchemaCheck:
    schema, allowance = _with_standard_draft(orjson.loads(text)), Allowance()
    graph = SchemaGraph(schema, _dialect(schema), allowance)
    found = positions(graph, allowance)
    rates = [each.rates for each in found]
    return _Check(
        validator=_validator(schema),
        root=found[0],
        work_per_byte=max(
            each.per_value + each.per_character + each.per_byte * Limit.NESTING.most for each in rates
        ),
        branches=any(node.keywords.keys() & {"anyOf", "oneOf"} for node in graph.nodes),
    )


@dataclass(frozen=True, slots=True)
class _Check:
    validator: jsonschema_rs.Validator
    root: Position
    work_per_byte: int
    """At worst. Most schemas are so light that no record needs weighing."""
    branches: bool
    """Whether one error can hold all the errors of its alternatives."""

    def __call__(self, data: Json) -> list[Issue]:
        if self._is_too_heavy(data):
            return [_issue((), "too large to check against this schema in bounded time; split the record")]
        if self.validator.is_valid(data):
            return []
        if not self.root.exceeds(data, _error_bytes, _MOST_ERROR_BYTES):
            errors = islice(self.validator.iter_errors(data), MOST_ISSUES)
            return [_issue(error.instance_path, error.message) for error in errors]
        if not self.branches:
            try:
                self.validator.validate(data)
            except jsonschema_rs.ValidationError as error:
                return [_issue(error.instance_path, error.message)]
        return [
            _issue((), "does not fit the schema, and is too large to list the faults; try a smaller part")
        ]

    def _is_too_heavy(self, data: Json) -> bool:
        return (
            self.work_per_byte * Limit.RECORD.most > MOST_WORK
            and self.work_per_byte * len(orjson.dumps(data)) > MOST_WORK
            and self.root.exceeds(data, _work, MOST_WORK)
        )


def _work(rates: Rates, value: Json) -> int:
    characters = (
        len(value) if isinstance(value, str) else sum(map(len, value)) if isinstance(value, dict) else 0
    )
    whole = rates.per_byte and rates.per_byte * len(orjson.dumps(value))
    return rates.per_value + rates.per_character * characters + whole


def _error_bytes(rates: Rates, value: Json) -> int:
    return rates.errors * (_ERROR_BYTES + len(orjson.dumps(value))) + rates.quoted


def _issue(place: Iterable[str | int], message: str) -> Issue:
    """Under a very long key, the pointer stops at the last parent that fits."""
    path = pointer("data", *place)
    if len(path) > _LONGEST_POINTER:
        path = path[: path.rindex("/", 0, _LONGEST_POINTER)]
    return Issue(path, Code.CONTENT_INVALID.name, _shortened(message))


def _shortened(message: str) -> str:
    half = LONGEST_MESSAGE // 2
    return message if len(message) <= LONGEST_MESSAGE else f"{message[: half - 1]}…{message[-half:]}"


def _with_standard_draft(schema: Json) -> Json:
    named = schema.get("$schema") if isinstance(schema, dict) else None
    standard = _DRAFTS.get(named.partition("://")[2].rstrip("#")) if isinstance(named, str) else None
    return schema | {"$schema": standard} if standard else schema


def _dialect(schema: Json) -> Specification[Any]:
    if not isinstance(schema, dict) or "$schema" not in schema:
        return DRAFT202012
    named = schema["$schema"]
    dialect = specification_with(named, default=DRAFT3) if isinstance(named, str) else DRAFT3
    if dialect is DRAFT3:
        raise UnsafeSchemaError(
            "$schema must be the URI of draft 4, 6, 7, 2019-09 or 2020-12, "
            "like http://json-schema.org/draft-07/schema#"
        )
    return dialect


def _compiled_size(pattern: str) -> int:
    for size in _PATTERN_SIZES:
        try:
            jsonschema_rs.validator_for(
                {"pattern": pattern}, pattern_options=jsonschema_rs.RegexOptions(size)
            )
        except jsonschema_rs.ValidationError:
            continue
        return size
    raise UnsafeSchemaError(
        f"the pattern {pattern[:200]!r} is malformed, too large, or needs backtracking "
        "(look-around, backreferences), which cannot run in bounded time"
    )


@cache
def _metaschemas() -> jsonschema_rs.Registry:
    """By itself, the validator knows only the metaschema of the schema's own draft."""
    return jsonschema_rs.Registry(
        [(uri, REGISTRY.contents(uri)) for uri in REGISTRY if "draft-03" not in uri]
    )


def _validator(schema: Json) -> jsonschema_rs.Validator:
    return jsonschema_rs.validator_for(
        schema,
        registry=_metaschemas(),
        offline=True,
        validate_formats=False,
        pattern_options=jsonschema_rs.RegexOptions(size_limit=_PATTERN_SIZES[-1]),
    )
