"""Compiling a schema, and checking `data` against it at a bounded cost."""

import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from itertools import islice
from typing import Any

import jsonschema_rs
import orjson
from jsonschema_specifications import REGISTRY
from referencing import Specification
from referencing.jsonschema import DRAFT3, DRAFT202012, specification_with

from memorix_data.errors import Code, Issue, pointer
from memorix_data.format.limits import MIB, Limit
from memorix_data.format.values import Json, JsonObject
from memorix_data.metadata.catalog import SchemaCheck
from memorix_data.metadata.schemas.cost import MOST_WORK, Position, Rates, patterns_of, positions, rates_of
from memorix_data.metadata.schemas.graph import Allowance, SchemaGraph, UnsafeSchemaError
from memorix_data.metadata.schemas.patterns import LARGEST_AS_WRITTEN, Pattern, compile_pattern
from memorix_data.metadata.schemas.stepwise import TOO_HEAVY, Stepwise

MOST_ISSUES = 50
LONGEST_MESSAGE = 300

_LONGEST_POINTER = 1024
_ERROR_BYTES = 500
_MOST_ERROR_BYTES = 16 * MIB
"""The validator builds every error before it gives the first, each with a copy of the value at fault."""
_DRAFTS = {uri.partition("://")[2]: uri for uri in REGISTRY if uri.endswith("/schema")}
_DRAFTS["json-schema.org/schema"] = _DRAFTS["json-schema.org/draft/2020-12/schema"]
"""People mix up http and https, and schema generators write the old name of the latest draft."""


def schema_faults(schema: Json, allowance: Allowance | None = None) -> list[Issue]:
    """Why `schema` cannot be installed, with a pointer into it; nothing if it is valid and safe."""
    allowance = allowance or Allowance()
    try:
        allowance.spend(200)
        schema = _with_standard_draft(schema)
        _metaschema(_dialect(schema).name).validate(schema)
        _check(schema, allowance)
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
    # What was installed loads, whatever it would be charged today.
    return _check(_with_standard_draft(orjson.loads(text)), Allowance(sys.maxsize))


def _check(schema: Json, allowance: Allowance) -> SchemaCheck:
    """The validator runs the whole schema where it safely can, being many times faster than `Stepwise`."""
    graph = SchemaGraph(schema, _dialect(schema), allowance)
    sources = dict.fromkeys(each for node in graph.nodes for each in patterns_of(node.keywords))
    patterns = {each: compile_pattern(each, allowance) for each in sources}
    restating = any(each.restated for each in patterns.values())
    rates = {node: rates_of(node.keywords, patterns, allowance, restating=restating) for node in graph.nodes}
    found = positions(graph, rates, allowance)
    if not found or not (validator := _validator(schema, patterns)):
        for target in graph.targets:  # the metaschema has seen only those that stand where a schema does
            allowance.spend(len(orjson.dumps(target.keywords)) // 50)
            if not _metaschema(target.draft).is_valid(target.keywords):
                raise UnsafeSchemaError("a reference leads to what is not a schema")
        return partial(_first_fault, Stepwise(graph, rates, patterns, allowance))
    return _Check(
        validator=validator,
        root=found[0],
        work_per_byte=max(
            each.per_value + each.per_character + each.per_byte * Limit.NESTING.most
            for each in (position.rates for position in found)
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
            return [_issue((), TOO_HEAVY)]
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
            and self.root.exceeds(data, Rates.work, MOST_WORK)
        )


def _first_fault(stepwise: Stepwise, data: Json) -> list[Issue]:
    fault = stepwise.first_fault(data)
    return [_issue(fault.path, fault.message)] if fault else []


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


@cache
def _metaschemas() -> jsonschema_rs.Registry:
    """By itself, the validator knows only the metaschema of the schema's own draft."""
    return jsonschema_rs.Registry(
        [(uri, REGISTRY.contents(uri)) for uri in REGISTRY if "draft-03" not in uri]
    )


@cache
def _metaschema(draft: str) -> jsonschema_rs.Validator:
    """Without formats, which would refuse references and patterns that every common tool reads."""
    [uri] = {uri for uri in _DRAFTS.values() if specification_with(uri).name == draft}
    return jsonschema_rs.validator_for(
        REGISTRY.contents(uri), registry=_metaschemas(), offline=True, validate_formats=False
    )


def _validator(schema: Json, patterns: Mapping[str, Pattern]) -> jsonschema_rs.Validator | None:
    """None for a schema that it cannot read, such as one with a look-ahead in `patternProperties`."""

    class RestatedPattern:
        def __init__(self, parent_schema: JsonObject, value: str, schema_path: list[str | int]) -> None:
            self._source, self._pattern = value[:LONGEST_MESSAGE], patterns[value]

        def validate(self, instance: Json) -> None:
            if isinstance(instance, str) and not self._pattern.matches(instance):
                raise ValueError(f'"{instance[:LONGEST_MESSAGE]}" does not match "{self._source}"')

    try:
        return jsonschema_rs.validator_for(
            schema,
            registry=_metaschemas(),
            offline=True,
            validate_formats=False,
            pattern_options=jsonschema_rs.RegexOptions(size_limit=LARGEST_AS_WRITTEN),
            keywords={"pattern": RestatedPattern} if any(p.restated for p in patterns.values()) else None,
        )
    except (ValueError, jsonschema_rs.ReferencingError):
        return None
