"""The steps of an undo, which walk the journal of the run that is taken back."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby

from memorix_data.errors import Code, MemorixError
from memorix_data.format.address import Address
from memorix_data.format.shapes import parse
from memorix_data.metadata.visible import Visible
from memorix_data.rules.commands import ROW, Command
from memorix_data.rules.deleting import is_reversible
from memorix_data.rules.effects import Link
from memorix_data.rules.journal import LINK, SWEEP
from memorix_data.rules.mutations import writable_route
from memorix_data.rules.requests import LinkItem, RunRequest
from memorix_data.rules.runs import Refused
from memorix_data.rules.sweep_times import RevertSweep
from memorix_data.rules.undoing import Revert, RevertCreation, RevertLink, Undo, was_created
from memorix_data.rules.updating import RunAuthor
from memorix_data.services.catalogs import Catalogs
from memorix_data.services.runs.carrier import RUN_STEP, Assignment, Step, Steps
from memorix_data.storage import runs
from memorix_data.storage.driver import Client
from memorix_data.storage.layout import Tenant
from memorix_data.storage.runs import Entry
from memorix_data.storage.writing import fences

# What the run created goes first, which frees its unique values. Links come last, since they need their ends.
_PHASES = [(ROW, runs.CREATED), (ROW, runs.ALTERED), (LINK, runs.REVISED), (SWEEP, runs.TIMED)]


@dataclass(frozen=True, slots=True)
class Undoing:
    client: Client
    catalogs: Catalogs

    async def steps(self, assignment: Assignment) -> Steps:
        tenant, undo = Tenant(self.client, assignment.scope.org), _undo(assignment)
        await fences.pin(tenant, None)  # a flush that found the run still open has now ended
        first, after = assignment.position or (0, [])
        for phase, (kind, wanted) in list(enumerate(_PHASES))[first:]:
            resumed: Sequence[str] = after if phase == first else ()
            async for entries in runs.journal(tenant, undo.run_id, kind, wanted, resumed):
                for start in range(0, len(entries), RUN_STEP):
                    some = entries[start : start + RUN_STEP]
                    if kind == LINK:
                        async for step in _link_steps(tenant, phase, some):
                            yield step
                    else:
                        plan = partial(_rows, undo, some) if kind == ROW else partial(_sweeps, some)
                        yield Step(plan, [phase, some[-1].name])
            yield None

    async def erasing(self, assignment: Assignment) -> Steps:
        """Only the steps that may delete for good."""
        undo, catalog = _undo(assignment), await self.catalogs.current(assignment.scope.org)
        routes = {
            (each.object_type, each.id)
            for each in catalog.content_types()
            if each.profile and not is_reversible(each)
        }
        tenant = Tenant(self.client, assignment.scope.org)
        async for entries in runs.journal(tenant, undo.run_id, ROW, runs.CREATED):
            if some := [each for each in entries if each.name[:2] in routes]:
                yield Step(partial(_rows, undo, some), None)


def _undo(assignment: Assignment) -> Undo:
    request = parse(RunRequest, assignment.request["options"])
    author = RunAuthor(assignment.scope.caller, request, "content", None)
    return Undo(assignment.request["undoes"], author, {"stepId": request.step_id})


def _rows(undo: Undo, entries: Sequence[Entry], visible: Visible) -> Iterator[Command]:
    for entry in entries:
        address = Address(*entry.name)
        try:
            route = writable_route(visible, address.object_type, address.content_type)
        except MemorixError as error:
            yield Refused(error.with_traceback(None), address)
        else:
            yield (RevertCreation if was_created(entry.facts) else Revert)(route, address, undo, entry.facts)


def _sweeps(entries: Sequence[Entry], visible: Visible) -> Iterator[Command]:
    for entry in entries:
        object_type, content_type, *mapping_id = entry.name
        if visible.sees_row(Address(object_type, content_type, "", "")):
            route, facts = visible.route(object_type, content_type), entry.facts
            yield RevertSweep(route, "\0".join(mapping_id), facts["timeFound"], facts["timeLeft"])


async def _link_steps(tenant: Tenant, phase: int, entries: list[Entry]) -> Steps:
    """A link's versions never change, so they are read ahead of the commit."""
    waiting = [list(same) for _, same in groupby(entries, lambda entry: entry.name[0])]
    while waiting:
        some = waiting.pop(0)
        wanted = [(each.name[1], n) for each in some for n in (each.facts["first"] - 1, each.facts["last"])]
        versions = await runs.link_versions(tenant, some[0].name[0], wanted)
        if versions is None:
            waiting[:0] = some[: len(some) // 2], some[len(some) // 2 :]
        else:
            yield Step(partial(_links, some, versions), [phase, some[-1].name])


def _links(
    entries: list[Entry], versions: dict[tuple[str, int], Link], visible: Visible
) -> Iterator[Command]:
    for entry in entries:
        key, facts = entry.name[1], entry.facts
        found, left = versions.get((key, facts["first"] - 1)), versions.get((key, facts["last"]))
        try:
            if found is None and facts["first"] > 1:
                raise MemorixError(Code.RECORD_NOT_FOUND, "The link's past was erased or pruned.")
            if left:  # else the run made it, and it has gone with one of its ends
                relationship = visible.relationship(left.definition_id)
                yield RevertLink(visible, relationship, _item(found, left), facts["validFrom"], left, facts)
        except MemorixError as error:
            error.about = {"relationshipId": key}
            yield Refused(error.with_traceback(None), name=(LINK, *entry.name))


def _item(found: Link | None, left: Link) -> LinkItem:
    item = {
        "op": "link" if found and found.linked else "unlink",
        "relationshipDefinitionId": left.definition_id,
        "from": left.source.to_json(),
        "to": left.target.to_json(),
        "data": found and found.data,
    }
    return LinkItem.model_validate(item)
