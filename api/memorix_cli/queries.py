"""`memorix query`."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from memorix_cli import output
from memorix_cli.conditions import Declared, parse_condition
from memorix_cli.errors import CommandError
from memorix_cli.files import object_argument
from memorix_cli.invocation import Invocation, command
from memorix_cli.warnings import warn, warnings_of

if TYPE_CHECKING:
    from memorix_client import QueryPage, Record

_DEFAULT_LIMIT = 20
_LARGEST_PAGE = 1000
Paths = list[str] | None


@command
def query(
    invocation: Invocation,
    find: Annotated[
        str, Argument(metavar="WHAT", help="A type or an abstract; or a whole query as JSON, @file or -.")
    ],
    where: Annotated[
        Paths, Option("--where", "-w", help="path=value, or != > >= < <= ^= (prefix) ~= (contains); or JSON.")
    ] = None,
    select: Annotated[Paths, Option("--select", "-s", help="A path to show.")] = None,
    sort: Annotated[Paths, Option(help="A path to sort by; path:desc for descending.")] = None,
    group_by: Annotated[Paths, Option(help="Count the matches for each value of this path.")] = None,
    count: Annotated[bool, Option("--count", help="Also count all the matches.")] = False,
    at: Annotated[str | None, Option(help="Ask about this valid time (RFC 3339).")] = None,
    limit: Annotated[int | None, Option(help="How many to show.", show_default=str(_DEFAULT_LIMIT))] = None,
    every: Annotated[bool, Option("--all", help="Follow the pages to the end.")] = False,
) -> None:
    """Find records. --where, --select, --sort and --group-by may be repeated."""
    whole = find.lstrip()[:1] in ("{", "@") or find == "-"
    request = object_argument(find, "The query") if whole else {"find": find}
    conditions = [request["where"]] if "where" in request else []
    declared = Declared(invocation.client, request.get("find"))
    conditions += (_condition(text, declared) for text in where or ())
    given = {
        "where": conditions and (conditions[0] if len(conditions) == 1 else {"$and": conditions}),
        "select": select,
        "sort": [_order(text) for text in sort or ()],
        "groupBy": group_by,
        "count": count,
        "atValidTime": at,
    }
    request |= {key: value for key, value in given.items() if value}
    request["limit"] = (
        request.get("limit", _LARGEST_PAGE if every else _DEFAULT_LIMIT) if limit is None else limit
    )
    pages = invocation.client.query_pages(request)
    result = next(pages)
    warnings = warnings_of(result)
    for page in pages if every else ():
        _extend(result, page)
        warnings += warnings_of(page)
    columns = request.get("select") or [each["path"] for each in request.get("sort") or ()]
    filtered = [path for each in conditions for path in each or () if not path.startswith(("$", "@"))]
    shown = columns if request.get("select") else list(dict.fromkeys(filtered + columns))
    invocation.show(result, lambda _: _show_page(result, shown, request.get("groupBy") or []))
    warn(warnings)


def _condition(text: str, declared: Declared) -> dict[str, Any]:
    if text.lstrip().startswith("{"):
        return object_argument(text, "--where")
    path, operator, operand = parse_condition(text, declared)
    return {path: {f"${operator}": operand}}


def _order(text: str) -> dict[str, str]:
    path, colon, order = text.rpartition(":")
    if not colon:
        return {"path": text}
    if order.lower() not in ("asc", "desc"):
        raise CommandError(f"--sort {text!r} names no order.", "End it with :asc or :desc.")
    return {"path": path, "order": order.lower()}


def _extend(result: "QueryPage", page: "QueryPage") -> None:
    result.get("records", []).extend(page.get("records", ()))
    result.get("groups", []).extend(page.get("groups", ()))
    result.get("related", []).extend(page.get("related", ()))
    result["nextCursor"] = page["nextCursor"]


def _cell(record: "Record", path: str) -> Any:
    from memorix_data.format.paths import field_at, parse_path
    from memorix_data.format.values import MISSING

    segments = parse_path("_system._datasource.origin" if path == "@datasource" else path)
    holders = (record.get("properties"), record.get("data"), record)
    return next((value for each in holders if (value := field_at(each, segments)) is not MISSING), "")


def _show_page(page: "QueryPage", columns: list[str], group_by: list[str]) -> None:
    if page.get("groups"):
        output.table((*group_by, "count"), ((*group["key"], group["count"]) for group in page["groups"]))
    elif page["records"]:
        _show_records(page["records"], columns)
    else:
        output.line("No records match.")
    _show_related(page.get("related", []))
    if "total" in page:
        output.line(f"{output.counted(page['total'], 'record')} in all")
    if stats := page.get("stats"):
        output.line("")
        output.table(("trace", "value"), stats.items())
    if page.get("nextCursor"):
        output.note("There are more: raise --limit, or pass --all.")


def _show_records(records: list["Record"], columns: list[str]) -> None:
    first = records[0]
    paths = ["concept.title"] if "concept" in first else []
    paths += columns or [name for name in first.get("properties", ()) if name != "title"]
    paths += ["score"] if "score" in first else []
    paths = [path for path in dict.fromkeys(paths) if path != "recordId"]
    rows = ([record["recordId"], *(_cell(record, path) for path in paths)] for record in records)
    output.table(("recordId", *(path.removeprefix("concept.") for path in paths)), rows)


def _show_related(related: list[dict[str, Any]]) -> None:
    for entry in related:
        output.line("")
        output.line(
            f"{entry['type']} ({entry['direction']}){', cut short' if entry['truncated'] else ''}", "cyan"
        )
        if entry["records"]:
            _show_records(entry["records"], [])
        _show_related(entry.get("related", []))
