"""`extensions.search`: which text of a content type is searched by keyword, and in which language."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from memorix_data.errors import MemorixError
from memorix_data.format.shapes import Shape, Text, parse
from memorix_data.format.values import JsonObject
from memorix_data.metadata.catalog import Searched
from memorix_data.metadata.fields import field_path, reaches_private
from memorix_data.metadata.review import Node, Review

Language = Literal[
    "arabic", "danish", "dutch", "english", "finnish", "french", "german", "greek", "hungarian", "italian",
    "norwegian", "portuguese", "romanian", "russian", "spanish", "swedish", "tamil", "turkish", "none",
]  # fmt: skip


class _Entry(Shape):
    model_config = ConfigDict(extra="ignore")

    object_type: Text
    content_type: Text
    paths: Annotated[list[Text], Field(min_length=1)] | None = None
    language: Language | None = None


def _nodes(pack: Node) -> list[Node]:
    return pack.child("extensions").each("search")


def search_entries(pack: JsonObject) -> Iterator[tuple[tuple[str, str], Searched]]:
    """By route, the entries that have their shape: other tools' packs may use the key in their own way."""
    for node in _nodes(Node(pack)):
        with suppress(MemorixError):
            entry, usual = parse(_Entry, node.value), Searched()
            paths = tuple(dict.fromkeys(map(field_path, entry.paths or ())))
            searched = Searched(paths or usual.paths, entry.language or usual.language)
            yield (entry.object_type, entry.content_type), searched


def searched_by_route(packs: Iterable[JsonObject]) -> dict[tuple[str, str], Searched]:
    """Of several entries for one content type, the first installed counts."""
    return dict(reversed([entry for pack in packs for entry in search_entries(pack)]))


def check_search(review: Review) -> None:
    """Only warnings, since a pack with any such entry has always installed."""
    declarers = {
        route: other.text("agentId") for other in review.others for route, _ in search_entries(other.value)
    }
    for node in _nodes(review.pack):
        try:
            entry = parse(_Entry, node.value)
        except MemorixError as error:
            for issue in error.issues:
                review.warn(node.path + issue.path, "META-NOT-RUN", f"the entry is ignored: {issue.message}")
            continue
        route = entry.object_type, entry.content_type
        if entry.content_type not in review.content_types.get(entry.object_type, ()):
            review.warn(node.path, "META-NOT-RUN", f"no pack declares {'/'.join(route)[:200]!r}")
        elif route in declarers:
            message = f"{declarers[route]!r} has an entry for this content type too; only the first counts"
            review.warn(node.path, "META-NOT-RUN", message)
        declarers[route] = review.pack.text("agentId")
        for at, text in node.texts("paths"):
            if reaches_private(field_path(text)):
                review.warn(at, "META-NOT-RUN", "private metadata is never searched")
