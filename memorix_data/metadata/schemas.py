"""JSON Schemas for `data`: which are safe to run, and running them."""

from functools import lru_cache
from itertools import islice

import jsonschema_rs
import orjson
from referencing.jsonschema import DRAFT3, DRAFT202012, specification_with

from memorix_data.errors import Code, Issue, pointer
from memorix_data.format.limits import MIB, Limit
from memorix_data.format.values import Json
from memorix_data.metadata.catalog import SchemaCheck
from memorix_data.metadata.schema_graph import Allowance, Cost, SchemaGraph, UnsafeSchemaError

__all__ = ["Allowance", "compile_schema", "schema_faults"]

MOST_ISSUES = 50
LONGEST_MESSAGE = 300
MOST_WORK = 64 * Limit.RECORD.most
"""The bytes of a record's `data`, times the most subschemas that apply to one value."""
_MOST_LISTED = 2 * MIB
_PATTERNS = jsonschema_rs.RegexOptions(size_limit=2 * MIB)


def schema_faults(schema: Json, allowance: Allowance | None = None) -> list[Issue]:
    """Why `schema` cannot be installed, with pointers into it; nothing if it is valid and safe."""
    allowance = allowance or Allowance()
    try:
        allowance.spend(100)
        _dialect(schema)
        jsonschema_rs.meta.validate(schema)
        graph = SchemaGraph(schema, _dialect(schema), allowance)
        graph.cost()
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
    validator = _validator(schema)

    def check(data: Json) -> list[Issue]:
        if validator.is_valid(data):
            return []
        return [
            Issue(pointer("data", *error.instance_path), Code.CONTENT_INVALID.name, _shortened(error.message))
            for error in islice(validator.iter_errors(data), MOST_ISSUES)
        ]

    return check


def _dialect(schema: Json):
    named = schema.get("$schema") if isinstance(schema, dict) else None
    if named is None:
        return DRAFT202012
    dialect = specification_with(named, default=DRAFT3) if isinstance(named, str) else DRAFT3
    if dialect is DRAFT3:
        raise UnsafeSchemaError("$schema must name draft 4, 6, 7, 2019-09 or 2020-12")
    return dialect


def _validator(schema: Json) -> jsonschema_rs.Validator:
    return jsonschema_rs.validator_for(
        schema, offline=True, validate_formats=False, pattern_options=_PATTERNS
    )


def _shortened(message: str) -> str:
    half = LONGEST_MESSAGE // 2
    return message if len(message) <= LONGEST_MESSAGE else f"{message[: half - 1]}…{message[-half:]}"
