"""Pack changes that are safe only while a route has no rows."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from memorix_data.errors import Code, MemorixError
from memorix_data.format.paths import path_text
from memorix_data.metadata.catalog import Catalog, ContentType


@dataclass(frozen=True, slots=True)
class Displaced:
    """A stored route whose rows the new catalog could not reach, or would take for another's."""

    route: ContentType
    cause: str
    successor: ContentType | None
    """What is remembered of the route from now on; None once another has its collection."""

    def conflict(self) -> MemorixError:
        name = f"{self.route.object_type}/{self.route.id}"
        return MemorixError(
            Code.CATALOG_CONFLICT, f"{name} has stored records, so {self.cause}; purge them first."
        )


def displaced_routes(stored: Iterable[ContentType], catalog: Catalog) -> list[Displaced]:
    """`stored` are all the routes that the org has had, dropped ones included."""
    spelled = {(each.category, f"{each.object_type}-{each.id}"): each for each in catalog.content_types()}
    displaced = []
    for route in stored:
        owner = catalog.object_types.get(route.object_type)
        declared = owner.content_types.get(route.id) if owner else None
        category = owner.category if owner else route.category
        usurper = None if declared else spelled.get((category, f"{route.object_type}-{route.id}"))
        if category != route.category:
            cause = f"its dataCategory cannot change from {route.category} to {category}"
        elif usurper:
            cause = f"{usurper.object_type}/{usurper.id} cannot have the same collection"
        elif declared and _discriminator(declared) != _discriminator(route):
            cause = (
                f"its discriminator cannot change from {_discriminator(route)} to {_discriminator(declared)}"
            )
        else:
            continue
        displaced.append(
            Displaced(route, cause, None if usurper else declared or replace(route, category=category))
        )
    return displaced


def _discriminator(content_type: ContentType) -> str:
    return path_text(content_type.discriminator.path) if content_type.discriminator else "none"
