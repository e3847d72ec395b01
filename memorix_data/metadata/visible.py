"""The part of a catalog that one caller sees. The rules inside it are always the whole org's."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Protocol, TypeVar

from memorix_data.errors import Code, MemorixError
from memorix_data.format.address import RESERVED_CONTENT_TYPE, Address, is_type_id
from memorix_data.format.shapes import suggestion
from memorix_data.metadata.catalog import (
    Abstract,
    Catalog,
    ContentType,
    DeclaredMapping,
    DeclaredRollup,
    ObjectType,
    Relationship,
    View,
)


class _Declared(Protocol):
    @property
    def agents(self) -> frozenset[str] | None: ...


DeclaredT = TypeVar("DeclaredT", bound=_Declared)


@dataclass(frozen=True, slots=True)
class Visible:
    catalog: Catalog
    agent_ids: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        for agent_id in self.agent_ids or ():
            if agent_id not in self.catalog.packs:
                raise MemorixError(Code.AGENT_NOT_FOUND, f"No agent {agent_id!r} is installed in this org.")

    def sees(self, declared: _Declared) -> bool:
        agents = declared.agents
        return self.agent_ids is None or agents is None or not agents.isdisjoint(self.agent_ids)

    def sees_row(self, address: Address) -> bool:
        """Whether the address's content type is declared, and by one of this caller's agents."""
        owner = self.catalog.object_types.get(address.object_type)
        content_type = owner.content_types.get(address.content_type) if owner else None
        return content_type is not None and self.sees(content_type)

    def only(self, declared: Mapping[str, DeclaredT]) -> dict[str, DeclaredT]:
        """The entries of one of the catalog's tables that this caller sees."""
        return {name: each for name, each in declared.items() if self.sees(each)}

    def object_type(self, name: str) -> ObjectType:
        if name not in self.catalog.object_types and not is_type_id(name):
            raise MemorixError(Code.ROUTE_UNSAFE_OBJECT_TYPE, f"{name[:100]!r} cannot name an object type.")
        return self._find(self.catalog.object_types, name, "object type", Code.ROUTE_UNKNOWN_OBJECT_TYPE)

    def route(self, object_type: str, content_type: str | None = None) -> ContentType:
        """The content type addressed; by default the leading one, else the first that the caller sees."""
        owner = self.object_type(object_type)
        if content_type is None:
            seen = self.only(owner.content_types)
            return seen.get(owner.leading) or next(iter(seen.values()))
        if content_type == RESERVED_CONTENT_TYPE:
            raise MemorixError(Code.ROUTE_RESERVED_RELATIONSHIPS, "'relationships' is not a content type.")
        if content_type not in owner.content_types and not is_type_id(content_type):
            message = f"{content_type[:100]!r} cannot name a content type."
            raise MemorixError(Code.ROUTE_UNSAFE_CONTENT_TYPE, message)
        kind = f"content type of {object_type!r} named"
        return self._find(owner.content_types, content_type, kind, Code.ROUTE_UNKNOWN_CONTENT_TYPE)

    def abstract(self, name: str) -> Abstract:
        """An abstract or platform interface, with only the members and bindings that this caller sees."""
        abstract = self._find(self.catalog.abstracts, name, "abstract type", Code.NOT_FOUND)
        if self.agent_ids is None:
            return abstract
        members = {}
        for object_type, member in abstract.members.items():
            seen = self.only(self.catalog.object_types[object_type].content_types)
            if member.content_type in seen:
                bindings = {key: each for key, each in member.bindings.items() if each.content_type in seen}
                members[object_type] = replace(member, bindings=bindings)
        return replace(abstract, members=members)

    def relationship(self, name: str, code: Code = Code.RELATIONSHIP_INVALID) -> Relationship:
        return self._find(self.catalog.relationships, name, "relationship definition", code)

    def mapping(self, name: str) -> DeclaredMapping:
        return self._find(self.catalog.mappings, name, "mapping", Code.NOT_FOUND)

    def view(self, name: str) -> View:
        return self._find(self.catalog.views, name, "view", Code.NOT_FOUND)

    def rollup(self, name: str) -> DeclaredRollup:
        return self._find(self.catalog.rollups, name, "analytics entry", Code.NOT_FOUND)

    def _find(self, declared: Mapping[str, DeclaredT], name: str, kind: str, code: Code) -> DeclaredT:
        found = declared.get(name)
        if found is None or not self.sees(found):
            hint = suggestion(name, self.only(declared)) or "."
            raise MemorixError(code, f"There is no {kind} {name[:100]!r}{hint}")
        return found
