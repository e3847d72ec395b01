"""`with`: the other records of a page's subjects."""

from collections.abc import Iterator, Sequence

from memorix_data.errors import pointer
from memorix_data.format.address import Subject
from memorix_data.format.values import Json, JsonObject
from memorix_data.planning.plan import Plan, Siblings
from memorix_data.services.search.pages import Hit, Page, size_of
from memorix_data.services.search.reading import Reading
from memorix_data.services.search.warnings import unselected
from memorix_data.storage.failures import too_expensive
from memorix_data.storage.queries.subjects import by_object_type

_MOST_SIBLINGS = 100_000


async def attach_siblings(reading: Reading, entries: Sequence[Siblings], page: Page, budget: int) -> None:
    """Give each record all its siblings. The page is cut short until they fit in `budget` bytes."""
    while (found := await _read(reading, entries, page.hits, budget)) is None:
        if len(page.hits) == 1:
            raise too_expensive("size limit of one page; narrow with by select or variant")
        half = len(page.hits) // 2
        page.hits, page.following = page.hits[:half], page.hits[half]
    for hit, siblings in zip(page.hits, found, strict=True):
        hit.record["with"] = siblings


async def _read(
    reading: Reading, entries: Sequence[Siblings], hits: list[Hit], budget: int
) -> list[JsonObject] | None:
    found = {
        _subject(hit): {entry.content_type: dict[str, JsonObject]() for entry in entries} for hit in hits
    }
    for entry in entries:
        named = by_object_type(found).items()
        sources = tuple(entry.sources[name].among(ids) for name, ids in named if name in entry.sources)
        page = await reading.page(Plan(sources, _MOST_SIBLINGS), budget=budget)
        if page.following:
            return None
        for hit in page.hits:
            held = found[_subject(hit)][entry.content_type]
            held[hit.key] = _merged(held.get(hit.key), hit.record)
    siblings = [{name: list(each.values()) for name, each in found[_subject(hit)].items()} for hit in hits]
    # A subject's siblings are repeated for each of its records, so they are weighed one by one.
    return siblings if all((budget := budget - size_of(each)) >= 0 for each in siblings) else None


def _merged(earlier: Json, later: Json) -> Json:
    """Two entries may select different paths of one record."""
    if isinstance(earlier, dict) and isinstance(later, dict):
        return earlier | {key: _merged(earlier.get(key), value) for key, value in later.items()}
    return later


def _subject(hit: Hit) -> Subject:
    return Subject(hit.address.object_type, hit.address.record_id)


def fruitless_siblings(entries: Sequence[Siblings], page: Page) -> Iterator[str]:
    for index, entry in enumerate(entries):
        records = [each for hit in page.hits for each in hit.record["with"][entry.content_type]]
        yield from unselected(entry.sources.values(), records, pointer("with", index))
