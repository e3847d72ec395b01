"""Commands that mappings drive: landing a payload, and completing a record."""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from memorix_data.errors import Code, Issue, MemorixError
from memorix_data.format.limits import Limit
from memorix_data.format.paths import Path, field_at, parse_path, value_at, with_value
from memorix_data.format.times import Instant, parse_instant
from memorix_data.format.values import MISSING, Json, JsonObject, same_types
from memorix_data.mapping import Budget
from memorix_data.metadata.catalog import ContentType, DeclaredMapping
from memorix_data.metadata.visible import Visible
from memorix_data.rules.checks import Author
from memorix_data.rules.commands import Outcome, State
from memorix_data.rules.drafts import draft_from, draft_of, invalid
from memorix_data.rules.mutations import address_of, adopted_id, writable_route
from memorix_data.rules.observation import (
    OBSERVED_AT,
    is_before,
    is_foretold,
    is_late,
    last_observed,
    last_swept,
    observe,
    observe_release,
)
from memorix_data.rules.patching import edited, writable_path
from memorix_data.rules.payload_keys import PayloadKey, as_id, as_text, payload_path
from memorix_data.rules.requests import LandRequest
from memorix_data.rules.sweeping import MAPPING_ID, Tombstone
from memorix_data.rules.visibility import public
from memorix_data.rules.writing import Change, Proposal, observation_in

_TITLE = ("concept", "title")
_PRIMARY = ("concept", "identifiers", "primary")
_ORIGIN = ("_system", "_datasource", "origin")
_RECORD_ID = ("recordId",)
_STATE = ("_system", "state")


def mapping_for(visible: Visible, mapping_id: str, purpose: str) -> tuple[DeclaredMapping, ContentType]:
    """The mapping, and the route that it writes to."""
    mapping = visible.mapping(mapping_id)
    if mapping.purpose != purpose:
        message = f"{mapping_id!r} has the purpose {mapping.purpose!r}; this route runs a {purpose} mapping"
        raise MemorixError.at(Code.BAD_REQUEST, "/mappingId", message)
    return mapping, writable_route(visible, mapping.object_type, mapping.content_type)


