"""A dry run of any kind of run: each of its steps, in a transaction that is rolled back."""

from contextlib import aclosing

import orjson

from memorix_data.errors import MemorixError
from memorix_data.format.limits import Limit
from memorix_data.format.values import JsonObject
from memorix_data.metadata.visible import Visible
from memorix_data.planning.differences import changed_paths
from memorix_data.rules.commands import Command, Outcome, RowCommand
from memorix_data.rules.runs import MOST_FAILURES, STATUSES, Refused, failure_of
from memorix_data.rules.uniqueness import Foreseen
from memorix_data.rules.visibility import shown
from memorix_data.scope import Scope
from memorix_data.services.group_commit import Mode
from memorix_data.services.runs.carrier import Step, Steps
from memorix_data.services.runs.replies import Preview
from memorix_data.services.writer import Writer

_MOST_EXAMPLES = 10


async def preview(writer: Writer, scope: Scope, steps: Steps) -> Preview:
    """Of what the steps before it would have done, a step sees only the unique values."""
    found: Preview = {
        "dryRun": True,
        "matched": 0,
        "counts": dict.fromkeys(STATUSES, 0),
        "irreversible": 0,
        "failures": [],
        "examples": [],
        "warnings": [],
    }
    foreseen = Foreseen()
    async with aclosing(steps):
        async for step in steps:
            if step:
                await _try(writer, scope, step, foreseen, found)
    return found


async def _try(writer: Writer, scope: Scope, step: Step, foreseen: Foreseen, found: Preview) -> None:
    commands: list[Command] = []

    def plan(visible: Visible) -> list[Command]:
        commands[:] = [
            Refused(each) if isinstance(each, MemorixError) else each for each in step.plan(visible)
        ]
        return commands

    results = await writer.submit(scope, plan, Mode.DRY, admitted=True, carried=True, foreseen=foreseen)
    for command, result in zip(commands, results, strict=True):
        if not command.is_counted:
            continue
        found["matched"] += 1
        if isinstance(result, MemorixError):
            found["counts"]["failed"] += 1
            if len(found["failures"]) < MOST_FAILURES:
                found["failures"].append(failure_of(command, result))
        else:
            found["counts"][result.status] += 1
            found["irreversible"] += result.irreversible
            if isinstance(command, RowCommand) and result.status != "unchanged":
                _add_example(found["examples"], command, result, scope.caller)


def _add_example(examples: list[JsonObject], command: RowCommand, outcome: Outcome, caller: str) -> None:
    if len(examples) < _MOST_EXAMPLES and (outcome.before or outcome.row):
        before, after = (row and shown(row, caller) for row in (outcome.before, outcome.row))
        paths = changed_paths(before, after) if before and after else []
        examples.append({**command.address.to_json(), "paths": paths, "before": before, "after": after})
        if len(orjson.dumps(examples)) > Limit.PAGE.most:
            examples.pop()
