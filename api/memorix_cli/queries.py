"""`memorix query` and `memorix paths`."""

import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from memorix_cli import output
from memorix_cli.answers import show_answer
from memorix_cli.clauses import Clauses, Part, sibling
from memorix_cli.conditions import Declared
from memorix_cli.errors import CommandError
from memorix_cli.files import object_argument
from memorix_cli.grouping import Grouping
from memorix_cli.invocation import Invocation, Yes, command
from memorix_cli.warnings import Warnings, warn, warnings_of
from memorix_cli.wording import Wording

if TYPE_CHECKING:
    from memorix_client import HeldPaths, QueryPage

_DEFAULT_LIMIT = 20
_LARGEST_PAGE = 1000
_LONGEST_EXAMPLES = 50
Texts = list[str] | None


def _repeated(*names: str, of: str, help: str) -> Any:
    return Option(*names, metavar=of, help=help)


@command
def query(
    invocation: Invocation,
    find: Annotated[
        str, Argument(metavar="WHAT", help="A type or an abstract; or a whole query as JSON, @file or -.")
    ],
    where: Annotated[Texts, _repeated("--where", "-w", of="CONDITION", help="It has to hold.")] = None,
    not_: Annotated[Texts, _repeated("--not", of="CONDITION", help="It must not hold.")] = None,
    any_: Annotated[
        Texts,
        _repeated("--any", of="TEST", help="Some element passes: tags=x, 'lines where qty>1 and sku=x'."),
    ] = None,
    each: Annotated[Texts, _repeated("--every", of="TEST", help="Every element passes.")] = None,
    size: Annotated[Texts, _repeated(of="TEST", help="An array's length: 'tags>=2'.")] = None,
    has: Annotated[
        Texts, _repeated(of="RECORD", help="The subject has one: analysis, 'analysis/budget where spent>0'.")
    ] = None,
    lacks: Annotated[Texts, _repeated(of="RECORD", help="It has none.")] = None,
    related: Annotated[
        Texts, _repeated(of="WAY", help="It has a neighbour: USES, 'USES:in>=3', 'USES where title=x'.")
    ] = None,
    unrelated: Annotated[Texts, _repeated(of="WAY", help="It has none.")] = None,
    ignore_case: Annotated[bool, Option("--ignore-case", "-i", help="In = != ^= and ~=.")] = False,
    select: Annotated[Texts, _repeated("--select", "-s", of="PATH", help="A path to show.")] = None,
    with_: Annotated[
        Texts, _repeated("--with", of="RECORD", help="Also show the subject's records of this content type.")
    ] = None,
    follow: Annotated[Texts, _repeated(of="WAY", help="Also show the neighbours.")] = None,
    group_by: Annotated[
        Texts,
        _repeated(
            "--group-by",
            "-g",
            of="PATH",
            help="Count by value; path:hour, day, week, month, quarter or year by time; path:10 in tens.",
        ),
    ] = None,
    time_zone: Annotated[
        str | None, Option(metavar="ZONE", help="Of those times, like Europe/Paris.", show_default="UTC")
    ] = None,
    unwind: Annotated[
        Texts, _repeated(of="PATH", help="Group this array's elements, as path[] does.")
    ] = None,
    sum_: Annotated[Texts, _repeated("--sum", of="PATH", help="Add up, in each group or over all.")] = None,
    avg: Annotated[Texts, _repeated(of="PATH", help="The mean.")] = None,
    min_: Annotated[Texts, _repeated("--min", of="PATH", help="The least value.")] = None,
    max_: Annotated[Texts, _repeated("--max", of="PATH", help="The greatest value.")] = None,
    distinct: Annotated[Texts, _repeated(of="PATH", help="The number of different values.")] = None,
    sort: Annotated[
        Texts, _repeated(of="PATH", help="path or path:desc. Groups also sort by count, sum and the like.")
    ] = None,
    count: Annotated[bool, Option("--count", help="Also count all the matches.")] = False,
    at: Annotated[str | None, Option(help="Ask about this valid time (RFC 3339).")] = None,
    limit: Annotated[int | None, Option(help="How many to show.", show_default=str(_DEFAULT_LIMIT))] = None,
    every: Annotated[bool, Option("--all", help="Follow the pages to the end.")] = False,
    table: Annotated[
        Literal["csv", "jsonl", "xlsx", "parquet"] | None,
        Option("--format", help="Write every page of one snapshot as a table.", show_default="by -o's name"),
    ] = None,
    to: Annotated[Path | None, Option("--output", "-o", help="Write the table to this file.")] = None,
    yes: Yes = False,
) -> None:
    """Find, count and add up records.

    A CONDITION is path=value, or != > >= < <= ^= (prefix) ~= (contains); path? (it exists); or JSON. In a
    path, [] stands for an array's elements, as `memorix paths` lists them. A WAY is a relationship, with :in
    or :both; a field that refers to records; or type.field:in. Most options may be repeated.

    A value is read as its declared type, so zip=10115 is text on a string; with none, as JSON if it can be.
    null is null, and a value in double quotes is text. After `where`, join conditions with `and`. Buckets of
    time or numbers come in order, up to 1,000, and an empty one is left out.

    \b
    memorix query vulnerabilities -g dateAdded:month
    memorix query vulnerabilities -g 'cwes[]' --limit 10
    memorix query projects -w status=active -g team --sum budgetUsd --sort sum:desc
    """
    whole = find.lstrip()[:1] in ("{", "@") or find == "-"
    request: Part = object_argument(find, "The query") if whole else {"find": find}
    declared = Declared.of(invocation.client, request.get("find"))
    draft, read = _Draft(request, Wording(declared.find)), Clauses(declared, ignore_case)
    conditions = draft.filter(
        ("--where", where, read.condition),
        ("--not", not_, lambda text: {"$not": read.condition(text)}),
        ("--any", any_, partial(read.elements, "$any")),
        ("--every", each, partial(read.elements, "$all")),
        ("--size", size, read.size),
        ("--has", has, read.has),
        ("--lacks", lacks, lambda text: {"$not": read.has(text)}),
        ("--related", related, read.related),
        ("--unrelated", unrelated, lambda text: {"$not": read.related(text)}),
    )
    draft.put("select", "--select", select, str)
    draft.put("with", "--with", with_, sibling)
    draft.put("expand", "--follow", follow, read.expansion)
    grouping = Grouping(declared, time_zone)
    measures = {"sum": sum_, "avg": avg, "min": min_, "max": max_, "distinct": distinct}
    buckets = draft.group(grouping, group_by, measures, unwind)
    draft.put("sort", "--sort", sort, partial(grouping.order, request=request))
    if buckets and not request.get("sort"):
        request["sort"] = [{"path": each["path"]} for each in buckets]
    request |= {key: value for key, value in {"count": count, "atValidTime": at}.items() if value}
    usual = _LARGEST_PAGE if every or buckets or table or to else _DEFAULT_LIMIT
    request["limit"] = request.get("limit", usual) if limit is None else limit
    draft.wording.flags.update({"/limit": "--limit"} | ({"/atValidTime": "--at"} if at else {}))
    if table or to:
        _export(invocation, draft, table, to, limited=limit is not None, yes=yes)
        return
    answer = _answer(invocation, draft, every=every)
    invocation.show(answer, lambda _: show_answer(answer, request, _columns(request, conditions)))
    warn(map(draft.wording.issue, warnings_of(answer)))


