"""`memorix keys`, `export` and `import`. They need the admin key."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

from typer import Argument, Option

from memorix_cli import output
from memorix_cli.errors import CommandError
from memorix_cli.files import STANDARD_INPUT, numbered_lines, open_text
from memorix_cli.invocation import Invocation, Yes, command
from memorix_cli.warnings import warn, warnings_of

_DEFAULT_ORG = "default"


@command
def create_key(
    invocation: Invocation,
    holder: Annotated[str, Argument(metavar="CALLER", help="Who the key acts as.")],
    scope: Annotated[list[str], Option(help="read, write, metadata or purge. May be repeated.")],
    agent: Annotated[list[str] | None, Option(help="Limit its metadata scope to this agent.")] = None,
) -> None:
    """Create a key for the org. It is shown this once."""
    created = invocation.client.create_key(invocation.org or _DEFAULT_ORG, holder, scope, agent_ids=agent)
    invocation.show(created, lambda _: output.line(created["key"]))
    if not invocation.json:
        output.note(f"Its id is {created['id']}. The key cannot be shown again.")


@command
def list_keys(invocation: Invocation) -> None:
    """List the keys: with --org, only that org's."""
    keys = invocation.client.list_keys(invocation.org)
    rows = (
        (
            each["id"],
            each["orgId"],
            each["caller"],
            *(", ".join(each.get(name) or ()) for name in ("scopes", "agentIds")),
        )
        for each in keys
    )
    invocation.show(
        {"items": keys}, lambda _: output.table(("id", "org", "caller", "scopes", "agents"), rows)
    )


@command
def revoke_key(
    invocation: Invocation, key_id: Annotated[str, Argument(metavar="ID")], yes: Yes = False
) -> None:
    """Revoke a key, for good."""
    output.confirm(f"Revoke the key {key_id}?", yes=yes)
    invocation.show(invocation.client.revoke_key(key_id), lambda _: output.line(f"Revoked {key_id}."))


@command
def export_org(
    invocation: Invocation,
    file: Annotated[Path, Argument(help="Where to write it; - for standard output.")] = STANDARD_INPUT,
    yes: Yes = False,
) -> None:
    """Write one consistent moment of the whole org as JSON Lines."""
    org = invocation.org or _DEFAULT_ORG
    if file == STANDARD_INPUT:
        invocation.client.export_org(org, sys.stdout.buffer)
        return
    if not file.parent.is_dir() or (file.exists() and not file.is_file()):
        raise CommandError(f"{file} cannot be written as a file.", "To stream the export, leave FILE out.")
    if file.exists():
        output.confirm(f"Overwrite {file}?", yes=yes)
    # An export that breaks off must not take the place of the last good one.
    with TemporaryDirectory(dir=file.parent, prefix=".memorix-export-") as folder:
        partial = Path(folder) / "export.jsonl"
        with partial.open("wb") as sink:
            invocation.client.export_org(org, sink)
        partial.replace(file)
    size = file.stat().st_size
    summary = {"org": org, "file": str(file), "bytes": size}
    invocation.show(summary, lambda _: output.line(f"Exported {org} to {file} ({size:,} bytes)."))


@command
def import_org(
    invocation: Invocation, file: Annotated[Path, Argument(help="An export; - for standard input.")]
) -> None:
    """Load an export into an empty org, of any name."""
    org = invocation.org or _DEFAULT_ORG
    with open_text(file) as text:
        reply = invocation.patient_client.import_org(
            org, (line.encode() + b"\n" for _, line in numbered_lines(text))
        )
    invocation.show(reply, lambda _: _show_import(org, reply))
    warn(warnings_of(reply))


def _show_import(org: str, reply: dict[str, Any]) -> None:
    output.line(f"Imported into {org}.")
    output.table(("kind", "count"), reply["counts"].items())
