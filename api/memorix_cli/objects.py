"""`memorix object create|get|update|delete|find`."""

import json
from typing import Annotated, Any

from typer import Argument, Option

from memorix_cli import output
from memorix_cli.conditions import Declared, no_operator, read_operand, split_condition
from memorix_cli.errors import CommandError
from memorix_cli.files import object_argument
from memorix_cli.invocation import Invocation, Yes, command
from memorix_cli.warnings import warn, warnings_of
from memorix_cli.wording import Wording

Memory = Annotated[str, Argument(metavar="MEMORY", help="org::agent")]
ObjectType = Annotated[str, Argument(metavar="TYPE", help="An object type.")]
Ref = Annotated[str, Argument(metavar="ID", help="The object's id.")]
Fields = Annotated[str, Argument(metavar="FIELDS", help="A JSON object, @file or -.")]
_MOST_COLUMNS = 6


@command
def create(
    invocation: Invocation,
    memory: Memory,
    object_type: ObjectType,
    fields: Fields,
    object_key: Annotated[str | None, Option(help="Its natural key.", show_default="generated")] = None,
    name: Annotated[str | None, Option(help="Its title.")] = None,
) -> None:
    """Create an object."""
    values = object_argument(fields, "FIELDS")
    created = invocation.client.create_object(memory, object_type, values, key=object_key, name=name)
    invocation.show(created, _show_object)


@command
def get(invocation: Invocation, ref: Ref) -> None:
    """Show an object."""
    if (found := invocation.client.get_object(ref)) is None:
        raise _not_found(ref)
    invocation.show(found, _show_object)


@command
def update(
    invocation: Invocation,
    ref: Ref,
    fields: Fields,
    reason: Annotated[str | None, Option(help="Kept in the history.")] = None,
) -> None:
    """Merge fields into an object, one level deep."""
    updated = invocation.client.update_object(ref, object_argument(fields, "FIELDS"), reason=reason)
    invocation.show(updated, _show_object)


@command
def delete(
    invocation: Invocation,
    ref: Ref,
    hard: Annotated[bool, Option("--hard", help="Erase it and its history.")] = False,
    yes: Yes = False,
) -> None:
    """Delete an object. Its body is kept, unless --hard."""
    if hard:
        output.confirm(f"Erase {ref} and its history?", yes=yes)
    if not invocation.client.delete_object(ref, hard=hard):
        raise _not_found(ref)
    invocation.show({"id": ref, "deleted": True}, lambda _: output.line(f"Deleted {ref}."))


@command
def find(
    invocation: Invocation,
    memory: Memory,
    object_type: ObjectType,
    match: Annotated[str | None, Option(help='Fields that must be equal: {"stage": "seed"}.')] = None,
    where: Annotated[
        str | None, Option(help='staff>10, or a predicate: {"path": ["staff"], "gt": 10}.')
    ] = None,
    sort: Annotated[str | None, Option(help='One field: {"staff": "desc"}.')] = None,
    limit: Annotated[int | None, Option(help="How many to show.", show_default="20")] = None,
    offset: Annotated[int | None, Option(help="How many to skip.")] = None,
) -> None:
    """Find objects."""
    found = invocation.client.find_objects(
        memory,
        object_type,
        match=object_argument(match, "--match") if match else None,
        where=_where(where, Declared.of(invocation.client, object_type)) if where else None,
        sort=object_argument(sort, "--sort") if sort else None,
        limit=limit,
        offset=offset,
    )
    invocation.show(found, _show_objects)
    flags = {f"/findObjects/{name}": f"--{name}" for name in ("match", "where", "sort")}
    warn(map(Wording(object_type, flags).issue, warnings_of(found)))


def _where(text: str, declared: Declared) -> Any:
    from memorix_data.format.paths import parse_path

    if text.lstrip()[:1] in ("{", "@") or text == "-":
        return _as_declared(object_argument(text, "--where"), declared)
    if not (parts := split_condition(text)):
        raise no_operator(text)
    path, operator, value = parts
    if operator == "prefix":
        raise CommandError("Objects cannot be found by a prefix.", "Use ~=, or `memorix query`.")
    operand = read_operand(value, operator, declared.type_at([path]))
    return {"path": parse_path(path.removeprefix("data.")), operator: operand}


def _as_declared(node: Any, declared: Declared) -> Any:
    """The object store refuses no operand, so a number for a field of text would silently match nothing."""
    from memorix_data.format.paths import path_text

    if isinstance(node, list):
        return [_as_declared(each, declared) for each in node]
    if not isinstance(node, dict) or "as" in node:
        return node
    if not isinstance(path := node.get("path"), list):
        return {word: _as_declared(inner, declared) for word, inner in node.items()}
    if declared.type_of(path_text(("data", *map(str, path)))) != "string":
        return node
    texts = {word: each if word in ("path", "exists") else _as_text(each) for word, each in node.items()}
    return node if texts == node else texts | {"as": "text"}


def _as_text(operand: Any) -> Any:
    if isinstance(operand, list):
        return list(map(_as_text, operand))
    return json.dumps(operand) if isinstance(operand, int | float) else operand


def _not_found(ref: str) -> CommandError:
    return CommandError(f"There is no object {ref!r}.", code="RECORD_NOT_FOUND")


def _show_object(found: dict[str, Any]) -> None:
    output.table(("field", "value"), found.items(), whole=2)


def _show_objects(found: dict[str, Any]) -> None:
    objects = found["objects"]
    if objects:
        names = dict.fromkeys(name for each in objects for name in each if name not in ("id", "type"))
        columns = ["id", *names][:_MOST_COLUMNS]
        output.table(columns, ([each.get(name, "") for name in columns] for each in objects))
    output.line(f"{len(objects):,} of {output.counted(found['total'], 'object')}")