@dataclass(frozen=True)
class _Draft:
    """A query as the options add to it, with the option that gave each part."""

    request: Part
    wording: Wording

    def _name(self, at: str, flag: str, text: str) -> None:
        if not text.lstrip().startswith("{"):
            self.wording.flags[at] = f"{flag} {shlex.quote(text)}"

    def put(self, key: str, flag: str, texts: Texts, read: Callable[[str], Any]) -> None:
        if texts:
            self.request[key] = list(map(read, texts))
            for index, text in enumerate(texts):
                self._name(f"/{key}/{index}", flag, text)
            self._name(f"/{key}", flag, texts[0])

    def filter(self, *options: tuple[str, Texts, Callable[[str], Part]]) -> list[Part]:
        """Returns the conditions, all of which have to hold."""
        conditions = [self.request["where"]] if self.request.get("where") is not None else []
        given = [(flag, text, read) for flag, texts, read in options for text in texts or ()]
        several = len(conditions) + len(given) > 1
        for flag, text, read in given:
            self._name(f"/where/$and/{len(conditions)}" if several else "/where", flag, text)
            conditions.append(read(text))
        if conditions:
            self.request["where"] = {"$and": conditions} if several else conditions[0]
        return conditions

    def group(self, grouping: Grouping, keys: Texts, measures: dict[str, Texts], arrays: Texts) -> list[Part]:
        """Returns those of `keys` that are buckets."""
        from memorix_data.errors import pointer

        for text in arrays or ():
            grouping.path(text.removesuffix("[]") + "[]")
        self.put("groupBy", "--group-by", keys, grouping.key)
        buckets = [key for key in self.request["groupBy"] if isinstance(key, dict)] if keys else []
        if grouping.time_zone and not any("by" in each for each in buckets):
            raise CommandError("--time-zone needs a group by time.", "Add one like --group-by createdAt:day.")
        for index in range(len(keys or ())):
            self.wording.flags[f"/groupBy/{index}/timeZone"] = "--time-zone"
        asked = {}
        for op, texts in measures.items():
            for text in texts or ():
                asked[name := f"{op}({text})"] = {"op": op, "path": grouping.path(text)}
                self._name(pointer("measures", name), f"--{op}", text)
        if asked:
            self.request["measures"] = asked
        self.put("unwind", "--unwind", grouping.unwound, str)
        for doubt in grouping.doubts(asked, self.request.get("where")):
            output.note(f"Warning: {doubt}", "yellow")
        return buckets


