"""What a sample of records really holds, and why a query found nothing in them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches

import orjson

from memorix_data.errors import Issue
from memorix_data.format.envelope import ROOTS
from memorix_data.format.paths import Path, path_text
from memorix_data.format.values import MISSING, Json, JsonObject, type_name
from memorix_data.grammar.conditions import VARIANT
from memorix_data.grammar.predicates import PROPERTIES
from memorix_data.metadata.resolution import ELEMENTS, Mention
from memorix_data.operators.casts import CASTS, cast_to
from memorix_data.operators.table import identity
from memorix_data.planning.plan import time_cast

MOST_PATHS = 5000
_MOST_EXAMPLES = 3
_LONGEST_EXAMPLE = 100


@dataclass(slots=True)
class Held:
    """What the records hold at one path."""

    records: int = 0
    types: Counter[str] = field(default_factory=Counter)
    examples: dict[object, Json] = field(default_factory=dict)


def survey(records: Iterable[JsonObject]) -> dict[Path, Held]:
    """Every path, as far as `MOST_PATHS`. The shallower ones of a record come first."""
    found: dict[Path, Held] = {}
    for record in records:
        met: set[Path] = set()
        waiting: list[tuple[Path, Json]] = [((key,), value) for key, value in record.items()]
        for path, value in waiting:
            if path not in found and len(found) == MOST_PATHS:
                continue
            held = found.get(path) or found.setdefault(path, Held())
            held.records += path not in met
            held.types[type_name(value)] += 1
            met.add(path)
            if isinstance(value, dict):
                waiting += (((*path, key), each) for key, each in value.items())
            elif isinstance(value, list):
                waiting += (((*path, ELEMENTS), each) for each in value)
            elif value is not None and len(held.examples) < _MOST_EXAMPLES:
                example = _shortened(value)
                held.examples[identity(example)] = example
    return found


def _shortened(value: Json) -> Json:
    return (
        value[:_LONGEST_EXAMPLE] + "…" if isinstance(value, str) and len(value) > _LONGEST_EXAMPLE else value
    )


def marked_text(path: Path) -> str:
    return path_text(path).replace(f".{ELEMENTS}", "[]")


def _values(value: Json, path: Path) -> Iterator[Json]:
    if not path:
        yield value
    elif path[0] == ELEMENTS:
        for each in value if isinstance(value, list) else ():
            yield from _values(each, path[1:])
    elif isinstance(value, dict) and path[0] in value:
        yield from _values(value[path[0]], path[1:])


def is_held(mention: Mention, records: Sequence[JsonObject]) -> bool:
    path = mention.term.path
    return path[0] == PROPERTIES or any(
        each is not None for record in records for each in _values(record, path)
    )


def explanation(mention: Mention, records: Sequence[JsonObject]) -> Issue | None:
    """Why none of these records can give what is asked of the path, if that is so."""
    path, cast = mention.term.path, mention.term.cast
    if path[0] == PROPERTIES:
        return None
    values = [each for record in records for each in _values(record, path)]
    if not values:
        return _unknown(mention, records)
    texts = (each for each in values if isinstance(each, str) and each and time_cast(mention.term))
    if mention.types and (unread := [each for each in texts if cast_to(cast, each) is MISSING]):
        problem = f"{marked_text(path)} holds text that is no time, like {_shortened(unread[0])!r}"
        return Issue(mention.at, "TYPE_MISMATCH", f"{problem}; write times like 2025-03-01T10:00:00Z")
    usable = (cast_to(cast, each) for each in values)
    if not mention.types or any(each is not MISSING and type_name(each) in mention.types for each in usable):
        return None
    held = sorted({type_name(each) for each in values} - {"null"})
    if not held:
        return None
    wanted = (
        "an array" if cast == "size" else CASTS[cast].expected if cast else " or ".join(sorted(mention.types))
    )
    example = _shortened(next(each for each in values if each is not None))
    like = "" if isinstance(example, dict | list) else f", like {example!r}"
    hint = "; $any tests an array's elements, and unwind groups by them" if "array" in held else ""
    found = f"the sampled values of {marked_text(path)} are of type {' or '.join(held)}{like}"
    return Issue(mention.at, "TYPE_MISMATCH", f"this needs {wanted}, and {found}{hint}")


def _unknown(mention: Mention, records: Sequence[JsonObject]) -> Issue | None:
    path = mention.term.path
    for length in range(1, len(path)):
        parents = [each for record in records for each in _values(record, path[:length])]
        if path[length] != ELEMENTS and any(isinstance(each, list) for each in parents):
            return _through_array(mention, (*path[:length], ELEMENTS, *path[length:]), length)
        if path[length] == ELEMENTS and not any(isinstance(each, list) and each for each in parents):
            return None  # the array's own mention says what is wrong
    if mention.is_declared:
        return None
    known = {*survey(records), *(each.path for each in mention.content_type.fields), VARIANT}
    if (listed := _as_listed(path)) in known and listed != path:
        return _through_array(
            mention, listed, next(n for n, each in enumerate(path) if each != listed[n]) + 1
        )
    if start := _element_of(path) if _is_filter(mention) else ():  # $any reads nothing outside it
        known = {each for each in known if each[: len(start)] == start}
    problem = f"{marked_text(path)} is not declared, and none of {len(records):,} sampled records has it"
    return Issue(mention.name.at, "PATH_UNKNOWN", problem + _nearest(path, known))


def _as_listed(path: Path) -> Path:
    """The path that was meant, if this one was copied from the list of paths with its `[]`."""
    meant: list[str] = []
    for segment in path:
        key, *marks = segment.split("[]")
        meant += [segment] if any(marks) else [key, *[ELEMENTS] * len(marks)]
    return tuple(meant)


def _is_filter(mention: Mention) -> bool:
    return "/where/" in mention.at and not mention.at.startswith("/measures")


def _element_of(path: Path) -> Path:
    """As far as the innermost element on the way."""
    return path[: max((place + 1 for place, each in enumerate(path) if each == ELEMENTS), default=0)]


def _through_array(mention: Mention, meant: Path, length: int) -> Issue:
    """How to write `meant`, whose first `length` segments are an array that the mention does not enter."""
    arrays = [meant[:place] for place, each in enumerate(meant) if each == ELEMENTS]
    if _is_filter(mention):
        how = f"test its elements with {_filter_of(meant[len(_element_of(meant[:length])) :])}"
    else:
        unwind = ", ".join(_quoted(tuple(key for key in each if key != ELEMENTS)) for each in arrays)
        how = f'groups read its elements with "unwind": [{unwind}], and filters with $any'
    problem = f"{marked_text(meant[:length])} is an array, which a path does not enter"
    return Issue(mention.name.at, "PATH_UNKNOWN", f"{problem}; {how}")


def _filter_of(path: Path) -> str:
    """A filter's JSON, with dots for the test of the value."""
    if not path:
        return "..."
    if path[0] == ELEMENTS:
        return f'{{"$any": {_filter_of(path[1:])}}}'
    end = (*path, ELEMENTS).index(ELEMENTS)
    return f"{{{_quoted(path[:end])}: {_filter_of(path[end:])}}}"


def _quoted(path: Path) -> str:
    return orjson.dumps(path_text(path)).decode()


def _nearest(path: Path, known: set[Path]) -> str:
    """The same name in another place comes before another name in the same place."""
    name = path[-1].casefold()
    same = [each for each in known if each[-1].casefold() == name]
    same.sort(
        key=lambda each: (each != ("data", *path), each[:-1] != path[:-1], each[0] != "data", len(each), each)
    )
    for depth in reversed(range(len(path))):
        if same:
            break
        beside = {
            each[depth].casefold(): each[: depth + 1]
            for each in sorted(known)
            if each[:depth] == path[:depth] and len(each) > depth
        }
        for near in get_close_matches(path[depth].casefold()[:100], beside, n=1):
            whole = (*beside[near], *path[depth + 1 :])
            same = [whole] if whole in known else []
    if not same:
        return "; GET /api/data/paths lists what they hold"
    root = "$." if len(same[0]) == 1 and same[0][0] in (*ROOTS, *VARIANT) else ""
    return f"; did you mean {root + marked_text(same[0])!r}?"
