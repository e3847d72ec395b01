"""What sample payloads hold at each path, and which of it is their identity, their title, or a field."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import TypeAlias

from memorix_cli.errors import CommandError
from memorix_data.format.paths import Path, parse_path, path_text
from memorix_data.format.shapes import suggestion
from memorix_data.format.times import parse_instant
from memorix_data.format.values import Json, JsonObject, type_name
from memorix_data.metadata.catalog import Field
from memorix_data.metadata.fields import MOST_INDEXES, indexable

Columns: TypeAlias = dict[Path, list[Json]]
"""The scalars other than null that the samples have at each path."""

ID_WRAPPERS = ("$oid", "$numberLong", "$numberInt", "$uuid")
"""MongoDB's Extended JSON writes an id as an object with one of these keys."""

_DEEPEST_GUESS = 3
_LONGEST_FIELD_TEXT = 100
_MOST_TIMES = 100
_MOST_NAMED = 5
_TIMES = ("date", "datetime")
_OWN_IDS = (("id",), ("_id",))
_ID_NAMES = (
    r"(?i:_?(id|uuid|guid|key))",
    r".*([a-z]I[dD]|[_ -](?i:id|uuid|key))",
    r"(?i:.*(code|slug|number))",
)
_MISREAD = {
    "dates": re.compile(
        r"(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3\d{4}|\d\d?/\d\d?/\d\d"
        r"|([a-z]{3},? )?(\d\d?[ -][a-z]{3,9}[ -]|[a-z]{3,9}\.? \d\d?,? )\d{4})([T ,]+\d.*)?",
        re.IGNORECASE,
    ),
    "numbers": re.compile(r"-?\d+\.\d+"),
}
_PLAIN_TITLE = re.compile(r"title|name|display_?name", re.IGNORECASE)
_TITLE_NAMES = (r"(?i:.*(title|name))", r"(?i:summary|subject|label|headline)")


def columns_of(samples: list[JsonObject]) -> Columns:
    columns: Columns = defaultdict(list)
    for sample in samples:
        for path, value in _scalars(sample, ()):
            columns[path].append(value)
    return dict(columns)


def _scalars(value: JsonObject, parent: Path) -> Iterator[tuple[Path, Json]]:
    for key, child in value.items():
        if not key or key.endswith("\\") or key == "$":
            continue  # a dotted path cannot spell it
        if isinstance(child, dict):
            yield from _scalars(child, (*parent, key))
        elif isinstance(child, str | int | float):
            yield (*parent, key), child


def named_path(text: str, columns: Columns) -> Path:
    path = parse_path(text.removeprefix("$."))
    if not any(each in columns for each in spellings(path)):
        hint = suggestion(text, map(path_text, columns)) or "."
        raise CommandError(f"No sample has text or a number at {text!r}{hint}")
    return path


def spellings(path: Path) -> list[Path]:
    """Where one id may be: in each wrapper, and last, bare."""
    bare = path[:-1] if len(path) > 1 and path[-1] in ID_WRAPPERS else path
    return [*((*bare, wrapper) for wrapper in ID_WRAPPERS), bare]


def ids_at(path: Path, columns: Columns) -> list[Json]:
    values = (value for each in spellings(path) for value in columns.get(each, ()))
    return [int(value) if type(value) is float and value.is_integer() else value for value in values]


def identity_in(columns: Columns, count: int) -> tuple[Path, Path | None]:
    """The identity; and if that is an id in another spelling, the plain field that it outranks.

    Record ids follow from this choice, so a change to it gives other ids to whoever infers a pack again.
    """
    usable = [path for path in _shallow(columns) if _are_ids(columns[path])]
    unique = [path for path in usable if len(set(columns[path])) == count]
    # A top-level `id` is the identity even in a file that repeats or omits a few.
    evident = [path for path in usable if path in _OWN_IDS and len(columns[path]) * 2 > count]
    if named := _by_name(_ID_NAMES, evident + unique):
        return named[0], None
    for path in _OWN_IDS:
        if len(ids := ids_at(path, columns)) * 2 > count and _are_ids(ids):
            found = [each for each in spellings(path) if each in columns]
            plain = unique[0] if unique and unique[0] not in found else None
            return found[0] if len(found) == 1 else path, plain
    if unique:
        return unique[0], None
    hint = "Name one with --identity-path, several with --identity-paths, or pass --identity-hash."
    raise CommandError("No field is present and different in every sample.", hint)


