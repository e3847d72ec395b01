"""The query language, parsed without a catalog. Every fault is QUERY_INVALID at its pointer."""

from dataclasses import dataclass, replace

from memorix_data.errors import Code, Issue, MemorixError, pointer
from memorix_data.format.shapes import parse
from memorix_data.format.times import DAY
from memorix_data.format.values import Json, JsonObject
from memorix_data.grammar.conditions import check_filter, parse_name
from memorix_data.grammar.grouping import Grouping, parse_grouping
from memorix_data.grammar.predicates import EVERYTHING, Name, Predicate, Sibling, Way, invalid
from memorix_data.grammar.shapes import (
    MOST_DEPTH,
    MOST_ROWS,
    CompareDocument,
    ExpandEntry,
    Moment,
    QueryDocument,
    SearchClause,
    SortEntry,
    Vector,
)
from memorix_data.grammar.where import parse_sibling, parse_way, parse_where

DEFAULT_LIMIT = 100
MOST_ENTRIES = 4
MOST_LEVELS = 3
PRESENT = Moment()
_AXES = ("atValidTime", "atTxTime")
_NOT_COMPARED = (
    *_AXES,
    "expand",
    "vector",
    "search",
    "sort",
    "with",
    "groupBy",
    "measures",
    "unwind",
    "count",
    "trace",
)


@dataclass(frozen=True, slots=True)
class Ceilings:
    """A transport's own, tighter bounds. A valid query that asks for more is clamped to them."""

    rows: int = MOST_ROWS
    depth: int = MOST_DEPTH


SERVER_CEILINGS = Ceilings()


@dataclass(frozen=True, slots=True)
class SortKey:
    name: Name
    descending: bool = False


@dataclass(frozen=True, slots=True)
class Expand:
    way: Way
    at: str
    depth: int = 1
    where: Predicate = EVERYTHING
    select: tuple[Name, ...] = ()
    then: tuple["Expand", ...] = ()


@dataclass(frozen=True, slots=True)
class With:
    sibling: Sibling
    select: tuple[Name, ...] = ()


@dataclass(frozen=True, slots=True)
class Query:
    find: str
    """Empty for every type, which only a search may ask."""
    where: Predicate = EVERYTHING
    moment: Moment = PRESENT
    expand: tuple[Expand, ...] = ()
    vector: Vector | None = None
    search: SearchClause | None = None
    sort: tuple[SortKey, ...] = ()
    select: tuple[Name, ...] = ()
    siblings: tuple[With, ...] = ()
    grouping: Grouping | None = None
    count: bool = False
    markdown: bool = False
    limit: int = DEFAULT_LIMIT
    offset: int = 0
    cursor: str | None = None
    trace: bool = False
    warnings: tuple[Issue, ...] = ()


def parse_query(document: Json, ceilings: Ceilings = SERVER_CEILINGS) -> Query:
    shape = parse(QueryDocument, _an_object(document), Code.QUERY_INVALID)
    for key in ("vector", "expand", "with", "groupBy", "measures"):
        if document.get(key):
            check_filter(document[key], pointer(key))
    return replace(_query(shape, ceilings), warnings=time_warnings(document))


def parse_compare(document: Json) -> tuple[Query, Moment, Moment]:
    shape = parse(CompareDocument, _an_object(document), Code.QUERY_INVALID)
    for key in _NOT_COMPARED:
        if document["query"].get(key) not in (None, []) and document["query"][key] is not False:
            raise invalid(pointer("query", key), "a comparison's query cannot have this key")
    try:
        query = _query(shape.query, SERVER_CEILINGS)
    except MemorixError as error:
        raise error.under("/query") from None
    warnings = time_warnings(document["from"], "/from") + time_warnings(document["to"], "/to")
    return replace(query, cursor=shape.cursor or query.cursor, warnings=warnings), shape.earlier, shape.later


