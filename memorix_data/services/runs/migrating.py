"""The run that an ensure starts: it migrates records, and finds the duplicates of a new unique field."""

from collections.abc import Iterator
from contextlib import aclosing
from dataclasses import dataclass
from functools import partial

from memorix_data.format.address import Address
from memorix_data.metadata.visible import Visible
from memorix_data.rules.commands import Command
from memorix_data.rules.conforming import CheckUnique, plan_migration
from memorix_data.rules.migrating import lacking
from memorix_data.services.catalogs import Catalogs
from memorix_data.services.runs.carrier import RUN_STEP, Assignment, Step, Steps
from memorix_data.storage import records
from memorix_data.storage.driver import Client
from memorix_data.storage.layout import Tenant, row_key


@dataclass(frozen=True, slots=True)
class Migrating:
    client: Client
    catalogs: Catalogs

    async def steps(self, assignment: Assignment) -> Steps:
        """A position is the number of a route, and the key of a row in it."""
        scope, (first, after) = assignment.scope, assignment.position or (0, "")
        tenant, work = Tenant(self.client, scope.org), assignment.request["routes"]
        self.catalogs.expire(scope.org)  # the run can be found before the lease of the old catalog has ended
        for number, (object_type, content_type, migrates, checks) in enumerate(work[first:], first):
            route = (await self.catalogs.visible(scope)).route(object_type, content_type)
            walk = records.walk(tenant, route, ["_system.writtenAt"], after if number == first else "")
            async with aclosing(walk) as pages:
                async for rows in pages:
                    due = [address for address, row in rows if checks or lacking(route, row)]
                    for start in range(0, len(due), RUN_STEP):
                        step = due[start : start + RUN_STEP]
                        plan = partial(_plan, step, scope.caller if migrates else None)
                        yield Step(plan, (number, row_key(step[-1].record_id, step[-1].variant)))


def _plan(addresses: list[Address], migrator: str | None, visible: Visible) -> Iterator[Command]:
    route = visible.route(addresses[0].object_type, addresses[0].content_type)
    for address in addresses:
        yield CheckUnique(route, address) if migrator is None else plan_migration(route, address, migrator)