class Lander:
    """Turns the payloads of one request into commands.

    The number `101.0` makes the id that `101` makes, unless its own spelling is among `decimal_ids`.
    """

    def __init__(
        self, visible: Visible, caller: str, request: LandRequest, decimal_ids: Container[str]
    ) -> None:
        self.mapping, self.content_type = mapping_for(visible, request.mapping_id, "source")
        self.author = Author(caller, request.options, "land")
        self.source_id = self.mapping.source_id or self.mapping.id
        self.observed_at = request.observed_at
        self.dated = parse_instant(request.observed_at)
        self.characters = 0
        self.decimal_ids_avoided: set[str] = set()
        self._decimal_ids = decimal_ids
        self._key = PayloadKey(request.identity_path, hashed=request.identity_hash)
        self._title_path = payload_path(request.title_path)
        # Shorter paths first, so that `data` does not undo `data.name`.
        paths = sorted(
            ((parse_path(name), name) for name in self.mapping.compiled.outputs), key=lambda p: len(p[0])
        )
        self._outputs = [(path, name) for path, name in paths if path != _RECORD_ID]
        named = [path for path, _ in self._outputs]
        self._naming = [name for path, name in paths if path == _RECORD_ID or _overlap(path, _PRIMARY)]
        self._arrays = _arrays_among(named)
        self._named = list(dict.fromkeys(_outermost(path, self._arrays) for path in named))
        self.is_plain = not request.step_id and all(path[0] in ("data", "concept") for path in named)
        """Whether every output is stored just as it is mapped, and shown to everyone."""

    def plan(self, payload: Json) -> "Land | Tombstone":
        # A mapping can make far more than it is given, and what it has made waits in memory for its flush.
        Limit.MAPPED.check(self.characters)
        compiled = self.mapping.compiled
        outputs = compiled.execute(payload, budget := Budget())
        self.characters += budget.characters_spent
        command = self._command(payload, outputs, budget.warnings)
        decimal_id = command.address.record_id
        if not budget.spelt_a_whole_decimal or decimal_id in self._decimal_ids:
            return command
        again = Budget(whole_decimals_as_integers=True)
        naming = {name: compiled.output(name, payload, again) for name in self._naming if name in outputs}
        plain = self._command(payload, outputs | naming, budget.warnings)
        if plain.address == command.address:
            return command
        self.decimal_ids_avoided.add(decimal_id)
        return plain

    def _command(self, payload: Json, outputs: JsonObject, warnings: Sequence[Issue]) -> "Land | Tombstone":
        values = [(path, outputs[name]) for path, name in self._outputs if name in outputs]
        whole = len(values) == len(self._outputs)
        absent = [] if whole else [path for path, name in self._outputs if name not in outputs]
        if self._arrays:
            values, absent = self._with_arrays(values)
        # Only a discriminator makes `data` matter before the stored row has been read.
        early = (
            values if self.content_type.discriminator else [each for each in values if each[0][0] != "data"]
        )
        mapped = draft_of(edited({}, early)) if early else {}
        record_id, primary = self._identity(payload, outputs.get("recordId", MISSING), mapped)
        fallbacks = {_PRIMARY: primary, _TITLE: primary.get("value"), ("data",): {}}
        if isinstance(field_at(mapped, _PRIMARY), dict):
            values.append((_PRIMARY, primary))
        titled = self._title_path and field_at(mapped, _TITLE) is MISSING
        if titled and (title := as_text(value_at(payload, self._title_path))):
            values.append((_TITLE, title))
        address = address_of(mapped, self.content_type, record_id)
        sent = observation_in(mapped)
        at = parse_instant(sent)
        if field_at(mapped, _STATE) == "deleted":
            if at is None and sent is not None:  # a delete makes no record, whose check would find this
                raise invalid("/_system/observedAt", "V2-TYPE", "expected a time, like 2025-05-01T00:00:00Z")
            claim = mapped.get("_metadata")
            return Tombstone(
                self.content_type, address, self.author, observed_at=at, claim=claim, dated=self.dated
            )
        return Land(
            self.content_type, address, self.author, self, mapped, values, absent, fallbacks, at, warnings
        )

    def _with_arrays(self, values: list[tuple[Path, Json]]) -> tuple[list[tuple[Path, Json]], list[Path]]:
        """The values and the absent paths, once each array has been put together from its elements."""
        built = edited({}, values)
        for path in reversed(self._arrays):
            if (elements := field_at(built, path)) is not MISSING:
                in_order = sorted(elements, key=lambda index: (len(index), index))
                built = with_value(built, path, [elements[index] for index in in_order])
        given = {path for path, _ in values}.union(self._arrays)
        found = {path: value_at(built, path) if path in given else MISSING for path in self._named}
        present = [(path, value) for path, value in found.items() if value is not MISSING]
        return present, [path for path, value in found.items() if value is MISSING]

    def _identity(self, payload: Json, mapped_id: Json, mapped: JsonObject) -> tuple[str, JsonObject]:
        """The record id and the primary identifier."""
        primary = field_at(mapped, _PRIMARY)
        if isinstance(primary, dict) and "value" in primary:
            primary = {
                "kind": self._key.kind,
                "issuer": self.source_id,
                **primary,
                "value": as_id(primary["value"]) or primary["value"],
            }
        elif value := self._key.value_in(payload):
            primary = {"kind": self._key.kind, "value": value, "issuer": self.source_id}
        else:
            primary = None
        if mapped_id is MISSING:
            if primary and (adopted := adopted_id(primary)):
                return adopted, primary
            raise self._no_identity(payload)
        if not isinstance(mapped_id, str) or not mapped_id:
            message = "Output 'recordId' has to be a non-empty string."
            raise MemorixError(Code.MAPPING_FAILED, message, outputPath="recordId")
        return mapped_id, primary or _identifier_in(mapped_id, self.source_id)

    def _no_identity(self, payload: Json) -> MemorixError:
        cause = self._key.lack_in(payload)
        message = (
            f"The payload has no identity: the mapping gave no recordId or primary identifier, and {cause}."
        )
        return MemorixError(Code.MAPPING_FAILED, message, outputPath="recordId")


def _arrays_among(outputs: list[Path]) -> list[Path]:
    """The paths, shortest first, that the outputs spell element by element, as `tags.0` and `tags.1` do."""
    named = set(outputs)
    children: dict[Path, set[str]] = {}
    for path in outputs:
        for depth in range(1, min(len(path), Limit.NESTING.most)):
            if path[:depth] in named:  # there the digits index whatever that output gives
                break
            children.setdefault(path[:depth], set()).add(path[depth])
    arrays = (path for path, keys in children.items() if keys == set(map(str, range(len(keys)))))
    return sorted(set(arrays) - {("data",)}, key=len)


def _outermost(path: Path, arrays: Iterable[Path]) -> Path:
    return next((array for array in arrays if path[: len(array)] == array), path)


def _overlap(one: Path, other: Path) -> bool:
    return one[: len(other)] == other[: len(one)]


def _identifier_in(record_id: str, source_id: str) -> JsonObject:
    match record_id.split("/", 2):
        case [issuer, kind, value] if issuer and kind and value:
            return {"kind": kind, "value": value, "issuer": issuer}
    return {"kind": "recordId", "value": record_id, "issuer": source_id}


