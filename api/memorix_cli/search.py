"""`memorix search`."""

from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from memorix_cli import output
from memorix_cli.clauses import Clauses
from memorix_cli.conditions import Declared
from memorix_cli.invocation import Invocation, command
from memorix_cli.warnings import warn, warnings_of

if TYPE_CHECKING:
    from memorix_client import QueryPage


@command
def search(
    invocation: Invocation,
    text: Annotated[list[str], Argument(metavar="TEXT", help="Words, an id, or '\"a phrase\"'.")],
    find: Annotated[
        str | None, Option("--in", metavar="WHAT", help="A type or an abstract.", show_default="every type")
    ] = None,
    where: Annotated[
        list[str] | None, Option("--where", "-w", metavar="CONDITION", help="As in `memorix query`.")
    ] = None,
    mode: Annotated[
        Literal["hybrid", "keyword", "vector"], Option(help="By words, by meaning, or by both.")
    ] = "hybrid",
    wait: Annotated[float | None, Option(help="Seconds to wait for vectors that lag.")] = None,
    at: Annotated[str | None, Option(help="Ask about this valid time (RFC 3339).")] = None,
    limit: Annotated[int, Option(help="How many to show.")] = 10,
) -> None:
    """Find the records that match a text best. --where may be repeated."""
    read = Clauses(Declared.of(invocation.client, find))
    conditions = [read.condition(each) for each in where or ()]
    joined = {"$and": conditions} if len(conditions) > 1 else next(iter(conditions), None)
    result = invocation.client.search(
        " ".join(text), find, where=joined, mode=mode, wait=wait, at_valid_time=at, limit=limit
    )
    invocation.show(result, _show)
    warn(warnings_of(result))
    if pending := result["indexing"]["pending"]:
        output.note(f"Still to be embedded: {output.counted(pending, 'record')}. --wait gives them time.")


def _show(page: "QueryPage") -> None:
    for record in page["records"]:
        route, title = f"{record['objectType']}/{record['contentType']}", record["concept"]["title"]
        output.line(f"{record['score']:.2f}  {route}  {record['recordId']}  {title}", "cyan")
        for passage in record["passages"]:
            if passage["text"] != title:
                output.line(f"      {passage['path']}: {' '.join(passage['text'].split())}")
    if not page["records"]:
        output.line("No records match.")
