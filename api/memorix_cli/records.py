"""`memorix get`, `history` and `delete`."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from memorix_cli import output
from memorix_cli.errors import CommandError
from memorix_cli.invocation import Invocation, Yes, command
from memorix_cli.warnings import warn, warnings_of

if TYPE_CHECKING:
    from memorix_client import Client, Record

Route = Annotated[
    str,
    Argument(metavar="TYPE", help="An object type (its leading content type), or objectType/contentType."),
]
RecordId = Annotated[str, Argument(metavar="RECORD_ID", show_default=False)]
Variant = Annotated[str | None, Option(help="The discriminator's value.")]


@command
def get(
    invocation: Invocation,
    route: Route,
    record_id: RecordId,
    variant: Variant = None,
    revision: Annotated[int | None, Option(help="An earlier revision.")] = None,
    deleted: Annotated[bool, Option("--deleted", help="Show it even if it is logically deleted.")] = False,
) -> None:
    """Show one record."""
    client = invocation.client
    address = (*_resolved(client, route), record_id)
    with _suggesting(client, address):
        record = client.get(*address, variant=variant, revision=revision, include_deleted=deleted)
    invocation.show(record, _show_record)


@command
def history(
    invocation: Invocation,
    route: Route,
    record_id: RecordId,
    variant: Variant = None,
    limit: Annotated[int, Option(min=1, help="How many revisions to show.")] = 100,
) -> None:
    """Show a record's revisions, newest first, with what each changed."""
    client = invocation.client
    address = (*_resolved(client, route), record_id)
    with _suggesting(client, address):
        revisions = list(islice(client.history(*address, variant=variant), limit))
        if not revisions:
            raise CommandError(f"{route} has no record {record_id!r}.", code="RECORD_NOT_FOUND")
    if invocation.json:
        output.document({"items": revisions})
        return
    columns = ("revision", "writtenAt", "action", "caller", "runId", "reason")
    rows = [
        (*(each.get(column) or "" for column in columns), ", ".join(each["paths"] or ()))
        for each in revisions
    ]
    output.table((*columns, "changed"), rows)


@command
def delete(
    invocation: Invocation,
    route: Route,
    record_id: RecordId,
    variant: Variant = None,
    purge: Annotated[bool, Option("--purge", help="Erase it and its history, whatever the policy.")] = False,
    reason: Annotated[str | None, Option(help="Kept in the history or the ledger.")] = None,
    expected_revision: Annotated[int | None, Option(help="Refuse if it is at another revision.")] = None,
    yes: Yes = False,
) -> None:
    """Delete one record, by its content type's policy."""
    client = invocation.client
    address = (*_resolved(client, route), record_id)
    named = f"{address[0]}/{address[1]} {record_id}" + (f" ({variant})" if variant else "")
    output.confirm(f"Erase {named} and its history?" if purge else f"Delete {named}?", yes=yes)
    reply = client.delete(
        *address, variant=variant, purge=purge, reason=reason, expected_revision=expected_revision
    )
    invocation.show(
        reply, lambda _: output.line(f"Deleted {named} ({'purged' if purge else reply['mode']}).")
    )
    warn(warnings_of(reply))


def _resolved(client: "Client", route: str) -> tuple[str, str]:
    object_type, _, content_type = route.partition("/")
    if not content_type:
        declared = {each["id"]: each["contentTypes"] for each in client.effective()["objectTypes"]}
        # For an unknown object type any content type will do: the service refuses it, naming the nearest.
        choices = declared.get(object_type, [{"id": "snapshots"}])
        content_type = next((each for each in choices if each.get("leading")), choices[0])["id"]
    return object_type, content_type


@contextmanager
def _suggesting(client: "Client", address: tuple[str, str, str]) -> Iterator[None]:
    """People know a record by its identifier's value, such as a CVE number, and not by its record id."""
    from memorix_client import ServiceError

    object_type, _, record_id = address
    try:
        yield
    except (CommandError, ServiceError) as error:
        if error.body["code"] == "RECORD_NOT_FOUND":
            for each in client.directory(value=record_id):
                if each["objectType"] == object_type and each["recordId"] != record_id:
                    error.body["next"] = f"That is an identifier of the record {each['recordId']}."
        raise


def _leaves(value: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, child in value.items():
        if isinstance(child, dict) and child:
            yield from _leaves(child, f"{prefix}{key}.")
        else:
            yield prefix + key, child


def _content(record: Mapping[str, Any]) -> list[tuple[str, Any]]:
    shown_elsewhere = (
        "format",
        "recordId",
        "revision",
        "objectType",
        "contentType",
        "dataCategory",
        "_system",
    )
    return list(_leaves({root: value for root, value in record.items() if root not in shown_elsewhere}))


def _show_record(record: "Record") -> None:
    system = record["_system"]
    output.line(f"{record['objectType']}/{record['contentType']} {record['recordId']}", "cyan")
    output.line(f"revision {record['revision']}, {system['state']}, modified {system['modifiedAt']}")
    output.table(("path", "value"), _content(record), whole=2)
