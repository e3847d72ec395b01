"""Claiming a queue's tasks, keeping and returning their leases, and seeing how each queue stands."""

import asyncio
import time
from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from weakref import WeakValueDictionary

from memorix_data.errors import Code, MemorixError
from memorix_data.format.times import Instant, timestamp
from memorix_data.metadata.visible import Visible
from memorix_data.rules.work import SECOND, Queue, Task, lease_lost, leased_address
from memorix_data.scope import Grant, Scope
from memorix_data.services.catalogs import Catalogs
from memorix_data.services.replies import Items
from memorix_data.services.search.warnings import explained
from memorix_data.services.wakeups import Wakeups
from memorix_data.services.work import shapes
from memorix_data.services.work.recipes import recipe_for, recipe_of, target_of
from memorix_data.services.work.review import Filter, Review
from memorix_data.storage import clock
from memorix_data.storage.driver import Client, Session
from memorix_data.storage.layout import Tenant
from memorix_data.storage.work import queues, tasks
from memorix_data.storage.work.inputs import FromReads, FromSources, Recipe
from memorix_data.storage.writing import fences
from memorix_data.storage.writing.writes import Writes

REVIEW_SECONDS = 8


class Work:
    def __init__(self, client: Client, catalogs: Catalogs, wakeups: Wakeups) -> None:
        self._client = client
        self._catalogs = catalogs
        self._wakeups = wakeups
        self._turns: WeakValueDictionary[Hashable, asyncio.Lock] = WeakValueDictionary()

    async def _working(self, scope: Scope) -> tuple[Tenant, Visible]:
        scope.require(Grant.READ)
        scope.require(Grant.WRITE)
        return Tenant(self._client, scope.org), await self._catalogs.visible(scope)

    def _turn(self, *key: Hashable) -> asyncio.Lock:
        return self._turns.setdefault(key, asyncio.Lock())

    async def claim(self, scope: Scope, request: shapes.ClaimRequest) -> shapes.Claimed:
        """Lease pending subjects that nobody holds. Their inputs and `basedOn` are of one moment."""
        review = await self._review(scope, request)
        queue, deadline = review.recipe.queue, time.monotonic() + request.wait
        next_in: float | None = None

        async def look() -> bool:
            nonlocal review, next_in
            # Claims that ran together would only conflict over the same tasks.
            async with self._turn(scope.org, queue):
                review = await self._review(scope, request)
                next_in = await review.run()
            return bool(review.leased)

        if not await look() and request.wait:
            # Of the claims that wait for the same tasks, only the first in line looks.
            line = self._turn(scope.org, queue, repr(request.where))
            with suppress(TimeoutError):
                await asyncio.wait_for(line.acquire(), deadline - time.monotonic())
                try:
                    await self._wakeups.until(scope.org, deadline - time.monotonic(), look, lambda: next_in)
                finally:
                    line.release()
        warnings = list(review.only.plan.warnings) if review.only else []
        if review.only and not review.leased:
            warnings += await explained(review.tenant, review.only.plan.mentions, ["/where"])
        return {"items": review.leased, "nextIn": next_in, "warnings": [each.to_json() for each in warnings]}

    async def _review(self, scope: Scope, request: shapes.ClaimRequest) -> Review:
        tenant, visible = await self._working(scope)
        target, variant = target_of(visible, request)
        _check_worker(scope, visible, Queue(target.object_type, target.id, variant))
        recipe, only = recipe_of(visible, target, variant, request.source), None
        if request.where:
            if not isinstance(recipe, FromSources):
                raise MemorixError.at(Code.BAD_REQUEST, "/where", "a function's queue takes no filter")
            only = Filter.on(visible, recipe.sources[0], request.where)
        deadline = time.monotonic() + REVIEW_SECONDS
        return Review(
            tenant, visible, scope.caller, recipe, deadline, request.limit, request.lease_seconds, only
        )

    async def extend(self, scope: Scope, request: shapes.ExtendRequest) -> shapes.Extended:
        task, _ = await self._holding(
            scope, request, lambda task, now: task.extended(now, request.lease_seconds)
        )
        return {"lease": request.lease, "until": timestamp(task.until)}

    async def fail(self, scope: Scope, request: shapes.FailRequest) -> shapes.GivenBack:
        task, now = await self._holding(scope, request, lambda task, now: task.failed(now, request.error))
        parked = task.is_parked(now)
        return {
            "attempt": task.attempts,
            "parked": parked,
            "retryIn": None if parked else (task.until - now) / SECOND,
        }

    async def _holding(
        self,
        scope: Scope,
        request: shapes.ExtendRequest | shapes.FailRequest,
        changed: Callable[[Task, Instant], Task],
    ) -> tuple[Task, Instant]:
        tenant, visible = await self._working(scope)
        address = leased_address(request.lease)
        if not visible.sees_row(address):
            raise lease_lost()
        _check_worker(scope, visible, Queue(address.object_type, address.content_type, address.variant))

        async def work(session: Session, writes: Writes, now: Instant) -> tuple[Task, Instant]:
            task = (await tasks.load(tenant, [address], session)).get(address)
            if task is None or task.lease != request.lease:
                raise lease_lost()
            tasks.save(writes, tenant, task := changed(task, now))
            return task, now

        return await queues.change(tenant, None, work)

    async def retry(self, scope: Scope, request: shapes.RetryRequest) -> shapes.Retried:
        """Free parked subjects. The operator may do that for any writer."""
        tenant, visible = await self._working(scope)
        target, variant = target_of(visible, request)
        queue = Queue(target.object_type, target.id, variant)
        if Grant.ADMIN not in scope.grants:
            _check_worker(scope, visible, queue)
        if not await queues.opened(tenant, queue):
            raise MemorixError(Code.NOT_FOUND, f"Nobody has claimed from {_name(queue)}.")
        freed = await tasks.free(tenant, queue, request.record_ids, await clock.now(self._client))
        if freed:
            await fences.pin(tenant, None)  # which wakes the claims that wait
        return {"retried": freed}

    async def status(self, scope: Scope) -> Items[shapes.QueueStatus]:
        """The queues whose targets the caller sees."""
        scope.require(Grant.READ)
        tenant, visible = Tenant(self._client, scope.org), await self._catalogs.visible(scope)
        deadline = time.monotonic() + REVIEW_SECONDS
        items = []
        for each in await queues.opened(tenant):
            if recipe := recipe_for(visible, each.queue):
                review = Review(tenant, visible, scope.caller, recipe, deadline)
                counting = await review.run() == 0 and time.monotonic() > deadline
                items.append(await _status(tenant, recipe, counting))
        return {"items": items}


