"""Deleting a record under its content type's policy."""

import secrets
from dataclasses import dataclass
from typing import ClassVar

import orjson

from memorix_data.format.times import Instant, timestamp
from memorix_data.format.values import Json, JsonObject
from memorix_data.metadata.catalog import ContentType
from memorix_data.rules.checks import check_access, descriptor_of
from memorix_data.rules.commands import Lane, Outcome, State, not_found
from memorix_data.rules.effects import Erased
from memorix_data.rules.observation import last_observed, news_of, warn_if_foretold
from memorix_data.rules.writing import Change

LEDGER_FORMAT = "memorix-deletion/1"


def is_reversible(content_type: ContentType) -> bool:
    """Whether a delete keeps what an undo needs."""
    policy = descriptor_of(content_type).deletion
    return policy.mode == "logical" or policy.keep_body


@dataclass(slots=True)
class Delete(Change):
    lane: ClassVar[Lane] = Lane.DELETE
    swept: ClassVar[bool] = False
    purge: bool = False
    observed_at: Instant | None = None
    """The `observedAt` that the request sent in a record."""
    patch_id: str | None = None
    claim: Json = None
    """The `_metadata` that the request itself sent."""
    dated: Instant | None = None
    """The `observedAt` that it sent beside any record, which counts even if it is the stored one."""

    @property
    def as_of(self) -> Instant | None:
        return self.dated if self.observed_at is None else self.observed_at

    def decide(self, state: State) -> Outcome:
        slot = state.slots[self.address]
        if not (slot.live or (self.purge and (slot.row or slot.deleted_at is not None))):
            raise not_found(self.address)
        check_access(self.content_type, self.address, slot, self.author, self.claim)
        policy = descriptor_of(self.content_type).deletion
        news = news_of(self.observed_at, slot)
        observed_at = self.dated if news is None else news
        if slot.row and policy.mode == "logical" and not self.purge:
            self._hide(state, slot.row, observed_at)
        else:
            entry = None
            if policy.mode != "untracked":
                entry = self._ledger_entry(state, slot.row if policy.keep_body and not self.purge else None)
            # The ledger is all that stays, so a backdated delete leaves the last observation there.
            at = state.now if observed_at is None else max(observed_at, last_observed(slot) or observed_at)
            state.effects.append(Erased(self.content_type, self.address, entry, at, self.purge, self.swept))
            slot.row, slot.revision = None, slot.revision + 1
        outcome = self.outcome("deleted", slot, mode=policy.mode, **({"purge": True} if self.purge else {}))
        outcome.warnings = warn_if_foretold(news, state.now, "/_system/observedAt")
        return outcome

    def _hide(self, state: State, row: JsonObject, observed_at: Instant | None) -> None:
        now = timestamp(state.now)
        marks = {"state": "deleted", "modifiedAt": now, "writtenAt": now, "deletion": self._deletion(state)}
        hidden = row | {"revision": row["revision"] + 1, "_system": row["_system"] | marks}
        notes = {"swept": True} if self.swept else {}
        self.revise(state, hidden, len(orjson.dumps(hidden)), "delete", observed_at, **notes)

    def _deletion(self, state: State) -> JsonObject:
        via = "patch" if self.author.ingress in ("patch", "abstract") else "content"
        notes = {"patchId": self.patch_id, "reason": self.author.options.reason}
        deletion = {"deletedAt": timestamp(state.now), "by": self.author.caller, "via": via}
        return deletion | {key: note for key, note in notes.items() if note}

    def _ledger_entry(self, state: State, body: JsonObject | None) -> JsonObject:
        revision = state.slots[self.address].revision + 1
        entry = {
            "format": LEDGER_FORMAT,
            # Ids that start with the time and the revision keep the ledger in order without another key.
            "id": f"{state.now:014x}{revision:010x}{secrets.token_hex(8)}",
            **self.address.to_json(),
            "revision": revision,
            **self._deletion(state),
        }
        if self.purge:
            entry["purge"] = True
        if body:
            entry["body"] = {key: value for key, value in body.items() if key != "_id"}
        return entry
