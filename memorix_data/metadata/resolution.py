"""What a query's paths and conditions mean for one collection."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import assert_never

from memorix_data.errors import pointer
from memorix_data.format.paths import Path
from memorix_data.format.values import MISSING, Json, type_name
from memorix_data.grammar.conditions import VARIANT
from memorix_data.grammar.evaluation import matchable_types
from memorix_data.grammar.predicates import (
    PROPERTIES,
    AnyElement,
    AnyOf,
    Comparison,
    Condition,
    Has,
    Join,
    Leaf,
    Name,
    Not,
    Predicate,
    Related,
    SomeElement,
    Term,
    all_of,
    invalid,
    rewritten,
)
from memorix_data.metadata.catalog import Abstract, Binding, ContentType, Member
from memorix_data.metadata.fields import reaches_private
from memorix_data.operators.casts import CASTS, CastName, cast_to
from memorix_data.operators.table import IGNORING_CASE, OPERATORS

ELEMENTS = "\0"
"""In a mention's path, stands for each element of an array. No key holds NUL."""

_NOWHERE = ("unbound",)
"""No row has this root."""
_ENVELOPE_TYPES: dict[Path, str] = {
    **{(root,): "string" for root in ("recordId", "objectType", "contentType", "dataCategory", *VARIANT)},
    ("revision",): "number",
    **{("_system", key): "datetime" for key in ("createdAt", "modifiedAt", "observedAt", "writtenAt")},
}
_JSON_TYPES = {
    **dict.fromkeys(("string", "date", "datetime", "recordId"), "string"),
    **dict.fromkeys(("number", "integer"), "number"),
    **{each: each for each in ("boolean", "object", "array")},
}
TIMES: dict[str | None, CastName] = {"datetime": "datetime", "date": "date"}
_CASTS: dict[str | None, CastName] = {
    **TIMES,
    "string": "text",
    "number": "number",
    "integer": "number",
    "boolean": "boolean",
}
_SHORT_DAY = re.compile(r"\A([0-9]{4})-([0-9]{1,2})-([0-9]{1,2})(?![0-9])")


@dataclass(frozen=True, slots=True)
class Mention:
    """A path that a query reads, kept so that an answer with nothing in it can be explained."""

    content_type: ContentType
    name: Name
    term: Term
    """From the record's root, through `ELEMENTS`."""
    is_declared: bool
    types: frozenset[str] = frozenset()
    """What the value has to be, once cast; none if anything will do."""
    at: str = ""
    """Where those types are asked for."""


def _no_joins(_: "Resolver", leaf: Has | Related) -> Predicate:
    raise invalid(
        (leaf.sibling if isinstance(leaf, Has) else leaf.way).at, "only the record's own values can be read"
    )


