"""Strict pydantic shapes for requests, and their errors as issues."""

from collections.abc import Iterable
from difflib import get_close_matches
from functools import lru_cache
from typing import Annotated, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel
from pydantic_core import ErrorDetails

from memorix_data.errors import Code, Issue, MemorixError, pointer
from memorix_data.format.times import as_rfc_3339, is_rfc_3339
from memorix_data.format.values import Json

_MOST_ISSUES = 100


class Shape(BaseModel):
    """camelCase on the wire, snake_case in Python; no coercion and no unknown keys."""

    model_config = ConfigDict(strict=True, extra="forbid", frozen=True, alias_generator=to_camel)


ShapeT = TypeVar("ShapeT", bound=BaseModel)


@lru_cache(maxsize=256)  # the records of one flush share their times
def _checked_timestamp(text: str) -> str:
    if not is_rfc_3339(text):
        raise ValueError("expected an RFC 3339 timestamp, a date with its time, like 2025-05-01T00:00:00Z")
    return text


Text = Annotated[str, Field(min_length=1)]
"""A non-empty string. The constraint also makes pydantic refuse lone surrogates."""
Timestamp = Annotated[
    str, AfterValidator(_checked_timestamp), Field(json_schema_extra={"format": "date-time"})
]
SentTime = Annotated[Timestamp, BeforeValidator(as_rfc_3339)]
"""A time in a request, in any spelling that names an instant."""
PageSize = Annotated[int, Field(ge=1, le=1000)]


def parse(shape: type[ShapeT], value: Json, code: Code = Code.BAD_REQUEST, *, strict: bool = True) -> ShapeT:
    """`value` as a `shape`, or the error `code` listing its faults. Query strings are not `strict`."""
    try:
        return shape.model_validate(value, strict=strict)
    except ValidationError as error:
        known = [field.alias or name for name, field in shape.model_fields.items()]
        faults = error.errors(include_url=False, include_input=False)[:_MOST_ISSUES]
        issues = [Issue(pointer(*fault["loc"]), code.name, explain(fault, known)) for fault in faults]
        raise MemorixError.of(code, issues) from None


def explain(fault: ErrorDetails, known_keys: Iterable[str] = ()) -> str:
    """A pydantic error in JSON's words."""
    match fault["type"]:
        case "missing":
            return "this key is required"
        case "extra_forbidden":
            return "unknown field" + suggestion(str(fault["loc"][-1]), known_keys)
        case "dict_type" | "model_type" | "model_attributes_type" | "is_instance_of":
            return "expected an object"
        case "list_type":
            return "expected an array"
        case "too_short":
            return f"too few entries; expected at least {fault['ctx']['min_length']:,}"
        case "too_long":
            return f"too many entries; expected at most {fault['ctx']['max_length']:,}"
        case "string_unicode":
            return "the text holds half of a surrogate pair; was it cut inside a character?"
    return fault["msg"].removeprefix("Value error, ").replace("Input should be", "expected")


def suggestion(word: str, known: Iterable[str]) -> str:
    """The end of a message that names the nearest known word, if one is near."""
    nearest = get_close_matches(word[:100], list(known), n=1)
    return f"; did you mean {nearest[0]!r}?" if nearest else ""
