"""The one way that a draft becomes a row. Every kind of write ends in `Change.settle`."""

from dataclasses import dataclass
from typing import ClassVar

from memorix_data.errors import Issue, pointer
from memorix_data.format.address import Address
from memorix_data.format.envelope import SNAPSHOT_BUCKETS, checked_size
from memorix_data.format.markdown import render_markdown
from memorix_data.format.paths import BlockedPathError, field_at, with_value
from memorix_data.format.times import Instant, parse_instant, timestamp
from memorix_data.format.values import MISSING, Json, JsonObject
from memorix_data.metadata.catalog import ContentType
from memorix_data.rules.checks import Author, check_access, check_content, check_envelope
from memorix_data.rules.commands import Lane, Outcome, RowCommand, Slot, State, not_found
from memorix_data.rules.discovery import discovered
from memorix_data.rules.drafts import carried_over, draft_from, enveloped, has_same_content, invalid
from memorix_data.rules.effects import Revised
from memorix_data.rules.migrating import CONTENT_WRITTEN_AT, is_outdated, lacking, migrated
from memorix_data.rules.observation import news_of, warn_if_foretold
from memorix_data.rules.visibility import PRIVATE, concealed, is_deleted, shown


@dataclass(slots=True)
class Proposal:
    """A draft, and what its request says about it."""

    draft: JsonObject
    action: str = "update"
    claim: Json = None
    """The `_metadata` that the request itself sent."""
    observed_at: Json = None
    """The `observedAt` that the request itself sent in the record."""
    dated: Instant | None = None
    """The one that it sent beside the record, which counts even if it is the stored one."""
    observation_is_content: bool = True
    redates: bool = False
    """Whether another `observedAt` alone makes a revision."""
    markdown: JsonObject | None = None
    """That of the draft's `data`, if it has been rendered before."""


@dataclass(slots=True)
class Change(RowCommand):
    """A command that gives a row its next revision."""

    lane: ClassVar[Lane] = Lane.WRITE
    author: Author

    @property
    def run_id(self) -> str | None:
        return self.author.options.run_id

    def settle(self, state: State, proposal: Proposal) -> Outcome:
        """Check the record that the draft makes, and store it unless it is what is stored."""
        content_type, address, author = self.content_type, self.address, self.author
        slot = state.slots[address]
        live = slot.live
        now = timestamp(state.now)
        times = (live["_system"]["createdAt"] if live else now, now)
        draft, warnings = with_default_variant(proposal.draft, content_type)
        record = enveloped(draft, content_type, address, author, times)
        record["revision"] = slot.revision + 1

        size = self._check_shape(record)
        check_access(content_type, address, slot, author, proposal.claim)
        warnings += check_content(content_type, address.variant, record)

        row = concealed(record, author.caller, content_type.private_keys, slot.row or slot.earlier)
        timed = proposal.redates or (content_type.category == "event" and proposal.observation_is_content)
        if live and has_same_content(row, live, timed=timed) and not is_outdated(content_type, live):
            outcome = self.outcome("unchanged", slot)
        else:
            if "_markdown" not in row:
                row["_markdown"] = proposal.markdown or {
                    "content": render_markdown(row["data"]),
                    "source": "json",
                }
            action = proposal.action if live or proposal.action == "restore" else "create"
            news = news_of(parse_instant(proposal.observed_at), slot)
            if news is not None:
                warnings += warn_if_foretold(news, state.now, "/_system/observedAt")
            self.revise(state, row, size, action, proposal.dated if news is None else news)
            outcome = self.outcome("updated" if live else "created", slot)
        outcome.warnings = warnings
        return outcome

    def confirm(self, slot: Slot, row: JsonObject) -> Outcome:
        """What `settle` would answer to a draft of the stored row, which today's rules may refuse."""
        # The envelope passed when it was stored, and only these two parts of its check depend on the pack.
        if self.content_type.discriminator or not SNAPSHOT_BUCKETS.isdisjoint(row):
            check_envelope(self.content_type, row)
        check_access(self.content_type, self.address, slot, self.author, None)
        outcome = self.outcome("unchanged", slot)
        outcome.warnings = check_content(
            self.content_type, self.address.variant, shown(row, self.author.caller)
        )
        return outcome

    def _check_shape(self, record: JsonObject) -> int:
        size = checked_size(record)
        if field_at(record, ("_metadata", PRIVATE)) is not MISSING:
            raise invalid("/_metadata/private", "V2-METADATA", "this key is reserved for the service")
        check_envelope(self.content_type, record)
        check_variant(self.content_type, self.address, record)
        return size

    def revise(
        self, state: State, row: JsonObject, size: int, action: str, valid_from: Instant | None, **notes: Json
    ) -> None:
        slot = state.slots[self.address]
        if self.content_type.unique and state.holders:
            state.holders.admit(self.content_type, self.address, row)
        entry = {
            "action": action,
            "caller": self.author.caller,
            "writtenAt": state.now,
            "validFrom": state.now if valid_from is None else valid_from,
            **notes,
        }
        if self.author.options.reason is not None:
            entry["reason"] = self.author.options.reason
        if action == "delete" and slot.row and lacking(self.content_type, slot.row):
            entry[CONTENT_WRITTEN_AT] = slot.row["_system"]["writtenAt"]
        edges = discovered(self.content_type, self.address, row)
        state.effects.append(Revised(self.content_type, self.address, slot.row, row, size, entry, edges))
        slot.row, slot.revision, slot.deleted_at, slot.swept = row, row["revision"], None, False

    def live_row(self, state: State) -> JsonObject:
        """What a change starts from: the stored row, with the migrations that it lacks."""
        row = state.slots[self.address].live
        if row is None:
            raise not_found(self.address)
        return migrated(self.content_type, row)


