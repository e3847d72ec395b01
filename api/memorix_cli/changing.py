"""`memorix update` and `memorix undo`. Each shows a dry run and asks, before it starts a run."""

import shlex
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from memorix_cli import output
from memorix_cli.clauses import Clauses
from memorix_cli.conditions import Declared, read_operand
from memorix_cli.errors import CommandError
from memorix_cli.files import object_argument
from memorix_cli.invocation import Invocation, Yes, command
from memorix_cli.runs import counts_text, follow, show_failures
from memorix_cli.warnings import warn, warnings_of
from memorix_cli.wording import Wording

if TYPE_CHECKING:
    from memorix_client.runs import Bulk

_NO_MAXIMUM = 2**53
_EXAMPLES_SHOWN = 5

Texts = list[str] | None
DryRun = Annotated[bool, Option("--dry-run", help="Show what would change, and stop.")]
AllowErase = Annotated[bool, Option("--allow-erase", help="With --yes: allow deletes that cannot be undone.")]
TakeOver = Annotated[bool, Option("--take-over", help="Also change records that have another owner.")]
StepId = Annotated[str | None, Option(help="Act as this owner.")]
Reason = Annotated[str | None, Option(help="Kept in each record's history.")]


@command
def update(
    invocation: Invocation,
    find: Annotated[str, Argument(metavar="TYPE", help="An object type, or objectType/contentType.")],
    where: Annotated[Texts, Option("--where", "-w", metavar="CONDITION", help="As in `query`.")] = None,
    not_: Annotated[Texts, Option("--not", metavar="CONDITION", help="It must not hold.")] = None,
    set_: Annotated[Texts, Option("--set", metavar="PATH=VALUE", help="Set this path.")] = None,
    remove: Annotated[Texts, Option(metavar="PATH", help="Remove this path.")] = None,
    map_: Annotated[
        str | None, Option("--map", metavar="JSON", help="A mapping's map, or @file. It reads the record.")
    ] = None,
    delete: Annotated[bool, Option("--delete", help="Delete them, by their policy.")] = False,
    max_records: Annotated[int | None, Option(min=0, help="Refuse if more match.")] = None,
    reason: Reason = None,
    step_id: StepId = None,
    take_over: TakeOver = False,
    allow_erase: AllowErase = False,
    dry_run: DryRun = False,
    yes: Yes = False,
) -> None:
    """Change or delete every record that matches, as one run that can be undone.

    \b
    memorix update tickets -w status=new -w 'points>=8' --set size=large --remove draft
    """
    from memorix_client import ServiceError

    if sum(map(bool, (set_ or remove, map_, delete))) != 1:
        raise CommandError("Say what to change.", "Pass --set and --remove, or --map, or --delete.")
    declared, wording = Declared.of(invocation.client, find), Wording(find)
    given = [("--where", text) for text in where or ()] + [("--not", text) for text in not_ or ()]
    conditions = []
    for index, (flag, text) in enumerate(given):
        condition = Clauses(declared).condition(text)
        conditions.append({"$not": condition} if flag == "--not" else condition)
        wording.flags[f"/where/$and/{index}"] = f"{flag} {shlex.quote(text)}"
    start = partial(
        invocation.client.update_where,
        find,
        {"$and": conditions} if conditions else None,
        set=dict(_assignment(declared, text) for text in set_ or ()),
        remove=list(map(_from_root, remove or ())),
        map=object_argument(map_, "--map") if map_ else None,
        delete=delete,
        **_options(reason, step_id, take_over=take_over),
    )
    try:
        tried = start(max_records=_NO_MAXIMUM if max_records is None else max_records, dry_run=True)
    except ServiceError as error:
        invocation.fail(error.body if invocation.json else wording.refusal(error.body))
    warn(map(wording.issue, warnings_of(tried)))
    bounded = partial(start, max_records=tried["matched"] if max_records is None else max_records)
    if _shown(invocation, tried, last=dry_run or not _changes(tried)):
        question = f"{'Delete' if delete else 'Change'} {output.counted(_changes(tried), 'record')}?"
        _start(invocation, bounded, tried, question, allow_erase=allow_erase, yes=yes)


