"""Changing each record that passes a filter."""

from dataclasses import dataclass, replace
from typing import ClassVar

from memorix_data.errors import Code, Issue, MemorixError, pointer
from memorix_data.format.envelope import UNSTORABLE
from memorix_data.format.paths import Path
from memorix_data.format.values import MISSING, Json, JsonObject, check_storable
from memorix_data.grammar.evaluation import Matcher
from memorix_data.mapping import Budget, compile_mapping, validate_mapping
from memorix_data.metadata.catalog import ContentType
from memorix_data.metadata.migrations import misread_roots
from memorix_data.rules.checks import Author
from memorix_data.rules.commands import Lane, Outcome, RowCommand, Slot, State
from memorix_data.rules.deleting import Delete, is_reversible
from memorix_data.rules.migrating import migrated
from memorix_data.rules.mutations import patch_or_delete, paths_in
from memorix_data.rules.patching import Patch, writable_path
from memorix_data.rules.requests import Options, RunRequest, UpdateRequest
from memorix_data.rules.visibility import public

_STATE = ("_system", "state")


class RunAuthor:
    """Who makes the changes of an update or an undo."""

    def __init__(self, caller: str, request: RunRequest, ingress: str, step_id: str | None) -> None:
        options = {"reason": request.reason, "stepId": step_id, "takeOver": request.take_over}
        self._author = Author(caller, Options.model_validate(options), ingress)
        self._allow_erase = request.allow_erase or request.dry_run

    def of(self, slot: Slot) -> Author:
        """Taking a record over needs its revision, which a run learns only as it commits."""
        options = self._author.options
        if not options.take_over:
            return self._author
        return replace(self._author, options=options.model_copy(update={"expected_revision": slot.revision}))

    def check_deleting(self, content_type: ContentType) -> bool:
        """Whether a delete would be for good. The policy may have changed since the run was allowed."""
        for_good = not is_reversible(content_type)
        if for_good and not self._allow_erase:
            raise MemorixError(Code.IRREVERSIBLE, "This delete could not be undone.")
        return for_good


class Edit:
    """What an update does to a record. Making one checks the request."""

    def __init__(self, caller: str, request: UpdateRequest) -> None:
        ways = [bool(request.set or request.remove), bool(request.map), request.delete]
        if sum(ways) != 1:
            raise MemorixError.at(Code.BAD_REQUEST, "", "an update takes one of: set and remove, map, delete")
        self.deletes = request.delete
        self.author = RunAuthor(caller, request, "content" if request.delete else "patch", request.step_id)
        self.values, self.removals = paths_in(request.set, request.remove)
        check_storable(request.map, Code.RECORD_INVALID, UNSTORABLE, "/map")
        unknown: list[Issue] = []
        if issues := validate_mapping({"map": request.map}, warnings=unknown) or unknown:
            raise MemorixError.of(Code.BAD_REQUEST, issues)
        for at, cause in misread_roots(request.map):
            raise MemorixError.at(Code.BAD_REQUEST, at, cause)
        self._mapping = compile_mapping({"map": request.map})
        outputs = ((writable_path(name, pointer("map", name)), name) for name in request.map)
        self._outputs = sorted(outputs, key=lambda each: len(each[0]))  # lest `data` undo `data.name`

    @property
    def may_delete(self) -> bool:
        mapped = any(path == _STATE for path, _ in self._outputs)
        return self.deletes or mapped or self.values.get(_STATE) == "deleted"

    def values_for(self, row: JsonObject) -> dict[Path, Json]:
        """An output that has no value for this record leaves its path as it is."""
        if not self._outputs:
            return self.values
        record, budget = public(row), Budget()
        mapped = ((path, self._mapping.output(name, record, budget)) for path, name in self._outputs)
        return {path: value for path, value in mapped if value is not MISSING}


@dataclass(slots=True)
class Update(RowCommand):
    """It is judged as it commits, so a record that has stopped matching stays as it is."""

    lane: ClassVar[Lane] = Lane.WRITE
    edit: Edit
    matches: Matcher

    def decide(self, state: State) -> Outcome:
        slot, edit = state.slots[self.address], self.edit
        row = slot.live
        if row is None or not self._passes(row):
            return self.outcome("unchanged", slot)
        route, author, current = self.content_type, edit.author.of(slot), row
        try:
            current = migrated(route, row)
        except MemorixError:
            if not edit.deletes:
                raise
        if current is not row and not self._passes(current):
            cause = "the record stops passing once it has the migrations that it lacks: name its recordId"
            raise MemorixError.of(Code.REVISION_CONFLICT, [Issue("/where", "META-MIGRATION-DUE", cause)])
        if edit.deletes:
            change: Patch | Delete = Delete(route, self.address, author)
        else:
            values = edit.values_for(current)
            change = patch_or_delete(Patch(route, self.address, author, values, edit.removals))
        for_good = isinstance(change, Delete) and edit.author.check_deleting(route)
        outcome = change.decide(state)
        outcome.before, outcome.irreversible = row, for_good
        return outcome

    def _passes(self, row: JsonObject) -> bool:
        return self.matches(self.address.keyed(public(row)))


@dataclass(slots=True)
class UpdateOrDelete(Update):
    """For an edit that may delete, which has more to read."""

    lane: ClassVar[Lane] = Lane.DELETE
