"""`memorix pack plan|ensure|infer`, and `memorix topology`."""

from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Argument, Option

from memorix_cli import output
from memorix_cli.errors import CommandError
from memorix_cli.files import files_in, open_text, read_json
from memorix_cli.invocation import Invocation, Yes, command
from memorix_cli.keyed import VALUE, entries, looks_keyed
from memorix_cli.payloads import ItemsPath, Keyed, Lines, Payload, PayloadFile, Payloads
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
def infer(
    invocation: Invocation,
    file: PayloadFile,
    items: ItemsPath = None,
    lines: Lines = False,
    keyed: Keyed = None,
    object_type: Annotated[
        str | None, Option("--type", help="The object type's id.", show_default="from --items or the file")
    ] = None,
    agent: Annotated[str | None, Option(help="The agent's id.", show_default="from the file's name")] = None,
    category: Annotated[
        Literal["entity", "event", "knowledge"], Option(help="The data category.")
    ] = "entity",
    identity_path: Annotated[str | None, Option(help="A payload's id.", show_default="inferred")] = None,
    title_path: Annotated[str | None, Option(help="A payload's title.", show_default="inferred")] = None,
    samples: Annotated[int, Option(min=1, help="How many payloads to read.")] = 10_000,
    to: Annotated[
        Path | None, Option("--output", "-o", help="Write the pack here, not to the screen.")
    ] = None,
    yes: Yes = False,
) -> None:
    """Write a starting pack, with a schema, fields and a source mapping, from sample payloads. Offline."""
    from memorix_cli.inference import Choices, infer_pack
    from memorix_cli.naming import agent_for, mapping_suffix, subject_of, type_for
    from memorix_cli.validation import checked_pack

    with open_text(file) as text:
        source = Payloads(text, file, items, lines=lines, keyed=bool(keyed) if items == "$" else keyed)
        payloads = list(islice(source, samples + 1))  # one more shows whether the first is alone
    warn(source.gaps())
    if _holds_entries(payloads, items, identity_path or title_path):
        output.note("Each key of the object is one record. If the object is one itself, pass --whole.")
        keyed, payloads = True, [Payload(payloads[0].line, each) for each in entries(payloads[0].value)]
    objects = _objects_among(payloads[:samples], file, keyed=bool(keyed))
    agent = agent or agent_for(file)
    mapping_id = f"{agent}-{object_type or mapping_suffix(file, items)}"
    type_id, type_name = type_for(object_type or subject_of(file, items))
    object_type = object_type or type_id
    choices = Choices(agent, object_type, type_name, mapping_id, category, identity_path, title_path)
    inferred = infer_pack(objects, choices, keyed=bool(keyed))
    checked_pack(inferred.pack, "The inferred pack")
    if to is None:
        output.document(inferred.pack)
    else:
        if to.exists():
            output.confirm(f"Overwrite {to}?", yes=yes)
        to.write_bytes(output.as_json(inferred.pack))
    output.note(f"Inferred the type {object_type} from {output.counted(len(objects), 'payload')}.")
    for note in inferred.notes:
        output.note(note)


def _holds_entries(payloads: list[Payload], items: str | None, named_path: str | None) -> bool:
    """Whether the file has just one object, which holds its records by id."""
    if len(payloads) != 1 or not payloads[0].undecided:
        return False
    value = payloads[0].value
    if named_path and named_path.removeprefix("$.").split(".")[0] in value:
        return False
    holders = [f"{items}.{key}" if items else key for key, each in value.items() if looks_keyed(each)]
    if holders and not looks_keyed(value):
        output.note(f"The file is one record. For those inside it, pass --items {holders[0]}.", "yellow")
    return looks_keyed(value)


def _objects_among(payloads: list[Payload], file: Path, *, keyed: bool) -> list[dict[str, Any]]:
    for payload in payloads:
        if payload.undecided and payload.fault:
            raise payload.fault
    values = (each.value for each in payloads)
    held = (each.get(VALUE) if keyed and isinstance(each, dict) else each for each in values)
    objects = [each for each in held if isinstance(each, dict)]
    if not objects:
        faults = (payload.fault for payload in payloads if payload.fault)
        raise next(faults, CommandError(f"{file} has no payload that is an object."))
    if skipped := len(payloads) - len(objects):
        output.note(f"Skipped {output.counted(skipped, 'payload')}: not a JSON object.", "yellow")
    return objects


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
