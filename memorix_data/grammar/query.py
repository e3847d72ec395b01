"""The query language, parsed without a catalog. Every fault is QUERY_INVALID at its pointer."""

from dataclasses import dataclass, replace

from memorix_data.errors import Code, MemorixError, pointer
from memorix_data.format.shapes import parse
from memorix_data.format.values import Json, JsonObject
from memorix_data.grammar.predicates import EVERYTHING, Name, Predicate, SortKey, check_filter, invalid
from memorix_data.grammar.shapes import (
    MOST_DEPTH,
    MOST_ROWS,
    CompareDocument,
    ExpandEntry,
    Moment,
    QueryDocument,
    Vector,
)
from memorix_data.grammar.where import parse_name, parse_where

DEFAULT_LIMIT = 100
MOST_ENTRIES = 4
MOST_LEVELS = 3
PRESENT = Moment()


@dataclass(frozen=True, slots=True)
class Ceilings:
    """A transport's own, tighter bounds. A valid query that asks for more is clamped to them."""

    rows: int = MOST_ROWS
    depth: int = MOST_DEPTH


SERVER_CEILINGS = Ceilings()


@dataclass(frozen=True, slots=True)
class Expand:
    type: str
    type_at: str
    direction: str = "out"
    depth: int = 1
    where: Predicate = EVERYTHING
    then: tuple["Expand", ...] = ()


@dataclass(frozen=True, slots=True)
class Query:
    find: str
    where: Predicate = EVERYTHING
    moment: Moment = PRESENT
    expand: tuple[Expand, ...] = ()
    vector: Vector | None = None
    sort: tuple[SortKey, ...] = ()
    select: tuple[Name, ...] = ()
    group_by: tuple[Name, ...] = ()
    count: bool = False
    markdown: bool = False
    limit: int = DEFAULT_LIMIT
    offset: int = 0
    cursor: str | None = None
    trace: bool = False


def parse_query(document: Json, ceilings: Ceilings = SERVER_CEILINGS) -> Query:
    shape = parse(QueryDocument, _an_object(document), Code.QUERY_INVALID)
    for key in ("vector", "expand"):
        if getattr(shape, key):
            check_filter(document[key], pointer(key))
    return _query(shape, ceilings)


def parse_compare(document: Json) -> tuple[Query, Moment, Moment]:
    shape = parse(CompareDocument, _an_object(document), Code.QUERY_INVALID)
    for key in ("atValidTime", "atTxTime", "expand", "vector", "sort", "groupBy", "count", "trace"):
        if document["query"].get(key) not in (None, []) and document["query"][key] is not False:
            raise invalid(pointer("query", key), "a comparison's query cannot have this key")
    try:
        query = _query(shape.query, SERVER_CEILINGS)
    except MemorixError as error:
        raise error.under("/query") from None
    return replace(query, cursor=shape.cursor or query.cursor), shape.earlier, shape.later


def _an_object(document: Json) -> JsonObject:
    if not isinstance(document, dict):
        raise invalid("", "Expected the query as a JSON object.")
    return document


def _query(shape: QueryDocument, ceilings: Ceilings) -> Query:
    _check_clauses(shape)
    limit = min(shape.limit or (MOST_ROWS if shape.group_by else DEFAULT_LIMIT), ceilings.rows)
    return Query(
        find=shape.find,
        where=parse_where(shape.where),
        moment=Moment(atValidTime=shape.at_valid_time, atTxTime=shape.at_tx_time),  # type: ignore[call-arg]
        expand=_entries(shape.expand or [], "/expand", 1, ceilings),
        vector=shape.vector,
        sort=tuple(
            SortKey(parse_name(entry.path, pointer("sort", index, "path")), entry.order == "desc")
            for index, entry in enumerate(shape.sort or ())
        ),
        select=_names(shape.select, "select"),
        group_by=_names(shape.group_by, "groupBy"),
        count=shape.count,
        markdown=shape.markdown,
        limit=limit,
        cursor=shape.cursor,
        trace=shape.trace,
    )


def _check_clauses(shape: QueryDocument) -> None:
    if shape.vector and shape.sort:
        raise invalid("/sort", "a vector clause orders the records by score")
    if shape.group_by:
        for key in ("sort", "select", "expand", "vector"):
            if getattr(shape, key):
                raise invalid(pointer(key), "this key needs records, and groupBy gives groups in their place")


def _names(texts: list[str] | None, key: str) -> tuple[Name, ...]:
    return tuple(parse_name(text, pointer(key, index)) for index, text in enumerate(texts or ()))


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
        if error.issues[0].path in ("/depth", "/where", "/then"):
            raise error.under(at) from None
        raise invalid(at, f"data did not match any variant ({error.message.removeprefix('/')})") from None
    return Expand(
        type=shape.type,
        type_at=at if isinstance(entry, str) else f"{at}/type",
        direction=shape.direction,
        depth=min(shape.depth, ceilings.depth),
        where=parse_where(shape.where, f"{at}/where"),
        then=_entries(shape.then or [], f"{at}/then", level + 1, ceilings),
    )
