"""What a query's answer gained, lost and changed between two moments."""

from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from dataclasses import dataclass, field

from memorix_data.format.address import Address
from memorix_data.format.values import JsonObject
from memorix_data.packed import reshaped
from memorix_data.planning.differences import changed_paths
from memorix_data.planning.plan import Plan
from memorix_data.services.search.pages import PAGE_BYTES, size_of
from memorix_data.services.search.reading import Reading

_LOADED_AT_ONCE = 250


@dataclass(slots=True)
class Differences:
    added: list[JsonObject] = field(default_factory=list)
    removed: list[JsonObject] = field(default_factory=list)
    changed: list[JsonObject] = field(default_factory=list)
    resume_at: Address | None = None


async def compare(plan: Plan, earlier: Reading, later: Reading, after: Address | None) -> Differences:
    """The next `plan.limit` differences in address order."""
    page, count, size, last = Differences(), 0, 0, None
    async with aclosing(_pairs(plan, earlier, later, after)) as pairs:
        async for address, old, new in pairs:
            if old and new:
                [paths] = await reshaped(changed_paths, [old], [new], pack=list)
                if not paths:
                    continue
                kind, item = page.changed, {**address.to_json(), "paths": paths, "before": old, "after": new}
            elif old or new:
                kind, item = (page.removed, old) if old else (page.added, new or {})
            else:
                continue
            size += size_of(item)
            if count == plan.limit or (count and size > PAGE_BYTES):
                page.resume_at = last
                break
            kind.append(item)
            count, last = count + 1, address
    return page


async def revised(plan: Plan, earlier: Reading, later: Reading) -> set[str]:
    """The ids of the records that are in both answers, and may differ."""
    async with aclosing(_suspects(plan, earlier, later, None, in_both=True)) as batches:
        return {address.record_id async for batch in batches for address in batch}


async def _pairs(
    plan: Plan, earlier: Reading, later: Reading, after: Address | None
) -> AsyncGenerator[tuple[Address, JsonObject | None, JsonObject | None], None]:
    """Each record that may differ, as it was at both moments."""
    async with aclosing(_suspects(plan, earlier, later, after)) as batches:
        async for waiting in batches:
            while waiting:
                addresses = waiting[: min(plan.limit + 1, _LOADED_AT_ONCE)]
                pages = [
                    await each.chosen(plan.sources, addresses, PAGE_BYTES // 2) for each in (earlier, later)
                ]
                loaded = min(page.following.values[0] if page.following else len(addresses) for page in pages)
                old, new = ({hit.address: hit.record for hit in page.hits} for page in pages)
                for address in addresses[:loaded]:
                    yield address, old.get(address), new.get(address)
                waiting = waiting[loaded:]


async def _suspects(
    plan: Plan, earlier: Reading, later: Reading, after: Address | None, *, in_both: bool = False
) -> AsyncGenerator[list[Address], None]:
    """Joins the two answers' revision numbers, so that no unchanged record is loaded."""
    for source in plan.sources:
        # A property from another content type can change while the row's revision stays.
        reads_others = bool(source.projection and source.projection.others)
        async with (
            aclosing(earlier.candidates([source], after)) as old_batches,
            aclosing(later.candidates([source], after)) as new_batches,
        ):
            old, new = _Side(old_batches), _Side(new_batches)
            while heads := [side.waiting[-1][0] for side in (old, new) if await side.refill()]:
                before, now = old.take(min(heads)), new.take(min(heads))
                held = before.keys() & now.keys() if in_both else before.keys() | now.keys()
                yield sorted(at for at in held if reads_others or before.get(at) != now.get(at))


@dataclass(slots=True)
class _Side:
    batches: AsyncIterator[dict[Address, int]]
    waiting: deque[tuple[Address, int]] = field(default_factory=deque)

    async def refill(self) -> bool:
        while not self.waiting and (batch := await anext(self.batches, None)) is not None:
            self.waiting.extend(batch.items())
        return bool(self.waiting)

    def take(self, up_to: Address) -> dict[Address, int]:
        taken = []
        while self.waiting and self.waiting[0][0] <= up_to:
            taken.append(self.waiting.popleft())
        return dict(taken)
