"""`memorix pack validate` and `memorix record validate`: the service's own checks, run offline."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from memorix_cli import output
from memorix_cli.errors import CommandError
from memorix_cli.files import LINES_SUFFIXES, files_in, open_text, read_json
from memorix_cli.invocation import Invocation, command
from memorix_cli.packs import PackFiles
from memorix_cli.payloads import Payloads
from memorix_data.errors import Code, Issue, MemorixError

if TYPE_CHECKING:
    from memorix_data.format.envelope import Validation
    from memorix_data.metadata.catalog import Catalog

Verdict = dict[str, Any]
_ROUTE_KEYS = ("objectType", "contentType")


@command
def validate_packs(
    invocation: Invocation,
    files: PackFiles,
    together: Annotated[bool, Option("--together", help="Also merge them, in order, as one org's.")] = False,
) -> None:
    """Check packs as ensure would. Offline."""
    _report(invocation, _pack_verdicts(files_in(files), together=together), "pack")


@command
def validate_records(
    invocation: Invocation,
    files: Annotated[list[Path], Argument(help="JSON or JSON Lines files, or folders.", show_default=False)],
    pack: Annotated[
        list[Path] | None, Option(help="Also check descriptors, enums and schemas against this pack.")
    ] = None,
) -> None:
    """Check stored records against memorix-record/2. Offline."""
    catalog = _catalog_of(files_in(pack)) if pack else None
    paths = files_in(files, (".json", *LINES_SUFFIXES))
    _report(invocation, (verdict for path in paths for verdict in _record_verdicts(path, catalog)), "record")


def checked_pack(pack: Any, name: str, others: Sequence[Any] = ()) -> Any:
    if issues := _judge_pack(pack, others).issues:
        raise CommandError(
            f"{name} is invalid: {output.issue_text(issues[0].to_json())}", code="PACK_INVALID"
        )
    return pack


def _judge_pack(pack: Any, others: Sequence[Any]) -> "Validation":
    from memorix_data.format.envelope import Validation
    from memorix_data.metadata.validation import validate_pack

    try:
        validation = validate_pack(pack, others)
        if validation.ok:
            _merged([*(other for other in others if other["agentId"] != pack["agentId"]), pack])
    except MemorixError as error:
        return Validation(_issues_of(error))
    return validation


def _pack_verdicts(paths: list[Path], *, together: bool) -> Iterator[Verdict]:
    accepted: dict[str, Any] = {}
    for path in paths:
        try:
            document = read_json(path)
        except CommandError as error:
            yield _unreadable(str(path), error)
            continue
        listed = isinstance(document, list) and bool(document)
        for index, pack in enumerate(document if listed else [document]):
            validation = _judge_pack(pack, list(accepted.values()))
            if together and validation.ok:
                accepted[pack["agentId"]] = pack
            yield _verdict(f"{path}[{index}]" if listed else str(path), validation)


def _catalog_of(paths: list[Path]) -> "Catalog":
    packs: dict[str, Any] = {}
    for path in paths:
        pack = checked_pack(read_json(path), str(path), list(packs.values()))
        packs[pack["agentId"]] = pack
    return _merged(list(packs.values()))


def _merged(packs: list[Any]) -> "Catalog":
    """As if each had just been ensured, so that all their keys act."""
    from memorix_data.metadata.editions import EDITION
    from memorix_data.metadata.merge import build_catalog

    return build_catalog(packs, editions={each["agentId"]: EDITION for each in packs})


def _record_verdicts(path: Path, catalog: "Catalog | None") -> Iterator[Verdict]:
    try:
        with open_text(path) as text:
            for record in Payloads(text, path, "$"):
                place = f"{path}:{record.line}"
                if record.fault:
                    yield _unreadable(place, record.fault)
                else:
                    yield _verdict(place, _judge_record(record.value, catalog))
    except CommandError as error:
        yield _unreadable(str(path), error)


def _judge_record(record: Any, catalog: "Catalog | None") -> "Validation":
    from memorix_data.format.envelope import Validation, validate_storable_record
    from memorix_data.metadata.visible import Visible
    from memorix_data.rules.checks import check_content
    from memorix_data.rules.mutations import address_of

    routed = isinstance(record, dict) and all(type(record.get(key)) is str for key in _ROUTE_KEYS)
    if catalog is None or not routed:
        return validate_storable_record(record)
    try:
        content_type = Visible(catalog).route(record["objectType"], record["contentType"])
        validation = validate_storable_record(record, content_type.profile)
        if validation.ok and record["dataCategory"] != content_type.category:
            message = f"{content_type.object_type} is in the category {content_type.category!r}"
            raise MemorixError.at(Code.ROUTE_CATEGORY_MISMATCH, "/dataCategory", message)
        if validation.ok:
            variant = address_of(record, content_type, record["recordId"]).variant
            return Validation([], [*validation.warnings, *check_content(content_type, variant, record)])
    except MemorixError as error:
        return Validation(_issues_of(error))
    return validation


def _issues_of(error: MemorixError) -> list[Issue]:
    return list(error.issues) or [Issue("", error.code.name, error.message)]


def _verdict(place: str, validation: "Validation") -> Verdict:
    issues, warnings = (
        [each.to_json() for each in found] for found in (validation.issues, validation.warnings)
    )
    return {"file": place, "ok": validation.ok, "issues": issues, "warnings": warnings}


def _unreadable(place: str, error: CommandError) -> Verdict:
    return {"file": place, "ok": False, "issues": [{"path": "", **error.body}], "warnings": []}


def _report(invocation: Invocation, verdicts: Iterable[Verdict], noun: str) -> None:
    checked, remarked = 0, []
    for verdict in verdicts:
        checked += 1
        if verdict["issues"] or verdict["warnings"]:
            remarked.append(verdict)
    invalid = sum(not verdict["ok"] for verdict in remarked)
    if invocation.json:
        output.document({"ok": not invalid, "checked": checked, "invalid": invalid, "results": remarked})
    else:
        for verdict in remarked:
            for issue in verdict["issues"]:
                output.line(f"{verdict['file']}: error: {output.issue_text(issue)}", "red")
            for warning in verdict["warnings"]:
                output.line(f"{verdict['file']}: warning: {output.issue_text(warning)}", "yellow")
        output.line(f"{output.counted(checked, noun)} checked, {invalid:,} invalid")
    if invalid:
        raise typer.Exit(1)