def _answer(invocation: Invocation, draft: _Draft, *, every: bool) -> "QueryPage":
    """The first page, or all of them as one."""
    from memorix_client import ServiceError

    pages = invocation.client.query_pages(draft.request)
    try:
        answer = next(pages)
    except ServiceError as error:
        invocation.fail(error.body if invocation.json else draft.wording.refusal(error.body))
    for page in pages if every else ():
        answer.get("records", []).extend(page.get("records", ()))
        answer.get("groups", []).extend(page.get("groups", ()))
        answer.get("related", []).extend(page.get("related", ()))
        told = answer.setdefault("warnings", [])
        told += [each for each in warnings_of(page) if each not in told]
        answer["nextCursor"] = page["nextCursor"]
    return answer


def _export(
    invocation: Invocation, draft: _Draft, named: str | None, to: Path | None, *, limited: bool, yes: bool
) -> None:
    from memorix_cli.exporting import checked_format, write_table
    from memorix_client import ServiceError
    from memorix_client.tables import is_ranked

    request, client, warnings = draft.request, invocation.client, Warnings()
    if request.get("with") or request.get("expand"):
        raise CommandError("A table has no place for --with or --follow.", "Use --json --all for those.")

    def pages() -> Iterator["QueryPage"]:
        try:
            for page in (client.query_pages if is_ranked(request) else client.snapshot)(request):
                warnings.add(map(draft.wording.issue, warnings_of(page)))
                yield page
        except ServiceError as error:
            invocation.fail(error.body if invocation.json else draft.wording.refusal(error.body))

    count = write_table(pages(), request, checked_format(named, to, yes=yes), to)
    if to:
        said = f"Wrote {output.counted(count, 'row')} to {to}."
        invocation.show({"file": str(to), "rows": count}, lambda _: output.line(said))
    if limited and count > request["limit"]:
        output.note("A table has every page, so --limit only set their size.", "yellow")
    warnings.show()


def _columns(request: Part, conditions: list[Part]) -> list[str]:
    """The selected paths, or else those that were filtered or sorted on."""
    filtered = [
        path for each in conditions for path in each.get("$not", each) if not path.startswith(("$", "@"))
    ]
    ordered = [each["path"] for each in request.get("sort") or () if each.get("path")]
    return request.get("select") or filtered + ordered


@command
def paths(
    invocation: Invocation,
    route: Annotated[str, Argument(metavar="TYPE", help="An object type, or objectType/contentType.")],
    every: Annotated[bool, Option("--all", help="Also list the service's own, such as _system.")] = False,
) -> None:
    """List the paths that a type's records really hold, from a sample."""
    object_type, _, content_type = route.partition("/")
    held = invocation.client.paths(object_type, content_type or None)
    invocation.show(held, partial(_show_paths, every=every))


def _show_paths(held: "HeldPaths", *, every: bool) -> None:
    rows = (
        (
            each["path"],
            " or ".join(each["types"]),
            f"{each['share'] * 100:.3g}%",
            "yes" if each["declared"] else "",
            output.shortened(", ".join(map(output.printable, each["examples"])), _LONGEST_EXAMPLES),
        )
        for each in held["items"]
        if every or each["declared"] or not each["path"].startswith("_")
    )
    output.table(("path", "type", "share", "declared", "examples"), rows)
    cut = ", which hold more paths than are listed" if held["truncated"] else ""
    output.line(f"From {output.counted(held['sampled'], 'sampled record')}{cut}")
