"""`memorix work`."""

from typing import Annotated, Any

from typer import Argument, Option

from memorix_cli import output
from memorix_cli.errors import CommandError
from memorix_cli.invocation import Invocation, command


@command
def work(
    invocation: Invocation,
    queue: Annotated[
        str | None, Argument(metavar="[QUEUE]", help="Only this one: TYPE/CONTENT or TYPE/CONTENT/VARIANT.")
    ] = None,
    retry: Annotated[bool, Option("--retry", help="Free the queue's parked subjects.")] = False,
    record_id: Annotated[
        list[str] | None, Option("--id", help="With --retry, only this subject. May be repeated.")
    ] = None,
) -> None:
    """See the queues of skills and functions, and retry what is parked."""
    if retry and queue is None:
        raise CommandError("--retry needs a QUEUE.", "`memorix work` lists them.")
    if record_id and not retry:
        raise CommandError("--id goes with --retry.")
    queues = invocation.client.queues()
    if queue is not None:
        exact = [each for each in queues if _name(each) == queue]
        queues = exact or [each for each in queues if _name(each).startswith(f"{queue}/")]
        if not queues:
            raise CommandError(f"There is no queue {queue!r}.", "`memorix work` lists them.")
    if not retry:
        invocation.show(queues, _show)
        return
    if len(queues) > 1:
        raise CommandError(f"Say which to retry: {', '.join(map(_name, queues))}.")
    reply = invocation.client.retry_parked(
        object_type=queues[0]["objectType"],
        content_type=queues[0]["contentType"],
        variant=queues[0]["variant"],
        record_ids=record_id,
    )
    invocation.show(
        reply, lambda done: output.line(f"Freed {output.counted(done['retried'], 'parked subject')}.")
    )


def _name(queue: dict[str, Any]) -> str:
    return "/".join(filter(None, (queue["objectType"], queue["contentType"], queue["variant"])))


def _show(queues: list[dict[str, Any]]) -> None:
    if not queues:
        output.line("No skill has claimed work, and no function has been asked.")
        return
    counts = ("pending", "leased", "parked")
    output.table(
        ("queue", "from", *counts),
        (
            [
                _name(each),
                ", ".join(each["source"]) or f"function {each['functionId']}",
                *map(each.get, counts),
            ]
            for each in queues
        ),
        figures=len(counts),
    )
    for each in queues:
        if each["counting"]:
            output.note(
                f"{_name(each)} is still being counted: ask again for its pending subjects.", "yellow"
            )
        if each["errors"]:
            output.line("")
            output.line(_name(each), "cyan")
        for failed in each["errors"]:
            state = "parked" if failed["parked"] else f"attempt {failed['attempts']}"
            output.line(f"  {failed['recordId']} ({state}): {output.shortened(failed['error'], 300)}")
