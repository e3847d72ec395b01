"""A landing's payloads as commands. All are mapped before any is landed, to learn which are one record."""

from collections.abc import Callable, Sequence

from memorix_data.errors import Code, MemorixError
from memorix_data.format.limits import Limit
from memorix_data.metadata.visible import Visible
from memorix_data.pacing import paced
from memorix_data.rules.commands import Command
from memorix_data.rules.landing import Land, Lander
from memorix_data.rules.repeats import Repeats, Target
from memorix_data.rules.requests import LandRequest
from memorix_data.rules.sweeping import Tombstone
from memorix_data.rules.table_rows import RowLander
from memorix_data.services.batches import plan_each, steps
from memorix_data.services.writer import Plan
from memorix_data.storage import records
from memorix_data.storage.layout import Tenant


class Payloads:
    def __init__(self, visible: Visible, caller: str, request: LandRequest) -> None:
        if request.identity_hash and request.identity_path:
            raise MemorixError.at(Code.BAD_REQUEST, "/identityHash", "it excludes identityPath")
        self._visible = visible
        self._caller = caller
        self._request = request
        self._decimal_ids: set[str] = set()
        """The ids like `101.0` that these payloads spell, and that a stored record has."""
        self._kept: dict[int, Command] = {}

    async def survey(self, tenant: Tenant) -> Repeats:
        """Map every payload, and keep as many of the commands as memory allows."""
        targets: list[Target | None] = []
        room = Limit.MAPPED.most
        for step in steps(range(len(self._request.payloads))):
            lander, planned = await self._map(step)
            object_type = lander.content_type.object_type
            if taken := await records.ids_taken(tenant, object_type, lander.decimal_ids_avoided):
                self._decimal_ids |= taken
                lander, planned = await self._map(step)
            room -= lander.characters
            for index, command in zip(step, planned, strict=True):
                if isinstance(command, Land | Tombstone):
                    targets.append(Target(command.address, command.observed_at))
                    if room >= 0:
                        self._kept[index] = command
                else:
                    targets.append(None)
        return Repeats(self._request.payloads, targets)

    async def _map(self, step: Sequence[int]) -> tuple[Lander, list[Command | MemorixError]]:
        lander = self._lander(self._visible)
        plan = plan_each((self._request.payloads[index] for index in step), lambda _: lander.plan)
        return lander, await paced(plan(self._visible))

    def _lander(self, visible: Visible) -> Lander:
        kind = RowLander if self._request.rows else Lander
        return kind(visible, self._caller, self._request, self._decimal_ids)

    def plan(self, indexes: Sequence[int]) -> Plan:
        def planner(visible: Visible) -> Callable[[int], Command]:
            lander = self._lander(visible)
            kept = self._kept if visible.catalog is self._visible.catalog else {}
            return lambda index: kept.get(index) or lander.plan(self._request.payloads[index])

        return plan_each(indexes, planner)
