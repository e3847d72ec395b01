"""Turning a round's effects into writes: rows, revisions, directory, ledger and edges."""

from collections.abc import Iterable
from typing import assert_never

from bson.raw_bson import RawBSONDocument

from memorix_data.format.address import Address, Subject
from memorix_data.format.limits import Limit
from memorix_data.format.times import Instant
from memorix_data.format.values import JsonObject
from memorix_data.metadata.catalog import Catalog, ContentType
from memorix_data.rules.commands import State
from memorix_data.rules.discovery import Found
from memorix_data.rules.effects import (
    BodyDropped,
    Erased,
    Link,
    Observed,
    Rediscovered,
    Revised,
    Stamped,
    Swept,
    VectorStored,
)
from memorix_data.rules.observation import is_foretold
from memorix_data.rules.visibility import is_deleted
from memorix_data.storage import histories, vectors
from memorix_data.storage.codec import encode, encode_row
from memorix_data.storage.discovered import document_of
from memorix_data.storage.histories import HISTORY
from memorix_data.storage.layout import NUL, Tenant, address_key, directory_key, revision_key, row_key, under
from memorix_data.storage.routes import route_key
from memorix_data.storage.writing.writes import Writes

_PRESENT = {"endedAt": {"$exists": False}}


def writes_for(tenant: Tenant, state: State, catalog: Catalog) -> Writes:
    applier = _Applier(tenant, state)
    for effect in state.effects:
        match effect:
            case Revised():
                applier.revise(effect)
            case Erased():
                applier.erase(effect)
            case Observed():
                applier.observe(effect)
            case Swept():
                sweeps = [{"mappingId": name, "at": at} for name, at in effect.times.items()]
                applier.writes.update(
                    tenant.routes, route_key(effect.content_type), {"$set": {"sweeps": sweeps}}
                )
            case Stamped():
                kept_in = tenant.ledger if effect.in_ledger else tenant.revisions
                applier.writes.update(kept_in(effect.category), effect.key, {"$set": effect.notes})
            case BodyDropped():
                applier.writes.update(
                    tenant.ledger(effect.category), effect.entry_id, {"$unset": {"body": 1}}
                )
            case Link():
                applier.link(effect)
            case Rediscovered():
                applier.rediscover(effect.content_type, effect.address, effect.edges)
            case VectorStored():
                applier.store_vector(effect)
            case _:
                assert_never(effect)
    applier.finish(catalog)
    return applier.writes


