"""What a content type's live records really hold."""

import asyncio
from dataclasses import dataclass

from pydantic import Field

from memorix_data.format.paths import Path
from memorix_data.format.shapes import Shape
from memorix_data.metadata.catalog import ContentType
from memorix_data.metadata.resolution import ELEMENTS
from memorix_data.planning.survey import MOST_PATHS, Held, marked_text, survey
from memorix_data.scope import Scope
from memorix_data.services.search.executor import Executor
from memorix_data.services.search.replies import HeldPath, HeldPaths
from memorix_data.services.search.warnings import sample
from memorix_data.storage.layout import Tenant
from memorix_data.storage.queries.read import Read

_IN_EVERY_RECORD = ("format", "objectType", "contentType", "dataCategory", "data", "concept", "_system")


class PathsRequest(Shape):
    object_type: str
    content_type: str | None = Field(None, description="The leading content type by default.")


@dataclass(frozen=True, slots=True)
class Paths:
    executor: Executor

    async def held(self, scope: Scope, request: PathsRequest) -> HeldPaths:
        """Those in `data` come first. A declared field that no sampled record has is listed too."""
        route = (await self.executor.visible(scope)).route(request.object_type, request.content_type)
        records = await sample(Read(Tenant(self.executor.client, scope.org)), route)
        found = await asyncio.to_thread(survey, records)
        truncated = len(found) == MOST_PATHS
        found = {each.path: Held() for each in route.fields} | found
        paths = sorted(
            (each for each in found if len(each) > 1 or each[0] not in _IN_EVERY_RECORD),
            key=lambda each: (each[0] != "data", each),
        )
        items = [_item(route, path, found[path], len(records)) for path in paths]
        return {"sampled": len(records), "items": items, "truncated": truncated}


def _item(route: ContentType, path: Path, held: Held, sampled: int) -> HeldPath:
    plain = tuple(each for each in path if each != ELEMENTS)
    return {
        "path": marked_text(path),
        "types": [name for name, _ in held.types.most_common()],
        "share": held.records / max(sampled, 1),
        "declared": any(each.path == plain for each in route.fields),
        "examples": list(held.examples.values()),
    }
