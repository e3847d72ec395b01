"""`memorix pack infer`, and the reading of samples that `memorix load` shares with it."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

from memorix_cli import output
from memorix_cli.errors import CommandError
from memorix_cli.invocation import Invocation, Yes, command
from memorix_cli.keyed import VALUE, entries, looks_keyed
from memorix_cli.payloads import Payload
from memorix_cli.sources.options import Files, Reading, reads_files
from memorix_cli.warnings import warn

if TYPE_CHECKING:
    from memorix_cli.inference import Choices, Samples
    from memorix_cli.sources.declared import Declared

ObjectType = Annotated[
    str | None, Option("--type", help="The object type's id.", show_default="from --items or the file")
]
Agent = Annotated[str | None, Option(help="The agent's id.", show_default="from the file's name")]
Category = Annotated[Literal["entity", "event", "knowledge"], Option(help="The data category.")]


@command
@reads_files
def infer(
    invocation: Invocation,
    files: Files,
    reading: Reading,
    object_type: ObjectType = None,
    agent: Agent = None,
    category: Category = "entity",
    to: Annotated[
        Path | None, Option("--output", "-o", help="Write the pack here, not to the screen.")
    ] = None,
    yes: Yes = False,
) -> None:
    """Write a starting pack, with a schema, fields and a source mapping, from sample payloads. Offline.

    The type is the last name in --items that is no wrapper such as `data`, else the file's name. The agent
    and the source are the file's name without dates; a digest stands for letters that are not Latin. An agent
    has one pack, so two that are inferred from one file need an --agent each.

    The identity is an entry's key; else `id` or `_id`; else a field that differs in every sample. The title
    is the least nested text named like `title`, `name` or `summary` that mostly differs, else the identity.
    The schema allows the types seen, null and other keys. Deletion is logical, so the past stays queryable.

    Every date and time becomes a field, up to 100; then scalars of one type and at most 100 characters do, up
    to 16 fields in all. Only the first 16 get an index.
    """
    from memorix_cli.inference import infer_pack
    from memorix_cli.sources.finding import files_of
    from memorix_cli.validation import checked_pack

    samples = samples_of(files_of(files, reading), reading)
    inferred = infer_pack(samples, choices_for(files, reading, object_type, agent, category))
    checked_pack(inferred.pack, "The inferred pack")
    if to is None:
        output.document(inferred.pack)
    else:
        if to.exists():
            output.confirm(f"Overwrite {to}?", yes=yes)
        to.write_bytes(output.as_json(inferred.pack))
    for note in inferred.notes:
        output.note(note)


def choices_for(
    paths: list[Path], reading: Reading, object_type: str | None, agent: str | None, category: str
) -> "Choices":
    from memorix_cli.inference import Choices
    from memorix_cli.naming import agent_for, mapping_suffix, namesake, subject_of, type_for

    file = namesake(paths)
    agent = agent or agent_for(file)
    mapping_id = f"{agent}-{object_type or mapping_suffix(file, reading.items)}"
    type_id, type_name = type_for(object_type or subject_of(file, reading.items))
    identity = tuple(reading.key_paths), reading.identity_hash
    return Choices(
        agent, object_type or type_id, type_name, mapping_id, category, *identity, reading.title_path
    )


def samples_of(files: list[Path], reading: Reading, declared: "Declared | None" = None) -> "Samples":
    from memorix_cli.inference import Samples
    from memorix_cli.sources.source import Source

    keyed = bool(reading.keyed) if reading.items == "$" else reading.keyed
    source = Source(files, replace(reading, keyed=keyed), declared, declared)
    payloads = source.sample()
    warn(source.gaps)
    if _holds_entries(payloads, reading.items, next(iter(reading.key_paths), reading.title_path)):
        output.note("Each key of the object is one record. If the object is one itself, pass --whole.")
        keyed, payloads = True, [Payload(payloads[0].line, each) for each in entries(payloads[0].value)]
    payloads = payloads if files[1:] else payloads[: reading.samples]
    objects = _objects_among(payloads, files[0], keyed=bool(keyed))
    return Samples(objects, bool(keyed), all(each.is_row for each in payloads if not each.fault))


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
    faults = [payload.fault for payload in payloads if payload.fault]
    for payload in payloads:
        if payload.undecided and payload.fault:
            raise payload.fault
    values = (each.value["data"] if each.is_row else each.value for each in payloads if not each.fault)
    held = (each.get(VALUE) if keyed and isinstance(each, dict) else each for each in values)
    objects = [each for each in held if isinstance(each, dict)]
    if not objects:
        raise next(iter(faults), CommandError(f"{file} has no payload that is an object."))
    if skipped := len(payloads) - len(objects):
        cause = f"not a JSON object, or unreadable. {faults[0]}" if faults else "not a JSON object."
        output.note(f"Skipped {output.counted(skipped, 'payload')}: {cause}", "yellow")
    return objects
