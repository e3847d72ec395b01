"""`memorix analytics`."""

from collections.abc import Mapping
from typing import Annotated, Any

from typer import Argument, Exit, Option

from memorix_cli import output
from memorix_cli.errors import CommandError
from memorix_cli.invocation import Invocation, command
from memorix_cli.warnings import warn, warnings_of


@command
def analytics(
    invocation: Invocation,
    name: Annotated[str | None, Argument(metavar="[ID]", help="A rollup. With none, list them.")] = None,
    scope: Annotated[str | None, Option(help="Only this value of the rollup's scope.")] = None,
    at: Annotated[str | None, Option(help="Ask about this valid time (RFC 3339).")] = None,
    known_at: Annotated[str | None, Option(help="Use only what had been written by this time.")] = None,
    run: Annotated[bool, Option("--run", help="Write the values to the rollup's target records.")] = False,
) -> None:
    """Compute a rollup that a pack declares."""
    client = invocation.client
    if name is None:
        if run or (scope, at, known_at) != (None, None, None):
            raise CommandError("These options need a rollup's ID.", "`memorix analytics` lists them.")
        invocation.show(client.effective().get("analytics", []), _show_declared)
    elif run:
        written = client.run_analytics(name, scope=scope, at_valid_time=at, at_tx_time=known_at)
        invocation.show(written, _show_written)
        warn(warnings_of(written))
        if written["counts"]["failed"]:
            raise Exit(1)
    else:
        computed = client.analytics(name, scope=scope, at_valid_time=at, at_tx_time=known_at)
        invocation.show(computed, _show_computed)
        warn(warnings_of(computed))


def _show_declared(rollups: list[dict[str, Any]]) -> None:
    if not rollups:
        output.line("No pack declares analytics.")
        return
    columns = ("id", "abstractType", "name")
    output.table(columns, ([each.get(key) or "" for key in columns] for each in rollups))


def _show_written(reply: Mapping[str, Any]) -> None:
    for each in reply["results"]:
        if "error" in each:
            scope = "" if each["scope"] is None else f"{output.printable(each['scope'])}: "
            output.note(f"{scope}{each['error']['message']} [{each['error']['code']}]", "red")
    counts = [f"{count:,} {status}" for status, count in reply["counts"].items() if count]
    output.line(", ".join(counts) or "No record has a scope.")


def _show_computed(reply: Mapping[str, Any]) -> None:
    """The plain values in one table, then a table for each other key. Scopes are their first column."""
    output.line(f"{reply['id']} at {reply['at']}", "cyan")
    items = reply["items"]
    if not items:
        output.line("No record has a scope.")
        return
    values, scoped = items[0]["values"], items[0]["scope"] is not None
    plain = [key for key, value in values.items() if not isinstance(value, dict | list)]
    if plain and len(items) > 1:
        _table(
            [{"scope": each["scope"]} | {f" {key}": each["values"][key] for key in plain} for each in items]
        )
    elif plain:
        _table([{"key": key, "value": values[key]} for key in plain])
    for key in (key for key in values if key not in plain):
        output.line("")
        output.line(key, "cyan")
        labels = ({"scope": each["scope"]} if scoped and len(items) > 1 else {} for each in items)
        _table(
            [
                label | row
                for label, each in zip(labels, items, strict=True)
                for row in _rows(each["values"][key])
            ]
        )


def _rows(value: dict[str, Any] | list[dict[str, Any]]) -> list[dict[str, Any]]:
    if isinstance(value, list):
        return value
    return [
        {"bucket": bucket}
        | ({f" {key}": n for key, n in held.items()} if isinstance(held, dict) else {"count": held})
        for bucket, held in value.items()
    ]


def _table(rows: list[dict[str, Any]]) -> None:
    """A space before a pack's own word keeps it apart from `scope` and `bucket`."""
    if not rows:
        output.line("None.")
        return
    columns = list(dict.fromkeys(key for row in rows for key in row))
    headings = [each.removeprefix(" ") for each in columns]
    output.table(headings, ([_cell(row.get(key, 0)) for key in columns] for row in rows))


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return round(value, 4) if abs(value) >= 1 else float(f"{value:.4g}")
    return "-" if value is None else value