@command
def undo(
    invocation: Invocation,
    run_id: Annotated[str, Argument(metavar="RUN", help="As `memorix runs` lists it.")],
    reason: Reason = None,
    step_id: StepId = None,
    take_over: TakeOver = False,
    allow_erase: AllowErase = False,
    dry_run: DryRun = False,
    yes: Yes = False,
) -> None:
    """Put each record and link back as it was before a run. An undo can be undone too."""
    start = partial(invocation.client.undo, run_id, **_options(reason, step_id, take_over=take_over))
    tried = start(dry_run=True)
    warn(warnings_of(tried))
    # With no record to change, an undo still closes the run, and puts back its times and marks.
    if _shown(invocation, tried, last=dry_run):
        question = f"Undo {run_id}, changing {output.counted(_changes(tried), 'record')}?"
        _start(invocation, start, tried, question, allow_erase=allow_erase, yes=yes)


def _options(reason: str | None, step_id: str | None, *, take_over: bool) -> "Bulk":
    return {"reason": reason, "step_id": step_id, "take_over": take_over}


def _from_root(path: str) -> str:
    """As in a condition, a name that starts with no root of the envelope is inside `data`."""
    from memorix_data.format.paths import path_text
    from memorix_data.metadata.fields import field_path

    return path[2:] if path.startswith("$.") else path_text(field_path(path))


def _assignment(declared: Declared, text: str) -> tuple[str, Any]:
    path, equals, value = text.partition("=")
    if not (path and equals):
        raise CommandError(f"--set {text!r} is not a path with a value.", "Write it like status=open.")
    return _from_root(path), read_operand(value, "eq", declared.type_of(path) or "")


def _changes(tried: Mapping[str, Any]) -> int:
    return sum(tried["counts"][status] for status in ("created", "updated", "deleted"))


def _shown(invocation: Invocation, tried: Mapping[str, Any], *, last: bool) -> bool:
    """Show a dry run. False if it is the `last` thing to do, and so the command's result."""
    if not last:
        if not invocation.json:
            _show_preview(tried)
        return True
    invocation.show(tried, _show_preview)
    if tried["counts"]["failed"]:
        raise typer.Exit(1)
    return False


def _start(
    invocation: Invocation,
    start: Callable[..., Mapping[str, Any]],
    tried: Mapping[str, Any],
    question: str,
    *,
    allow_erase: bool,
    yes: bool,
) -> None:
    if for_good := tried["irreversible"]:
        warning = f"{output.counted(for_good, 'record')} would be deleted for good: the policy keeps no body."
        if yes and not allow_erase:
            raise CommandError(warning, "If you mean that, pass --allow-erase.", "IRREVERSIBLE")
        question = f"{warning} {question}"
    output.confirm(question, yes=yes, spared="changed")
    started = start(allow_erase=allow_erase or bool(for_good))
    follow(invocation, started["runId"], tried["matched"])


def _show_preview(tried: Mapping[str, Any]) -> None:
    if rows := [row for example in tried["examples"][:_EXAMPLES_SHOWN] for row in differences(example)]:
        output.table(("record", "path", "before", "after"), rows)
    for_good = f" ({tried['irreversible']:,} for good)" if tried["irreversible"] else ""
    output.line(f"Dry run: {counts_text(tried['counts'])}{for_good}")
    show_failures(tried)


def differences(example: Mapping[str, Any]) -> list[tuple[str, ...]]:
    from memorix_data.format.paths import parse_path, value_at
    from memorix_data.format.values import MISSING

    def cell(record: Mapping[str, Any], path: str) -> str:
        value = value_at(record, parse_path(path))
        return "(absent)" if value is MISSING else output.as_json(value, indent=None).decode().strip()

    name = example["recordId"] + (f" ({example['variant']})" if example["variant"] else "")
    before, after = example["before"], example["after"]
    if not (before and after):
        return [(name, "", *(each["concept"]["title"] if each else "(deleted)" for each in (before, after)))]
    paths = [path for path in example["paths"] if path != "_history"] or example["paths"]
    return [(name, path, cell(before, path), cell(after, path)) for path in paths]