async def _status(tenant: Tenant, recipe: Recipe, counting: bool) -> shapes.QueueStatus:
    queue, now = recipe.queue, await clock.now(tenant.client)
    counts, failed = await tasks.census(tenant, queue, now)
    return {
        "objectType": queue.object_type,
        "contentType": queue.content_type,
        "variant": queue.variant,
        "source": [name for name, _ in queue.sources],
        "functionId": recipe.function.id if isinstance(recipe, FromReads) else None,
        "pending": counts.get("pending", 0),
        "leased": counts.get("leased", 0),
        "parked": counts.get("parked", 0),
        "counting": counting,
        "errors": [
            {
                "recordId": task.address.record_id,
                "attempts": task.attempts,
                "parked": task.is_parked(now),
                "error": task.failure(now) or "",
            }
            for task in failed
        ],
    }


def _check_worker(scope: Scope, visible: Visible, queue: Queue) -> None:
    writer = visible.route(queue.object_type, queue.content_type).writer
    allowed = writer.get(queue.variant) if isinstance(writer, Mapping) else writer
    if allowed not in (None, scope.caller):
        message = f"Only {allowed!r} may work {_name(queue)}; the caller is {scope.caller!r}."
        raise MemorixError(Code.WRITER_NOT_OWNER, message)


def _name(queue: Queue) -> str:
    variant = f" (variant {queue.variant!r})" if queue.variant else ""
    return f"the queue {queue.object_type}/{queue.content_type}{variant}"
