"""`memorix pack show|plan|ensure`, `memorix discover` and `memorix topology`."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from memorix_cli import output
from memorix_cli.changing import differences
from memorix_cli.files import files_in, read_json
from memorix_cli.invocation import Invocation, Yes, command
from memorix_cli.runs import follow
from memorix_cli.warnings import warn

if TYPE_CHECKING:
    from memorix_client import Client, EnsureReply

PackFiles = Annotated[list[Path], Argument(help="Packs, or folders of them.", show_default=False)]
_SIGNS = {"added": ("+", "green"), "removed": ("-", "red"), "changed": ("~", "yellow")}


@command
def show(
    invocation: Invocation,
    agent: Annotated[str | None, Argument(metavar="[AGENT]", help="Whose pack to print.")] = None,
) -> None:
    """List the installed packs, or print one to edit and ensure again."""
    if agent is not None:
        output.document(invocation.client.raw_pack(agent).pack)
        return
    agents, keys = invocation.client.agents(), ("agentId", "revision", "installedAt", "caller")
    rows = [[each[key] for key in keys] for each in agents]
    invocation.show({"items": agents}, lambda _: output.table(keys, rows))


@command
def plan(invocation: Invocation, files: PackFiles) -> None:
    """Show what ensure would change, and the stored records that it would refuse, hide or migrate."""
    from memorix_client import ServiceError

    packs = _packs_in(files)
    try:
        replies = _send(invocation, packs, dry_run=True, migrate=True)
    except ServiceError as error:
        if error.code != "NOT_RUNNABLE":
            raise
        replies = _send(invocation, packs, dry_run=True, migrate=False)  # whose warnings say why
    _show(invocation, replies, dry_run=True)
    if _migrated_types(replies):
        output.note("This is with the migrations, which `pack ensure` applies only with --migrate.")


@command
def ensure(
    invocation: Invocation,
    files: PackFiles,
    migrate: Annotated[
        bool, Option("--migrate", help="Also apply their migrations to stored records.")
    ] = False,
    yes: Yes = False,
) -> None:
    """Install packs: all of them, or none."""
    from memorix_client import ServiceError

    packs = _packs_in(files)
    tried = _send(invocation, packs, dry_run=True, migrate=True) if migrate else []
    if migrated := _migrated_types(tried):
        if not invocation.json:
            _show(invocation, tried, dry_run=True)
        count = output.counted(sum(each["migrating"] for each in migrated), "record")
        whole = all(each["complete"] for each in migrated)
        question = f"Install, and migrate {'' if whole else 'at least '}{count}? This cannot be undone."
        output.confirm(question, yes=yes, spared="changed")
    replies = _send(invocation, packs, dry_run=False, migrate=migrate)
    run_id = replies[-1].get("runId")
    if migrated and not invocation.json:
        replies = [{**each, "changes": [], "warnings": []} for each in replies]  # the plan has shown them
    _show(invocation, replies, dry_run=False)
    if run_id:
        total = sum(each["scanned"] for each in migrated) if migrated and whole else None
        try:
            _follow(invocation, run_id, total)
        except ServiceError as error:
            if error.code != "FORBIDDEN":  # installing needs no `read`, and a run does
                raise


def _follow(invocation: Invocation, run_id: str, total: int | None) -> None:
    """With --json, the one document is ensure's reply, and the exit status is the run's."""
    if not invocation.json:
        follow(invocation, run_id, total)
    elif (run := invocation.client.wait_for_run(run_id))["state"] != "done" or run["counts"]["failed"]:
        raise typer.Exit(1)


def _packs_in(files: list[Path]) -> list[Any]:
    packs = []
    for document in map(read_json, files_in(files)):
        packs += document if isinstance(document, list) else [document]
    return packs


def _send(invocation: Invocation, packs: list[Any], *, dry_run: bool, migrate: bool) -> list["EnsureReply"]:
    if len(packs) == 1:
        return [invocation.client.ensure(packs[0], dry_run=dry_run, migrate=migrate)]
    return invocation.client.ensure_all(packs, dry_run=dry_run, migrate=migrate)


def _migrated_types(replies: list["EnsureReply"]) -> list[dict[str, Any]]:
    return [each for reply in replies for each in reply.get("impact", ()) if "migrating" in each]


def _show(invocation: Invocation, replies: list["EnsureReply"], *, dry_run: bool) -> None:
    if invocation.json:
        output.document(replies[0] if len(replies) == 1 else {"ok": True, "results": replies})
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
    for each in impact:
        if "migrating" in each:
            count = output.counted(each["migrating"], "record")
            output.line(f"{each['objectType']}/{each['contentType']}: {count} would be migrated")
            if changes := [row for example in each["migrated"] for row in differences(example)]:
                output.table(("record", "path", "before", "after"), changes)


@command
def discover(
    invocation: Invocation,
    relationship: Annotated[str, Argument(help="A relationship definition's id.", show_default=False)],
) -> None:
    """Find a relationship's edges in the records older than its rule."""
    reply = invocation.patient_client.discover(relationship)
    found = f"{output.counted(reply['edges'], 'edge')} in {output.counted(reply['scanned'], 'record')}"
    invocation.show(reply, lambda _: output.line(found))
    for each in reply["failed"]:
        output.note(f"{each.get('recordId')}: {each['error']['message']} [{each['error']['code']}]", "red")
    if reply["failed"]:
        raise typer.Exit(1)
    if not reply["edges"]:
        output.note("Check the rule's paths and content type against `memorix paths TYPE`.", "yellow")
    elif loose := _loose_edges(invocation.client, relationship, reply["edges"]):
        why = "a value has to be the other end's record id or identifier, in the same letter case"
        output.note(f"The other end is missing for {loose:,} of them: {why}.", "yellow")


def _loose_edges(client: "Client", relationship: str, found: int) -> int:
    """An edge is kept even if its value names nothing, but is listed only while both its ends exist."""
    from memorix_client import ServiceError

    with suppress(ServiceError):  # discovering needs no `read`, and the listing does
        listed = client.relationships(definition_id=relationship, page_size=1000)
        return max(0, found - sum("ruleId" in edge for edge in listed))
    return 0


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
