"""What a query's paths and conditions mean for one collection."""

from dataclasses import dataclass

from memorix_data.errors import pointer
from memorix_data.format.paths import Path
from memorix_data.format.values import MISSING, Json, type_name
from memorix_data.grammar.predicates import (
    AllOf,
    AnyOf,
    Cast,
    Comparison,
    Condition,
    Name,
    Not,
    Predicate,
    Term,
    all_of,
    invalid,
)
from memorix_data.metadata.catalog import Abstract, Binding, ContentType, Member
from memorix_data.metadata.fields import reaches_private
from memorix_data.planning.casts import cast_to
from memorix_data.planning.plan import PROPERTIES

_NOWHERE = ("unbound",)
"""No row has this root."""
_ENVELOPE_TYPES: dict[Path, str] = {
    ("recordId",): "string",
    **{("_system", key): "datetime" for key in ("createdAt", "modifiedAt", "observedAt", "writtenAt")},
}
_JSON_TYPES = {
    **dict.fromkeys(("string", "date", "datetime", "recordId"), "string"),
    **dict.fromkeys(("number", "integer"), "number"),
    **{each: each for each in ("boolean", "object", "array")},
}
_CASTS: dict[str | None, Cast] = {
    "string": "text",
    "number": "number",
    "integer": "number",
    "boolean": "boolean",
    "datetime": "datetime",
}


@dataclass(frozen=True, slots=True)
class Resolver:
    content_type: ContentType
    abstract: Abstract | None = None
    typed: bool = True
    """Whether an operand that is not of a field's declared type is refused."""

    @property
    def member(self) -> Member | None:
        return self.abstract.members[self.content_type.object_type] if self.abstract else None

    def shown_path(self, name: Name) -> Path:
        """Where the name is in a record as returned."""
        if name.rooted:
            return name.path
        is_property = self.abstract is not None and name.path[0] in self.abstract.properties
        return (PROPERTIES if is_property else "data", *name.path)

    def term(self, name: Name) -> Term:
        """A direct binding becomes the stored path, so that MongoDB can read it."""
        path = self.shown_path(name)
        if reaches_private(path):
            raise invalid(name.at, "private metadata cannot be filtered, sorted or grouped")
        if self.member and path[0] == PROPERTIES:
            path = self._bound_path(self.member.bindings.get(path[1])) or path
        declared = self._declared_type(name)
        if name.cast == "declared":
            return Term(path, _CASTS.get(declared))
        return Term(path, name.cast or ("datetime" if declared == "datetime" else None))

    def _bound_path(self, binding: Binding | None) -> Path | None:
        """None if the property has to be computed."""
        if binding is None:
            return _NOWHERE
        is_direct = binding.content_type == self.content_type.id and not binding.mapping
        return binding.path if is_direct and binding.path and not reaches_private(binding.path) else None

    def predicate(self, written: Predicate) -> Predicate:
        match written:
            case AllOf(parts):
                return all_of(map(self.predicate, parts))
            case AnyOf(parts):
                return AnyOf(tuple(map(self.predicate, parts)))
            case Not(part):
                return Not(self.predicate(part))
            case Condition():
                return self._comparisons(written)
        return written

    def _declared_type(self, name: Name) -> str | None:
        path = self.shown_path(name)
        if self.abstract and path[0] == PROPERTIES:
            return self.abstract.properties[path[1]].value_type
        fields = (each.value_type for each in self.content_type.fields if each.path == path)
        return next(fields, _ENVELOPE_TYPES.get(path))

    def _comparisons(self, leaf: Condition) -> Predicate:
        term = self.term(leaf.name)
        stored = Term(term.path)
        if leaf.operator == "exists":
            return Comparison(stored, "exists")
        if leaf.operator == "ne":
            differs = Not(self._comparisons(Condition(leaf.name, "eq", leaf.operand, leaf.at)))
            if leaf.name.cast is None or leaf.operand is None:
                return differs
            passes_cast = AnyOf((Not(Comparison(stored, "exists")), Comparison(term, "exists")))
            return all_of([passes_cast, differs])
        if leaf.operator == "in":
            return self._membership(leaf, term)
        term, operand = self._operand(leaf, term, leaf.operand, leaf.at)
        return Comparison(term, leaf.operator, operand)

    def _membership(self, leaf: Condition, term: Term) -> Predicate:
        if term.cast is None:
            # Each member of an abstract plans a long list again, so only one item of each type is checked.
            types = list(map(type, leaf.operand))
            for index in sorted(map(types.index, set(types))):
                self._operand(leaf, term, leaf.operand[index], leaf.at + pointer(index))
            return Comparison(term, "in", leaf.operand)
        by_term: dict[Term, list[Json]] = {}
        for index, item in enumerate(leaf.operand):
            compared, operand = self._operand(leaf, term, item, leaf.at + pointer(index))
            by_term.setdefault(compared, []).append(operand)
        parts = tuple(Comparison(compared, "in", operands) for compared, operands in by_term.items())
        return parts[0] if len(parts) == 1 else AnyOf(parts)

    def _operand(self, leaf: Condition, term: Term, operand: Json, at: str) -> tuple[Term, Json]:
        """The operand as it is compared, with the term that it is compared to."""
        stored = Term(term.path)
        if operand is None:
            return stored, None
        if self.typed:
            self._check_type(leaf, operand, at)
        if term.cast is None or leaf.operator in ("contains", "prefix"):
            return stored, operand
        converted = cast_to(term.cast, operand)
        if converted is MISSING and not self.typed and leaf.name.cast in (None, "declared"):
            return stored, operand
        if converted is MISSING:
            timestamp = "an RFC3339 timestamp with its zone, or a date"
            raise invalid(
                at, f"expected {timestamp if term.cast == 'datetime' else 'a ' + term.cast + ' value'}"
            )
        if term.cast == "text" and leaf.operator in ("eq", "in") and not _could_be_cast_text(converted):
            return stored, converted  # only the same string can match, and an index can find that
        return term, converted

    def _check_type(self, leaf: Condition, operand: Json, at: str) -> None:
        declared = self._declared_type(leaf.name)
        expected, given = _JSON_TYPES.get(declared or ""), type_name(operand)
        if expected in (None, given) or (expected == "array" and leaf.operator == "contains"):
            return
        if declared != "recordId" or given != "array":  # such a field may hold several ids
            raise invalid(at, f"type mismatch: the field is declared {declared}, and this is of type {given}")


def _could_be_cast_text(text: str) -> bool:
    return text in ("true", "false") or text.removeprefix("-")[:1].isdigit()