def _are_ids(values: list[Json]) -> bool:
    return all(type(value) in (str, int) and 0 < len(str(value)) <= 256 for value in values)


def _shallow(columns: Columns) -> list[Path]:
    return sorted((path for path in columns if len(path) <= _DEEPEST_GUESS), key=len)


def _by_name(patterns: tuple[str, ...], candidates: list[Path]) -> list[Path]:
    return [path for pattern in patterns for path in candidates if re.fullmatch(pattern, path[-1])]


def title_in(columns: Columns, records: int) -> Path | None:
    """Text that is named like a title and mostly differs. A deeper one tends to name a type or a person."""
    distinct = {}
    for path in _by_name(_TITLE_NAMES, _shallow(columns)):
        texts = [value for value in columns[path] if value != ""]
        among = min(len(texts), records) if len(path) == 1 else records
        if _types(texts) == {"string"} and len(set(texts)) * 2 > among:
            distinct[path] = len(set(texts))
    return min(
        distinct,
        key=lambda path: (len(path), not _PLAIN_TITLE.fullmatch(path[-1]), -distinct[path]),
        default=None,
    )


def _types(values: list[Json]) -> set[str]:
    return set(map(type_name, values))


def fields_in(columns: Columns) -> dict[Path, str]:
    """Every time, since an undeclared one compares as text; then other scalars, while there are indexes."""
    typed = {path: kind for path, values in columns.items() if (kind := _value_type(values))}
    times = Counter({path: len(columns[path]) for path, kind in typed.items() if kind in _TIMES})
    chosen = [path for path, _ in times.most_common(_MOST_TIMES)]
    room = MOST_INDEXES - len(indexable(Field(("data", *path), typed[path]) for path in chosen))
    others = [path for path in _shallow(columns) if path in typed and path not in times]
    half = max(map(len, columns.values()), default=0) / 2
    # Few filter by a link, or by what most records lack.
    others.sort(
        key=lambda path: (str(columns[path][0]).startswith(("http:", "https:")), len(columns[path]) < half)
    )
    wanted = {*chosen, *others[: max(room, 0)]}
    return {path: kind for path, kind in typed.items() if path in wanted}


def _value_type(values: list[Json]) -> str | None:
    """None for prose, and for values of several types."""
    kind, *others = _types(values)
    if others or kind != "string":
        return None if others else kind
    texts = set(values) - {""}
    if texts and all(map(_is_day, texts)):
        return "date"
    if texts and all(parse_instant(text) is not None or _is_day(text) for text in texts):
        return "datetime"
    return kind if max(map(len, values)) <= _LONGEST_FIELD_TEXT else None


def _is_day(text: str) -> bool:
    return parse_instant(f"{text}T00:00:00Z") is not None


def compared_as_text(columns: Columns) -> Iterator[str]:
    """A note for the dates, and one for the decimals, that are mostly written so that they sort as text."""
    texts = {path: values for path, values in columns.items() if _value_type(values) == "string"}
    for noun, pattern in _MISREAD.items():
        paths = [
            f"{path_text(path)} ({like[0]!r})"
            for path, values in texts.items()
            if len(like := list(filter(pattern.fullmatch, values))) * 2 > len(values)
            and "version" not in path[-1].lower()
        ]
        if paths:
            named = ", ".join(paths[:_MOST_NAMED]) + (" and others" if paths[_MOST_NAMED:] else "")
            yield f"These look like {noun}, but compare as text unless the mapping converts them: {named}."
