"""`memorix pack plan|ensure`, and `memorix topology`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from memorix_cli import output
from memorix_cli.files import files_in, read_json
from memorix_cli.invocation import Invocation, command
from memorix_cli.warnings import warn

if TYPE_CHECKING:
    from memorix_client import EnsureReply

PackFiles = Annotated[list[Path], Argument(help="Packs, or folders of them.", show_default=False)]
_SIGNS = {"added": ("+", "green"), "removed": ("-", "red"), "changed": ("~", "yellow")}


@command
def plan(invocation: Invocation, files: PackFiles) -> None:
    """Show what ensure would change, and the stored records that it would refuse or hide."""
    _ensure(invocation, files, dry_run=True)


@command
def ensure(invocation: Invocation, files: PackFiles) -> None:
    """Install packs: all of them, or none."""
    _ensure(invocation, files, dry_run=False)


def _ensure(invocation: Invocation, files: list[Path], *, dry_run: bool) -> None:
    packs = []
    for document in map(read_json, files_in(files)):
        packs += document if isinstance(document, list) else [document]
    if len(packs) == 1:
        replies = [invocation.client.ensure(packs[0], dry_run=dry_run)]
    else:
        replies = invocation.client.ensure_all(packs, dry_run=dry_run)
    if invocation.json:
        output.document(replies[0] if len(packs) == 1 else {"ok": True, "results": replies})
    for reply in replies:
        if not invocation.json:
            _show_changes(reply, dry_run=dry_run)
        warn(reply["warnings"])


def _show_changes(reply: "EnsureReply", *, dry_run: bool) -> None:
    if reply["noop"]:
        output.line(f"{reply['agentId']}: unchanged, at revision {reply['revision']}")
    else:
        verb = "would become" if dry_run else "installed as"
        output.line(f"{reply['agentId']}: {verb} revision {reply['revision']}")
    for change in reply["changes"]:
        sign, color = _SIGNS[change["kind"]]
        output.line(f"  {sign} {change['path']}{'  (breaking)' if change['breaking'] else ''}", color)
    if reply.get("impact"):
        _show_impact(reply["impact"])


def _show_impact(impact: list[dict[str, Any]]) -> None:
    rows = [
        (
            f"{each['objectType']}/{each['contentType']}",
            f"{each['scanned']:,}{'' if each['complete'] else ' (not all)'}",
            f"{each['failing']:,}",
            ", ".join(f"{example['recordId']} [{example['code']}]" for example in each["examples"][:3]),
        )
        for each in impact
    ]
    output.table(("stored records", "scanned", "refused or hidden", "such as"), rows, whole=4)


@command
def topology(
    invocation: Invocation,
    mermaid: Annotated[bool, Option("--mermaid", help="Print a Mermaid diagram.")] = False,
) -> None:
    """Show the object types and how they are connected."""
    if mermaid:
        diagram = invocation.client.topology_mermaid()
        invocation.show({"mermaid": diagram}, lambda _: typer.echo(diagram.rstrip()))
    else:
        invocation.show(invocation.client.topology(), _show_topology)


def _show_topology(graph: dict[str, Any]) -> None:
    nodes = [
        (node["id"], node["database"], ", ".join(node["collections"]), ", ".join(node["abstracts"]))
        for node in graph["nodes"]
    ]
    output.table(("object type", "database", "collections", "abstracts"), nodes, whole=4)
    if graph["edges"]:
        columns = ("from", "to", "kind", "via")
        output.line("")
        output.table(columns, ([edge[column] for column in columns] for edge in graph["edges"]))
