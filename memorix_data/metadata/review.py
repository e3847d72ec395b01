"""A pack under review: its parts, read whatever their shape; what it may refer to; and the findings."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from memorix_data.errors import Issue, pointer
from memorix_data.format.shapes import suggestion
from memorix_data.format.values import Json, JsonObject
from memorix_data.metadata.fields import binding_path, reaches_private
from memorix_data.metadata.platform import INTERFACES

MOST_FINDINGS = 500
_MOST_CANDIDATES = 200


@dataclass(frozen=True, slots=True)
class Node:
    """An object in a pack. A value of the wrong type reads as absent: the shape has reported it already."""

    value: JsonObject
    path: str = ""

    def at(self, *keys: str | int) -> str:
        return self.path + pointer(*keys)

    def has(self, key: str) -> bool:
        return self.value.get(key) is not None

    def text(self, key: str) -> str:
        found = self.value.get(key)
        return found if isinstance(found, str) else ""

    def array(self, key: str) -> list[Json]:
        found = self.value.get(key)
        return found if isinstance(found, list) else []

    def child(self, key: str) -> "Node":
        found = self.value.get(key)
        return Node(found if isinstance(found, dict) else {}, self.at(key))

    def each(self, key: str) -> list["Node"]:
        entries = enumerate(self.array(key))
        return [Node(entry, self.at(key, index)) for index, entry in entries if isinstance(entry, dict)]

    def texts(self, key: str) -> Iterator[tuple[str, str]]:
        """Each non-empty string of an array, after its pointer."""
        for index, entry in enumerate(self.array(key)):
            if isinstance(entry, str) and entry:
                yield self.at(key, index), entry


def nearest(word: str, known: Iterable[str]) -> str:
    """`suggestion`, at a cost that does not grow with the pack."""
    return suggestion(word, (name[:100] for name, _ in zip(known, range(_MOST_CANDIDATES), strict=False)))


class Review:
    """Collects errors and warnings. Names resolve in the pack first, then in the org's other packs."""

    def __init__(self, pack: JsonObject, others: Iterable[JsonObject]) -> None:
        self.pack = Node(pack)
        self.others = [Node(other) for other in others if other.get("agentId") != pack.get("agentId")]
        self.issues: dict[tuple[str, str], Issue] = {}
        self.warnings: dict[tuple[str, str], Issue] = {}
        self.own_object_types = {owner.text("id") for owner in self.pack.each("objectTypes")}
        self.content_types: dict[str, dict[str, Node]] = {}
        self.properties: dict[str, dict[str, Node]] = {
            name: {key: Node({"valueType": each.value_type}) for key, each in properties.items()}
            for name, properties in INTERFACES.items()
        }
        self.mappings: dict[str, Node] = {}
        self.sources: dict[str, Node] = {}
        for each in (self.pack, *self.others):
            for owner in each.each("objectTypes"):
                _index(self.content_types.setdefault(owner.text("id"), {}), owner.each("contentTypes"))
            for abstract in each.each("abstractTypes"):
                _index(self.properties.setdefault(abstract.text("id"), {}), abstract.each("properties"))
            _index(self.mappings, each.each("mappings"))
            _index(self.sources, each.each("sources"))

    def error(self, path: str, code: str, message: str) -> None:
        if len(self.issues) < MOST_FINDINGS:
            self.issues.setdefault((path, code), Issue(path, code, message))

    def warn(self, path: str, code: str, message: str) -> None:
        if len(self.warnings) < MOST_FINDINGS:
            self.warnings.setdefault((path, code), Issue(path, code, message))

    def hint(self, word: str, known: Iterable[str]) -> str:
        """The nearest known word, while findings are few: the search for it is the dear part of a review."""
        return nearest(word, known) if len(self.issues) + len(self.warnings) < MOST_FINDINGS // 5 else ""

    def unique(self, entries: Iterable[Node], key: str = "id") -> None:
        seen: dict[str, str] = {}
        for entry in entries:
            name = entry.text(key)
            if name and seen.setdefault(name, entry.path) != entry.path:
                self.error(
                    entry.at(key), "META-DUPLICATE", f"{name[:100]!r} is already declared at {seen[name]}"
                )

    def refer(self, path: str, name: str, kind: str) -> None:
        """Warn of a name that no pack declares. Another pack may yet be installed that does."""
        tables: dict[str, tuple[str, Mapping[str, object]]] = {
            "object type": ("META-REF-OBJECT", self.content_types),
            "abstract type": ("META-REF-ABSTRACT", self.properties),
            "source": ("META-REF-SOURCE", self.sources),
        }
        code, known = tables[kind]
        if name and name not in known:
            self.warn(path, code, f"no pack declares the {kind} {name[:100]!r}{self.hint(name, known)}")

    def refer_to_content(self, node: Node, object_type: str) -> None:
        """An unknown `contentType` is an error on the pack's own object type, and a warning on another's."""
        name, known = node.text("contentType"), self.content_types.get(object_type)
        if name and known is not None and name not in known:
            report = self.error if object_type in self.own_object_types else self.warn
            message = f"{object_type[:100]!r} has no content type {name[:100]!r}{self.hint(name, known)}"
            report(node.at("contentType"), "META-REF-CONTENT", message)

    def refer_to_route(self, node: Node) -> None:
        self.refer(node.at("objectType"), node.text("objectType"), "object type")
        self.refer_to_content(node, node.text("objectType"))

    def path(self, at: str, text: str) -> None:
        if "\0" in text:
            self.error(at, "META-PATH", "no key can hold NUL, so this path reaches nothing")
        elif reaches_private(binding_path(text)):
            self.error(at, "META-PATH", "a declared path cannot reach _metadata.private")


def _index(table: dict[str, Node], entries: Iterable[Node]) -> None:
    for entry in entries:
        table.setdefault(entry.text("id"), entry)
