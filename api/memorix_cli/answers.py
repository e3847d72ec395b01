"""A query's answer, as tables."""

from typing import TYPE_CHECKING, Any

from memorix_cli import output
from memorix_cli.grouping import grouped_paths

if TYPE_CHECKING:
    from memorix_client import Group, QueryPage, Record


def show_answer(page: "QueryPage", request: dict[str, Any], columns: list[str]) -> None:
    if page.get("groups"):
        _show_groups(page["groups"], grouped_paths(request), list(request.get("measures") or ()))
    elif page["records"]:
        _show_records(page["records"], columns)
        _show_siblings(page["records"])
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


def _show_groups(groups: list["Group"], keys: list[str], measures: list[str]) -> None:
    rows = (
        (*group["key"], group["count"], *(_rounded(group["measures"][name]) for name in measures))
        for group in groups
    )
    output.table((*keys, "count", *measures), rows, figures=1 + len(measures))
    for place, path in enumerate(keys):
        if any(isinstance(group["key"][place], list) for group in groups):
            output.note(f"Each whole array is one value here; --group-by '{path}[]' counts the elements.")


def _rounded(value: Any) -> Any:
    """Without the last digits of a double, where a sum of 0.1 and 0.2 differs from 0.3."""
    return f"{value:.15g}" if isinstance(value, float) else value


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


def _show_siblings(records: list["Record"]) -> None:
    for name in records[0].get("with", ()):
        output.line("")
        output.line(name, "cyan")
        if rows := [
            (each["recordId"], each.get("data")) for record in records for each in record["with"][name]
        ]:
            output.table(("recordId", "data"), rows)


def _cell(record: "Record", path: str) -> Any:
    from memorix_data.format.paths import field_at, parse_path
    from memorix_data.format.values import MISSING

    segments = parse_path("_system._datasource.origin" if path == "@datasource" else path)
    holders = (record.get("properties"), record.get("data"), record)
    return next((value for each in holders if (value := field_at(each, segments)) is not MISSING), "")