@dataclass(frozen=True, slots=True)
class Resolver:
    content_type: ContentType
    abstract: Abstract | None = None
    typed: bool = True
    """Whether an operand that is not of a field's declared type is refused."""
    join: Callable[["Resolver", Has | Related], Predicate] = _no_joins
    mentions: list[Mention] = field(default_factory=list)
    array: Path = ()
    """Inside `$any`, the stored path to the elements at which names start."""
    unwound: tuple[Path, ...] = ()
    """The stored paths of the arrays of which a row has one element each."""

    @property
    def member(self) -> Member | None:
        return self.abstract.members[self.content_type.object_type] if self.abstract else None

    def shown_path(self, name: Name) -> Path:
        """Where the name is in a record as returned."""
        if name.rooted:
            return name.path
        is_property = self.abstract is not None and name.path[0] in self.abstract.properties
        if is_property and len(name.path) > 1:  # `owner.name` is inside data, unless `owner` is unwound
            is_property = self._term(replace(name, path=name.path[:1])).path in self.unwound
        return (PROPERTIES if is_property else "data", *name.path)

    def term(self, name: Name, types: frozenset[str] = frozenset(), *, as_stored: bool = False) -> Term:
        """The term that reads the name, whose value should have one of `types`."""
        term = Term(self._term(name).path) if as_stored else self._term(name)
        self.mention(name, term, types, name.at)
        return term

    def selected(self, name: Name) -> Path:
        path = self.shown_path(name)
        if path != (PROPERTIES,) and path[0] not in ("_metadata", "_markdown"):  # no sample holds these
            self.term(name)
        return path

    def mention(self, name: Name, term: Term, types: frozenset[str], at: str) -> None:
        path = self._through_arrays(self.array + term.path)
        if path[0] == "_id" or (path in _ENVELOPE_TYPES and len(path) == 1):
            return
        plain = tuple(each for each in path if each != ELEMENTS)
        is_declared = (
            path in _ENVELOPE_TYPES
            or path[0] == PROPERTIES
            or self.shown_path(name)[:1] + self.shown_path(name)[2:] == (PROPERTIES,)
            or any(each.path[: len(plain)] == plain for each in self.content_type.fields)
        )
        self.mentions.append(Mention(self.content_type, name, Term(path, term.cast), is_declared, types, at))

    def _through_arrays(self, path: Path) -> Path:
        for array in sorted(self.unwound, key=len, reverse=True):
            if path[: len(array)] == array:
                path = (*array, ELEMENTS, *path[len(array) :])
        return path

    def _term(self, name: Name) -> Term:
        """A direct binding becomes the stored path, so that MongoDB can read it."""
        path = self.shown_path(name)
        if not self.array:
            if path == VARIANT:
                return Term(("_id",), "variant")
            if reaches_private(path):
                raise invalid(name.at, "private metadata cannot be filtered, sorted or grouped")
            if self.member and path[0] == PROPERTIES:
                bound = self._bound_path(self.member.bindings.get(path[1]))
                path = bound + path[2:] if bound else path
        declared = self._declared_type(name)
        if name.cast == "declared":
            return Term(path, _CASTS.get(declared))
        return Term(path, name.cast or TIMES.get(declared))

    def _bound_path(self, binding: Binding | None) -> Path | None:
        """None if the property has to be computed."""
        if binding is None:
            return _NOWHERE
        is_direct = binding.content_type == self.content_type.id and not binding.mapping
        return binding.path if is_direct and binding.path and not reaches_private(binding.path) else None

    def _declared_type(self, name: Name) -> str | None:
        """Of an array's element, it is what `datetime[]` says, or a type that is not itself an array's."""
        path = tuple(each for each in self.array + self.shown_path(name) if each != ELEMENTS)
        if self.abstract and path[0] == PROPERTIES:
            declared = self.abstract.properties[path[1]].value_type if len(path) == 2 else None
        else:
            fields = (each.value_type for each in self.content_type.fields if each.path == path)
            declared = next(fields, _ENVELOPE_TYPES.get(path))
        if declared and ((self.array and not name.path) or path in self.unwound):
            return None if declared in ("array", "object") else declared.removesuffix("[]")
        return declared

    def predicate(self, written: Predicate) -> Predicate:
        return rewritten(written, self._leaf)

    def _leaf(self, leaf: Leaf) -> Predicate:
        match leaf:
            case Condition(name, operator, operand, at):
                compared = self._comparisons(leaf)
                if operator.startswith("contains") and self._holds_times_like(name, operand):
                    element = Condition(Name((), at, rooted=True), "eq", operand, at)
                    return AnyOf((compared, self._leaf(AnyElement(name, element))))
                return compared
            case AnyElement(name, part):
                array = self._term(name).path
                self.mention(name, Term(array), frozenset({"array"}), name.at)
                within = replace(self, array=(*self.array, *array, ELEMENTS))
                return SomeElement(Term(array), within.predicate(part))
            case Has() | Related():
                return self.join(self, leaf)
            case Comparison() | SomeElement() | Join():
                return leaf
            case _:
                assert_never(leaf)

    def _holds_times_like(self, name: Name, operand: Json) -> bool:
        is_time = cast_to("datetime", _padded(operand)) is not MISSING
        return is_time and self._declared_type(name) in ("datetime[]", "date[]")

    def _comparisons(self, leaf: Condition) -> Predicate:
        term = self._term(leaf.name)
        if leaf.operator == "ne":
            differs = Not(self._comparisons(replace(leaf, operator="eq")))
            if leaf.name.cast is None or leaf.operand is None:
                return differs
            passes_cast = AnyOf((Not(Comparison(Term(term.path), "exists")), Comparison(term, "exists")))
            return all_of([passes_cast, differs])
        if term.cast in TIMES:  # a time has no case
            exact = leaf.operator.removesuffix(IGNORING_CASE)
            leaf = leaf if OPERATORS[exact].reads_as_stored else replace(leaf, operator=exact)
        if OPERATORS[leaf.operator].takes_list:
            parts = self._membership(leaf, term)
        else:
            parts = (Comparison(*self._operand(leaf, term, leaf.operand, leaf.at)),)
        for part in parts[:1]:
            types = matchable_types(part) if len(parts) == 1 else frozenset()
            self.mention(leaf.name, part.term, types, leaf.at)
        if term.cast == "date" and leaf.operator in ("eq", "in"):  # a stored 2025-3-1 is at least itself
            operands = leaf.operand if leaf.operator == "in" else [leaf.operand]
            if short := [each for each in operands if _padded(each) != each]:
                parts += (Comparison(Term(term.path), "in", short),)
        return parts[0] if len(parts) == 1 else AnyOf(parts)

    def _membership(self, leaf: Condition, term: Term) -> tuple[Comparison, ...]:
        if term.cast in (None, "size", "variant"):
            # Each member of an abstract plans a long list again, so only one item of each type is checked.
            types = list(map(type, leaf.operand))
            for index in sorted(map(types.index, set(types))):
                self._operand(leaf, term, leaf.operand[index], leaf.at + pointer(index))
            return (Comparison(term, leaf.operator, leaf.operand),)
        by_term: dict[Term, list[Json]] = {}
        for index, item in enumerate(leaf.operand):
            compared, _, operand = self._operand(leaf, term, item, leaf.at + pointer(index))
            by_term.setdefault(compared, []).append(operand)
        return tuple(Comparison(compared, leaf.operator, operands) for compared, operands in by_term.items())

    def _operand(self, leaf: Condition, term: Term, operand: Json, at: str) -> tuple[Term, str, Json]:
        """The operand as it is compared, with the term that it is compared to."""
        stored, operator = Term(term.path), leaf.operator
        if self.typed and operand is not None and term.cast != "size":
            self._check_type(leaf, operand, at)
        if term.cast in (None, "size", "variant"):
            return term, operator, operand
        if operand is None or OPERATORS[operator].reads_as_stored:
            return stored, operator, operand
        assert term.cast is not None
        converted = cast_to(term.cast, _padded(operand) if term.cast in TIMES else operand)
        if converted is MISSING and not self.typed and leaf.name.cast in (None, "declared"):
            return stored, operator, operand
        if converted is MISSING:
            raise invalid(at, f"expected {CASTS[term.cast].expected}")
        if term.cast == "text" and operator in ("eq", "in") and not _could_be_cast_text(converted):
            return stored, operator, converted  # only the same string can match, and an index can find that
        return term, operator, converted

    def _check_type(self, leaf: Condition, operand: Json, at: str) -> None:
        declared = self._declared_type(leaf.name)
        expected, given = _JSON_TYPES.get(declared or ""), type_name(operand)
        if expected in (None, given) or (expected == "array" and leaf.operator.startswith("contains")):
            return
        if declared != "recordId" or given != "array":  # such a field may hold several ids
            raise invalid(at, f"type mismatch: the field is declared {declared}, and this is of type {given}")


def _padded(operand: Json) -> Json:
    """People type 2025-3-1."""
    if not isinstance(operand, str):
        return operand
    return _SHORT_DAY.sub(lambda found: "-".join(each.zfill(2) for each in found.groups()), operand)


def _could_be_cast_text(text: str) -> bool:
    return text in ("true", "false") or text.removeprefix("-")[:1].isdigit()