def observation_in(draft: JsonObject) -> Json:
    value = field_at(draft, ("_system", "observedAt"))
    return None if value is MISSING else value


def variant_of(draft: JsonObject, content_type: ContentType) -> str:
    """The variant that a draft's data names. A value that cannot be one is left for the validator."""
    value = field_at(draft, content_type.discriminator.path) if content_type.discriminator else MISSING
    return value if isinstance(value, str) else content_type.default_variant


def check_variant(content_type: ContentType, address: Address, record: JsonObject) -> None:
    discriminator = content_type.discriminator
    if discriminator and variant_of(record, content_type) != address.variant:
        message = f"the discriminator is part of the address, so it has to be {address.variant!r}"
        raise invalid(pointer(*discriminator.path), "V2-DISCRIMINATOR", message)


def with_default_variant(draft: JsonObject, content_type: ContentType) -> tuple[JsonObject, list[Issue]]:
    discriminator = content_type.discriminator
    if not (discriminator and discriminator.default and isinstance(draft.get("data"), dict)):
        return draft, []
    if field_at(draft, discriminator.path) is not MISSING:
        return draft, []
    at = pointer(*discriminator.path)
    try:
        filled = with_value(draft, discriminator.path, discriminator.default)
    except BlockedPathError as error:
        raise invalid(at, "V2-DISCRIMINATOR", str(error)) from None
    return filled, [Issue(at, "V2-DISCRIMINATOR-DEFAULT", f"absent, so set to {discriminator.default!r}")]


@dataclass(slots=True)
class Write(Change):
    """Replaces the record."""

    draft: JsonObject

    def decide(self, state: State) -> Outcome:
        live = state.slots[self.address].live
        draft = carried_over(self.draft, live) if live else self.draft
        claim = self.draft.get("_metadata")
        return self.settle(state, Proposal(draft, claim=claim, observed_at=observation_in(self.draft)))


@dataclass(slots=True)
class Restore(Change):
    """Writes an earlier state again: an old revision, or the one before a delete."""

    lane: ClassVar[Lane] = Lane.RESTORE
    revision: int | None

    def decide(self, state: State) -> Outcome:
        slot = state.slots[self.address]
        source = slot.earlier
        if source is None:
            raise not_found(self.address, self.revision)
        draft = draft_from(migrated(self.content_type, source), self.author.caller)
        if is_deleted(source):
            draft["_system"]["state"] = "active"
        if slot.row and "observedAt" in slot.row["_system"] and self.content_type.category != "event":
            # Going back to old content must not let an old landing run in again.
            draft["_system"]["observedAt"] = slot.row["_system"]["observedAt"]
        return self.settle(state, Proposal(carried_over(draft, slot.live) if slot.live else draft, "restore"))