@dataclass(slots=True)
class Land(Change):
    """Replaces the paths that the mapping names, and keeps the rest."""

    lander: Lander
    mapped: JsonObject
    values: list[tuple[Path, Json]]
    absent: list[Path]
    fallbacks: Mapping[Path, Json]
    """For what a record needs, where neither the mapping nor the stored row has it."""
    observed_at: Instant | None
    """The time that the payload itself gives."""
    warnings: Sequence[Issue]

    @property
    def as_of(self) -> Instant | None:
        return self.lander.dated if self.observed_at is None else self.observed_at

    def decide(self, state: State) -> Outcome:
        if (as_of := self.as_of) is None:
            outcome = self._land(state)
        else:
            slot, dated = state.slots[self.address], self.lander.dated
            returns = slot.swept and dated is not None and not is_before(dated, slot.deleted_at)
            seen = last_observed(replace(slot, deleted_at=None) if returns else slot)
            if is_late(slot, seen, as_of, dated) or (not slot.live and self._precedes_a_sweep(state)):
                return self.outcome("unchanged", slot, stale=True)
            outcome = self._land(state)
            observe(state, self.address, as_of, seen, changed=outcome.status != "unchanged")
            if dated is not None and self.observed_at is not None:
                observe_release(state, self.address, dated)
        if self.warnings:
            outcome.warnings = [*outcome.warnings, *self.warnings]
        return outcome

    def _precedes_a_sweep(self, state: State) -> bool:
        """A payload's own time does not count: a record may join its source long after it last changed."""
        return is_before(self.lander.dated, last_swept(state.sweeps[self.content_type], self.lander.mapping))

    def _land(self, state: State) -> Outcome:
        slot = state.slots[self.address]
        live = slot.live and self.live_row(state)
        redates = bool(live) and self._corrects_the_date(live, state.now)
        if live and live is slot.live and not redates and self._is_in(live):
            return self.confirm(slot, live)
        kept = draft_from(live, self.author.caller) if live else {}
        draft = draft_of(edited(kept, self.values, self.absent))
        missing = [
            (path, value) for path, value in self.fallbacks.items() if field_at(draft, path) is MISSING
        ]
        marks: list[tuple[Path, Json]] = [
            (_ORIGIN, self.lander.source_id),
            (MAPPING_ID, self.lander.mapping.id),
        ]
        own = observation_in(self.mapped)
        if observed_at := own or self.lander.observed_at:
            marks.append((OBSERVED_AT, observed_at))
        claim = self.mapped.get("_metadata")
        proposal = Proposal(
            edited(draft, missing + marks), "update", claim, own, self.lander.dated, bool(own), redates
        )
        return self.settle(state, proposal)

    def _corrects_the_date(self, row: Json, now: Instant) -> bool:
        """Content that was dated in the future is valid only from then, until it is written again."""
        if (as_of := self.as_of) is None or is_foretold(as_of, now):
            return False
        return is_before(now, parse_instant(field_at(row, OBSERVED_AT)))

    def _is_in(self, row: JsonObject) -> bool:
        """Whether the row plainly has all that would land. Most of a feed that is landed again ends here."""
        if not self.lander.is_plain or field_at(row, _ORIGIN) != self.lander.source_id:
            return False
        data = row["data"]
        for path, value in self.values:
            held = data.get(path[1], MISSING) if len(path) == 2 and path[0] == "data" else value_at(row, path)
            if held != value or not (type(value) is str or same_types(held, value)):
                return False
        return not self.absent or all(value_at(row, path) is MISSING for path in self.absent)


@dataclass(slots=True)
class Complete(Change):
    """Fills the paths that are missing, and overwrites nothing."""

    mapping: DeclaredMapping

    def decide(self, state: State) -> Outcome:
        row = self.live_row(state)
        draft, source = draft_from(row, self.author.caller), public(row)
        warnings: list[Issue] = []
        for name in self.mapping.compiled.outputs:
            path = parse_path(name)
            if _is_vacant(source, path) and _is_vacant(draft, path):
                value = self.mapping.compiled.output(name, source, budget := Budget())
                warnings += budget.warnings
                if value is not MISSING:
                    draft = with_value(draft, writable_path(name, "/mappingId"), value)
        outcome = self.settle(state, Proposal(draft, "patch"))
        outcome.warnings = [*outcome.warnings, *warnings]
        return outcome


def _is_vacant(record: Json, path: Path) -> bool:
    """Whether `path` can be set without replacing any value, a null parent included."""
    for segment in path:
        child = value_at(record, (segment,))
        if child is MISSING:
            return isinstance(record, dict)
        record = child
    return False
