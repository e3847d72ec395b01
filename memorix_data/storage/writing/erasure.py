"""Finding everything that an org holds of one subject."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing

from memorix_data.format.address import CATEGORIES, Address, Subject
from memorix_data.format.values import JsonObject
from memorix_data.rules.effects import BodyDropped
from memorix_data.rules.erasure import Remnant
from memorix_data.storage import driver
from memorix_data.storage.driver import Collection
from memorix_data.storage.failures import patiently
from memorix_data.storage.layout import NUL, Tenant, directory_address, under

_SEARCH_MILLISECONDS = 600_000


async def remnants_of(tenant: Tenant, subject: Subject) -> AsyncGenerator[list[Remnant], None]:
    """In bounded steps. Rows come before the ledger, so one that is deleted meanwhile is still met."""
    rows = [{"_id": under(subject.record_id, subject.object_type)}, _naming(subject, "subject")]
    async with aclosing(_keys(tenant.directory, rows)) as batches:
        async for batch in batches:
            yield [Remnant(directory_address(entry["_id"])) for entry in batch]
    bodies = [_naming(subject, "body"), _naming(subject, "body.subject")]
    for category in CATEGORIES:
        async with aclosing(_keys(tenant.ledger(category), bodies)) as batches:
            async for batch in batches:
                yield [
                    Remnant(Address(*entry["address"].split(NUL)), BodyDropped(category, entry["_id"]))
                    for entry in batch
                ]


async def forget_in_runs(tenant: Tenant, subject: Subject) -> None:
    """Its failures, even those of records that were never stored, and its untracked rows' journal entries."""
    failed = _naming(subject, "failure")
    async with patiently():
        await tenant.tallies.update_many(
            {"failures": {"$elemMatch": failed}}, {"$pull": {"failures": failed}}
        )
        await tenant.journal.delete_many(_naming(subject, "subject"))


async def forget_rows(tenant: Tenant, addresses: Sequence[Address]) -> None:
    """The journal entries of these rows, if they are untracked."""
    either = [{f"subject.{key}": part for key, part in each.to_json().items()} for each in addresses]
    if either:
        async with patiently():
            await tenant.journal.delete_many({"$or": either})


def _naming(subject: Subject, path: str) -> JsonObject:
    return {f"{path}.recordId": subject.record_id, f"{path}.objectType": subject.object_type}


def _keys(collection: Collection, either: list[JsonObject]) -> AsyncGenerator[list[JsonObject], None]:
    pipeline: list[JsonObject] = [{"$match": {"$or": either}}, {"$project": {"address": True}}]
    return driver.batches(collection, pipeline, _SEARCH_MILLISECONDS)
