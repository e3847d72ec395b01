"""A query's answer as a table: `recordId` and a column for each path, or the groups."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from memorix_client.replies import Json, JsonObject, QueryPage

RECORD_ID = "recordId"
LARGEST_PAGE = 1000
_FORMULA_STARTS = tuple("=+-@'\t\r")
_OUTSIDE_DATA = (RECORD_ID, "data", "concept", "_system", "_metadata", "_markdown", "@datasource")
_UNESCAPED_DOT = re.compile(r"(?<!\\)\.")
_LARGEST_EXACT = 2**53
_ABSENT = object()


class Columns:
    """Flattens pages into rows, and learns from them which columns there are, and of what types."""

    def __init__(self, query: Mapping[str, Json]) -> None:
        keys = [each["path"] if isinstance(each, dict) else each for each in query.get("groupBy") or ()]
        self._measures = list(query.get("measures") or ())
        self._selected = {each: _steps(each) for each in query.get("select") or ()}
        self._grouped = _distinct([*keys, "count", *self._measures]) if keys or self._measures else []
        self.types: dict[str, set[type]] = {
            name: set() for name in self._grouped or (RECORD_ID, *self._selected)
        }
        self._beyond_doubles: set[str] = set()

    def rows(self, page: QueryPage) -> Iterator[JsonObject]:
        """What a record lacks, its row lacks."""
        for each in page.get("groups", ()) if self._grouped else page.get("records", ()):
            row = self._of_group(each) if self._grouped else self._of_record(each)
            for name, value in row.items():
                if name not in self.types:
                    self.types[name] = set()
                self.types[name].add(type(value))
                if type(value) is int and abs(value) > _LARGEST_EXACT:
                    self._beyond_doubles.add(name)
            yield row

    def _of_group(self, group: Mapping[str, Json]) -> JsonObject:
        values = (*group["key"], group["count"], *(group["measures"][name] for name in self._measures))
        return dict(zip(self._grouped, values, strict=True))

    def _of_record(self, record: Mapping[str, Json]) -> JsonObject:
        row = {RECORD_ID: record[RECORD_ID]}
        for name, steps in self._selected.items():
            inside = () if steps[0] in _OUTSIDE_DATA else (record.get("properties"), record.get("data"))
            for holder in (*inside, record):
                if (value := _at(holder, steps)) is not _ABSENT:
                    row[name] = value
                    break
        if not self._selected:
            for key, value in (record.get("data") or {}).items():
                _add_leaves(row, "data." if key in _OUTSIDE_DATA else "", key, value)
        return row

    def arrow(self, rows: list[JsonObject]) -> Any:
        """A column of one type keeps it. One of several, or of arrays, is text."""
        import pyarrow

        arrays = {}
        for name, seen in self.types.items():
            types, values = seen - {type(None)}, [row.get(name) for row in rows]
            if types in ({bool}, {int}):
                arrays[name] = pyarrow.array(values, pyarrow.int64() if int in types else pyarrow.bool_())
            elif types and types <= {int, float} and name not in self._beyond_doubles:
                arrays[name] = pyarrow.array(values, pyarrow.float64())
            else:
                texts = [each if each is None else cell_text(each) for each in values]
                arrays[name] = pyarrow.array(texts, pyarrow.string())
        return pyarrow.table(arrays)


def is_ranked(query: Mapping[str, Json]) -> bool:
    """Such a query has one page, and no snapshot takes it."""
    return bool(query.get("vector") or query.get("search"))


def cell_text(value: Json) -> str:
    if type(value) is str:
        return value
    return repr(value) if type(value) in (int, float) else json.dumps(value, ensure_ascii=False)


def marked(text: str) -> str:
    """Text that no spreadsheet takes for a formula."""
    return f"'{text}" if text.startswith(_FORMULA_STARTS) else text


def unmarked(text: str) -> str:
    return text[1:] if text[:1] == "'" and text.startswith(_FORMULA_STARTS, 1) else text


def data_path(column: str) -> tuple[str, ...]:
    """Where a column is in `data`. It is empty for one that is elsewhere in the record."""
    steps = _steps(column)
    return steps[1:] if steps[0] == "data" else () if steps[0] in _OUTSIDE_DATA else steps


def _steps(path: str) -> tuple[str, ...]:
    spelt = "_system._datasource.origin" if path == "@datasource" else path
    return tuple(each.replace("\\.", ".") for each in _UNESCAPED_DOT.split(spelt))


def _at(value: Json, steps: Iterable[str]) -> Json:
    for step in steps:
        value = value.get(step, _ABSENT) if isinstance(value, dict) else _ABSENT
    return value


def _add_leaves(row: JsonObject, parent: str, key: str, value: Json) -> None:
    name = parent + key.replace(".", "\\.")
    if type(value) is dict and value:
        for inner, each in value.items():
            _add_leaves(row, f"{name}.", inner, each)
    else:
        row[name] = value


def _distinct(names: list[str]) -> list[str]:
    """A path may be grouped twice, or be called `count`."""
    return [f"{name} ({place + 1})" if name in names[:place] else name for place, name in enumerate(names)]