class _Applier:
    def __init__(self, tenant: Tenant, state: State) -> None:
        self.tenant = tenant
        self.state = state
        self.writes = Writes()
        self._first_revisions: dict[Address, Revised] = {}
        self._replaced: dict[ContentType, dict[str, RawBSONDocument]] = {}
        self._erased: set[Address] = set()
        self._relied_on: set[Address] = set()
        self._new_entries: dict[Address, JsonObject] = {}
        self._observed: dict[tuple[str, Instant | None, bool], list[str]] = {}

    def revise(self, effect: Revised) -> None:
        content_type, address = effect.content_type, effect.address
        key = row_key(address.record_id, address.variant)
        row = encode_row({"_id": key, **effect.row})
        self._keep_revision(effect, row)
        # Of several revisions in one round, only the last has to reach the row.
        first = self._first_revisions.setdefault(address, effect)
        if effect.row is self.state.slots[address].row:
            if first.before is None:
                self.writes.insert(self.tenant.rows(content_type), row)
            else:
                self._replaced.setdefault(content_type, {})[key] = row
        self._list(effect)
        if is_foretold(valid_from := effect.entry["validFrom"], self.state.now):
            # The row itself shows this only until it is written again after that time.
            self.writes.update(
                self.tenant.directory, directory_key(address), {"$set": {"foretold": valid_from}}
            )
        if effect.before is None:
            self._open_edges(content_type, address, effect.edges)
        elif content_type.discovery or is_deleted(effect.row):  # a rule that has gone may come back
            self.rediscover(content_type, address, effect.edges)

    def _keep_revision(self, effect: Revised, row: RawBSONDocument) -> None:
        revisions, before = self.tenant.revisions(effect.content_type.category), effect.before
        if before and histories.is_replaced(before, effect.row):
            whole = {"$set": {f"record.{HISTORY}": before[HISTORY]}}
            self.writes.update(revisions, revision_key(effect.address, before["revision"]), whole)
        if histories.is_long(effect.row):
            row = encode({**row, HISTORY: len(effect.row[HISTORY])})
        key = revision_key(effect.address, effect.row["revision"])
        self.writes.insert(revisions, {"_id": key, **effect.entry, "record": row})

    def _list(self, effect: Revised) -> None:
        key, listing = directory_key(effect.address), _listing(effect.row)
        if effect.before is not None and listing == _listing(effect.before):
            return
        values = [each["value"] for each in listing["identifiers"]]
        values += [each["normalizedValue"] for each in listing["identifiers"] if "normalizedValue" in each]
        if effect.before is None:
            entry = self._new_entries[effect.address] = {"_id": key, **listing, "values": values}
            self.writes.insert(self.tenant.directory, entry)
        else:
            change: JsonObject = dict.fromkeys(("subject", "deleted"), "$$REMOVE")
            change |= {name: {"$literal": value} for name, value in listing.items()}
            # $addToSet would compare each value with every other, for minutes in a record that has many.
            change["values"] = {"$setUnion": [{"$ifNull": ["$values", []]}, {"$literal": values}]}
            self.writes.update(self.tenant.directory, key, [{"$set": change}], upsert=True)

    def observe(self, effect: Observed) -> None:
        if entry := self._new_entries.get(effect.address):
            entry[effect.clock] = effect.at
        else:
            alike = effect.clock, effect.at, effect.put_back
            self._observed.setdefault(alike, []).append(directory_key(effect.address))

    def erase(self, effect: Erased) -> None:
        tenant, address, category = self.tenant, effect.address, effect.content_type.category
        self.writes.delete_all(
            tenant.rows(effect.content_type), {"_id": row_key(address.record_id, address.variant)}
        )
        self.writes.delete_all(tenant.revisions(category), {"_id": under(*address)})
        self.writes.delete_all(tenant.vectors(category), {"_id": under(*address)})
        self.writes.delete_all(tenant.edges(category), {"address": address_key(address)})
        self.writes.delete_all(tenant.directory, {"_id": directory_key(address)})
        if effect.purge:
            self.writes.update_all(
                tenant.ledger(category), {"address": address_key(address)}, {"$unset": {"body": 1}}
            )
        if entry := effect.ledger_entry:
            keys = {"_id": entry["id"], "address": address_key(address), "validFrom": effect.valid_from}
            self.writes.insert(
                tenant.ledger(category), keys | entry | ({"swept": True} if effect.swept else {})
            )
        self._erased.add(address)

    def link(self, link: Link) -> None:
        edges, now = self.tenant.edges(link.category), self.state.now
        if link.version > 1:
            self.writes.update_all(
                edges, {"_id": under(link.relationship_id), **_PRESENT}, {"$set": {"endedAt": now}}
            )
        edge = {
            "_id": f"{link.relationship_id}{NUL}{link.version:012d}",
            "relationshipId": link.relationship_id,
            "relationshipDefinitionId": link.definition_id,
            "from": link.source.to_json(),
            "to": link.target.to_json(),
            "linked": link.linked,
            "writtenAt": now,
            "validFrom": link.valid_from,
        }
        if link.data is not None:
            edge["data"] = link.data
        if not link.linked:
            edge["endedAt"] = now
        document = encode(edge)
        Limit.STORED_RECORD.check(len(document.raw), "/data")
        self.writes.insert(edges, document)
        self._relied_on.update(self._rows_of(link.source), self._rows_of(link.target))

    def rediscover(self, content_type: ContentType, address: Address, found: tuple[Found, ...]) -> None:
        gone = {
            "address": address_key(address),
            "_id": {"$nin": [each.relationship_id for each in found]},
            **_PRESENT,
        }
        self.writes.update_all(
            self.tenant.edges(content_type.category), gone, {"$set": {"endedAt": self.state.now}}
        )
        self._open_edges(content_type, address, found)
        self._relied_on.add(address)

    def store_vector(self, effect: VectorStored) -> None:
        vectors.store(self.writes, self.tenant, effect, self.state.now)
        self._relied_on.add(effect.address)

    def _open_edges(self, content_type: ContentType, address: Address, found: Iterable[Found]) -> None:
        for each in found:
            edge = document_of(each, address) | {"writtenAt": self.state.now}
            change = {"$setOnInsert": edge, "$unset": {"endedAt": True}}
            self.writes.update(
                self.tenant.edges(content_type.category), each.relationship_id, change, upsert=True
            )

    def finish(self, catalog: Catalog) -> None:
        for content_type, rows in self._replaced.items():
            self.writes.replace_all(self.tenant.rows(content_type), rows)
        for (clock, at, put_back), keys in self._observed.items():
            # An update that changes nothing conflicts with nothing, hence the count.
            change = {"$set" if put_back else "$max": {clock: at}, "$inc": {"touches": 1}}
            self.writes.update_all(self.tenant.directory, {"_id": {"$in": keys}}, change)
        if self._erased:  # the paths in a run's failures are the record's own keys
            failed = {"address": {"$in": list(map(address_key, self._erased))}}
            self.writes.update_all(
                self.tenant.tallies, {"failures.address": failed["address"]}, {"$pull": {"failures": failed}}
            )
        for subject in {Subject(address.object_type, address.record_id) for address in self._erased}:
            if remaining := self._rows_of(subject) - self._erased:
                self._relied_on |= remaining
                continue
            for side in ("from", "to"):
                end = {f"{side}.recordId": subject.record_id, f"{side}.objectType": subject.object_type}
                for category in catalog.categories:
                    self.writes.delete_all(self.tenant.edges(category), end | {"linked": {"$exists": True}})
        if self._relied_on:
            # A snapshot does not notice that a row which it only read has changed. Writing to the row's
            # directory entry makes this transaction conflict with one that erases it meanwhile.
            keys = [directory_key(address) for address in self._relied_on]
            self.writes.update_all(self.tenant.directory, {"_id": {"$in": keys}}, {"$inc": {"touches": 1}})

    def _rows_of(self, subject: Subject) -> set[Address]:
        return {
            each
            for each in self.state.directory[subject.record_id]
            if each.object_type == subject.object_type
        }


def _listing(row: JsonObject) -> JsonObject:
    identifiers = row["concept"]["identifiers"]
    listing = {
        "title": row["concept"]["title"],
        "identifiers": [identifiers["primary"], *identifiers.get("alternates", ())],
    }
    if "subject" in row:
        listing["subject"] = row["subject"]
    if is_deleted(row):
        listing["deleted"] = True
    return listing
