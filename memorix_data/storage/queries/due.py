"""Finding the rows that background work has to visit. No request waits, so it may take long."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from memorix_data.format.address import Address
from memorix_data.grammar.predicates import Predicate
from memorix_data.metadata.catalog import ContentType
from memorix_data.planning.plan import Source
from memorix_data.storage import driver
from memorix_data.storage.layout import Tenant, split_row_key
from memorix_data.storage.queries.read import Read
from memorix_data.storage.queries.rows import matching

_SEARCH_MILLISECONDS = 600_000


async def addresses_passing(
    tenant: Tenant, route: ContentType, where: Predicate
) -> AsyncGenerator[list[Address], None]:
    """Of live rows, in whatever order an index gives them."""
    pipeline = [*matching(Read(tenant), Source(route, where=where)), {"$project": {"_id": 1}}]
    async with aclosing(driver.batches(tenant.rows(route), pipeline, _SEARCH_MILLISECONDS)) as batches:
        async for rows in batches:
            yield [Address(route.object_type, route.id, *split_row_key(row["_id"])) for row in rows]