def time_warnings(moment: JsonObject, at: str = "") -> tuple[Issue, ...]:
    message = "as microseconds this is in 1970; multiply seconds by 1,000,000, or milliseconds by 1,000"
    in_1970 = (key for key in _AXES if type(moment.get(key)) is int and 0 <= moment[key] < 365 * DAY)
    return tuple(Issue(at + pointer(key), "TIME_UNIT", message) for key in in_1970)


def _an_object(document: Json) -> JsonObject:
    if not isinstance(document, dict):
        raise invalid("", "Expected the query as a JSON object.")
    return document


def _query(shape: QueryDocument, ceilings: Ceilings) -> Query:
    if shape.search:
        _check_search(shape)
    elif shape.find is None:
        raise invalid("/find", "this key is required")
    if shape.vector and shape.sort:
        raise invalid("/sort", "a vector clause orders the records by score")
    grouping = parse_grouping(shape)
    limit = min(shape.limit or (MOST_ROWS if grouping else DEFAULT_LIMIT), ceilings.rows)
    return Query(
        find=shape.find or "",
        where=parse_where(shape.where),
        moment=Moment(atValidTime=shape.at_valid_time, atTxTime=shape.at_tx_time),  # type: ignore[call-arg]
        expand=_entries(shape.expand or [], "/expand", 1, ceilings),
        vector=shape.vector,
        search=shape.search,
        sort=()
        if grouping
        else tuple(_sort_key(each, pointer("sort", n)) for n, each in enumerate(shape.sort or ())),
        select=_names(shape.select, "/select"),
        siblings=tuple(
            With(parse_sibling(each, pointer("with", n)), _names(each.select, pointer("with", n, "select")))
            for n, each in enumerate(shape.with_ or ())
        ),
        grouping=grouping,
        count=shape.count,
        markdown=shape.markdown,
        limit=limit,
        cursor=shape.cursor,
        trace=shape.trace,
    )


def _check_search(shape: QueryDocument) -> None:
    if shape.vector or shape.sort:
        raise invalid("/vector" if shape.vector else "/sort", "search orders the records by its own score")
    if shape.group_by or shape.measures:
        raise invalid("/search", "this key needs records, and groupBy gives groups in their place")


def _sort_key(entry: SortEntry, at: str) -> SortKey:
    if entry.measure is not None:
        raise invalid(f"{at}/measure", "only groups have measures; add groupBy or measures")
    if entry.path is None:
        raise invalid(f"{at}/path", "this key is required")
    return SortKey(parse_name(entry.path, f"{at}/path"), entry.order == "desc")


def _names(texts: list[str] | None, at: str) -> tuple[Name, ...]:
    return tuple(parse_name(text, at + pointer(index)) for index, text in enumerate(texts or ()))


def _entries(entries: list[Json], at: str, level: int, ceilings: Ceilings) -> tuple[Expand, ...]:
    if len(entries) > MOST_ENTRIES:
        raise invalid(at, f"at most {MOST_ENTRIES} expand entries allowed")
    if entries and level > MOST_LEVELS:
        raise invalid(at, f"at most {MOST_LEVELS} levels of expand and then allowed")
    return tuple(_entry(each, at + pointer(index), level, ceilings) for index, each in enumerate(entries))


def _entry(entry: Json, at: str, level: int, ceilings: Ceilings) -> Expand:
    try:
        shape = parse(ExpandEntry, {"type": entry} if isinstance(entry, str) else entry, Code.QUERY_INVALID)
    except MemorixError as error:
        if error.issues[0].path.startswith(("/depth", "/where", "/then", "/select", "/field")):
            raise error.under(at) from None
        raise invalid(at, f"data did not match any variant ({error.message.removeprefix('/')})") from None
    return Expand(
        way=Way(at, entry) if isinstance(entry, str) else parse_way(shape, at),
        at=at,
        select=_names(shape.select, f"{at}/select"),
        depth=min(shape.depth, ceilings.depth),
        where=parse_where(shape.where, f"{at}/where"),
        then=_entries(shape.then or [], f"{at}/then", level + 1, ceilings),
    )
