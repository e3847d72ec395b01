"""`memorix load`: infer a pack or widen it, ensure it, and land."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from memorix_cli import output
from memorix_cli.errors import CommandError
from memorix_cli.inferring import Agent, Category, ObjectType, choices_for, samples_of
from memorix_cli.invocation import Invocation, Yes, command
from memorix_cli.keyed import takes_entries
from memorix_cli.landing import Failed, Landing, MaxDeletes, ObservedAt, Sync, land_files
from memorix_cli.sources.options import Files, Reading, reads_files
from memorix_cli.warnings import warn

if TYPE_CHECKING:
    from memorix_cli.inference import Choices
    from memorix_client import Client


@command
@reads_files
def load(
    invocation: Invocation,
    files: Files,
    reading: Reading,
    object_type: ObjectType = None,
    agent: Agent = None,
    category: Category = "entity",
    observed_at: ObservedAt = None,
    sync: Sync = False,
    max_deletes: MaxDeletes = None,
    failed: Failed = None,
    yes: Yes = False,
) -> None:
    """Make records of a file: infer a pack, or widen the one made before, install it, and land.

    Widening adds columns, lets a date have a time, and lets a column of numbers or booleans hold text too,
    which ends its field and index. To hold a file to the pack, use `land`. `pack infer --help` says what is
    inferred.
    """
    from memorix_cli.sources.finding import files_of

    found = files_of(files, reading)
    for path in found:
        if str(path) == "-" or (path.exists() and not path.is_file()):
            raise CommandError(f"load reads twice, so {path} has to be a file.", "Save it, or use `land`.")
    client = invocation.client
    choices = choices_for(files, reading, object_type, agent, category)
    mapping = _prepare(client, found, reading, choices)
    landing = Landing(mapping, observed_at, sync, max_deletes, failed, yes=yes)
    land_files(invocation, files, found, reading, landing)


def _prepare(client: "Client", files: list[Path], reading: Reading, choices: "Choices") -> str:
    """Returns the mapping to land through."""
    from memorix_cli.sources.declared import declared_data
    from memorix_cli.widening import is_sealed, sealed, widened

    catalog, kind = client.effective(), choices.object_type
    if not any(each["id"] == kind for each in catalog["objectTypes"]):
        return _install(client, files, reading, choices, catalog)
    mappings = [
        each for each in catalog["mappings"] if (each["purpose"], each["objectType"]) == ("source", kind)
    ]
    mappings = [each for each in mappings if each["id"] == choices.mapping_id] or mappings
    if len(mappings) != 1:
        message = f"The type {kind} exists, with {output.counted(len(mappings), 'source mapping')}."
        raise CommandError(message, "Name a new type with --type, or use `memorix land --mapping`.")
    (mapping,) = mappings
    agent = mapping.get("sourceId")
    pack, etag = client.raw_pack(agent) if agent in catalog["agentIds"] else ({}, "")
    if not is_sealed(pack):
        output.note(f"The pack of {kind} was written or edited by someone, so it stays as it is.")
        return str(mapping["id"])
    keyed = takes_entries(mapping) if reading.keyed is None else reading.keyed
    declared = declared_data(catalog, mapping)
    samples = samples_of(files, replace(reading, keyed=keyed), declared.or_text())
    wider, changes = widened(pack, samples.objects)
    if changes:
        warn(client.ensure(sealed(wider), if_match=etag)["warnings"])
        output.note(f"Widened the pack {agent}: {'; '.join(changes)}.")
        held = set[str]().union(*samples.objects)
        known = {steps[0] for steps in declared.kinds}
        if held - known and known - held and not samples.are_rows:
            new, gone = (", ".join(sorted(each)) for each in (held - known, known - held))
            hint = "A record that lands again loses the latter. If a column was renamed, see --headers."
            output.note(f"The samples have {new}, and lack {gone}. {hint}", "yellow")
    return str(mapping["id"])


def _install(
    client: "Client", files: list[Path], reading: Reading, choices: "Choices", catalog: dict[str, Any]
) -> str:
    from memorix_cli.inference import infer_pack
    from memorix_cli.widening import sealed

    if choices.agent_id in catalog["agentIds"]:
        message = f"The agent {choices.agent_id} has a pack without the type {choices.object_type}."
        raise CommandError(
            message, "It stays as it is. Name another agent with --agent, or a type with --type."
        )
    inferred = infer_pack(samples_of(files, reading), choices)
    warn(client.ensure(sealed(inferred.pack))["warnings"])
    for note in inferred.notes:
        output.note(note)
    return choices.mapping_id
