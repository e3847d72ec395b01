"""The eleven operations: each one's keys, the expressions inside it, its own faults, and how it runs.

A missing or null operand passes through, unless the operation exists to decide about it.
"""

import re
from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import Annotated, Literal, TypeAlias

from pydantic import AfterValidator, ConfigDict, Field

from memorix_data.format.paths import Path, parse_path, value_at
from memorix_data.format.shapes import Shape, Text, suggestion
from memorix_data.format.values import MISSING, Json, JsonObject
from memorix_data.mapping.budget import Budget, EvaluationError, check_item_count, size_of
from memorix_data.mapping.conversions import (
    CASTS,
    LONGEST_DATE,
    checked_date_format,
    shown,
    spelt,
    to_date,
    to_string,
)
from memorix_data.mapping.transforms import TRANSFORMS, Transform

Evaluator: TypeAlias = Callable[[Json, Budget], Json]
"""From what `$` stands for to the expression's value, or MISSING."""
Place: TypeAlias = tuple[str | int, ...]

_PLACEHOLDER = re.compile(r"\{\{ *([\w.-]+) *\}\}|\$?\{([\w.-]+)\}")
_STEPS_PER_DATE_FORMAT = 10


class Node(Shape):
    """Part of a declaration. Validation warns about the keys that it ignores."""

    model_config = ConfigDict(extra="ignore")


class Operation(Node):
    op: str

    @classmethod
    def operands(cls, node: JsonObject) -> Iterator[tuple[Place, Json]]:
        """The expressions directly inside `node`, even if its other keys are faulty."""
        for name, field in cls.model_fields.items():
            key = field.alias or name
            inner = node.get(key, MISSING)
            if key in ("expr", "when", "then", "else", "item", "predicate") and inner is not MISSING:
                yield (key,), inner
            elif key in ("exprs", "args") and isinstance(inner, list):
                yield from (((key, index), each) for index, each in enumerate(inner))
            elif key == "vars" and isinstance(inner, dict):
                yield from (((key, var), each) for var, each in inner.items())

    def faults(self) -> Iterator[tuple[Place, str]]:
        """What is wrong between keys that are each well-formed."""
        return iter(())

    @abstractmethod
    def compile(self) -> Evaluator: ...


def compile_expression(node: JsonObject) -> Evaluator:
    return OPERATIONS[node["op"]].model_validate(node).compile()


def _node_count(node: JsonObject) -> int:
    return 1 + sum(_node_count(operand) for _, operand in OPERATIONS[node["op"]].operands(node))


def _on_value(operand: JsonObject, convert: Evaluator) -> Evaluator:
    read = compile_expression(operand)

    def run(current: Json, budget: Budget) -> Json:
        value = read(current, budget)
        return value if value is MISSING or value is None else convert(value, budget)

    return run


def _literal(value: Json) -> Evaluator:
    size = size_of(value)

    def run(_: Json, budget: Budget) -> Json:
        budget.spend_characters(size)
        return value

    return run


def _paid_items(value: Json, steps_each: int, budget: Budget) -> list[Json]:
    if not isinstance(value, list):
        raise EvaluationError(f"expected an array, not {shown(value)}")
    check_item_count(len(value))
    budget.spend_steps(len(value) * steps_each)
    return value


class Read(Operation):
    path: Text

    @property
    def segments(self) -> Path:
        return () if self.path == "$" else parse_path(self.path.removeprefix("$."))

    def compile(self) -> Evaluator:
        path = self.segments
        return lambda current, _: value_at(current, path)


class Constant(Operation):
    value: Json

    def compile(self) -> Evaluator:
        return _literal(self.value)


class Cast(Operation):
    expr: Json
    to: Literal["string", "number", "boolean"]

    def compile(self) -> Evaluator:
        cast = CASTS[self.to]

        def convert(value: Json, budget: Budget) -> Json:
            result = cast(value, budget)
            budget.spend_characters(size_of(value))
            return result

        return _on_value(self.expr, convert)


class Date(Operation):
    expr: Json
    accepted_formats: Annotated[
        list[Annotated[str, Field(max_length=LONGEST_DATE), AfterValidator(checked_date_format)]],
        Field(min_length=1, max_length=32),
    ]

    def compile(self) -> Evaluator:
        formats = self.accepted_formats

        def convert(value: Json, budget: Budget) -> str:
            budget.spend_steps(_STEPS_PER_DATE_FORMAT * len(formats))
            return to_date(value, formats)

        return _on_value(self.expr, convert)


class Translate(Operation):
    expr: Json
    map: JsonObject
    default: Json = None

    def compile(self) -> Evaluator:
        read = compile_expression(self.expr)
        targets = {source: _literal(target) for source, target in self.map.items()}
        default = _literal(self.default) if "default" in self.model_fields_set else None

        def run(current: Json, budget: Budget) -> Json:
            value = read(current, budget)
            if value is MISSING:
                return MISSING
            target = default if isinstance(value, dict | list) else targets.get(to_string(value), default)
            if target is None and value is not None:
                raise EvaluationError(f"{shown(value)} is not in the enum's map, which has no default")
            return target(value, budget) if target else None

        return run


class Coalesce(Operation):
    exprs: Annotated[list[Json], Field(min_length=1)]

    def compile(self) -> Evaluator:
        choices = [compile_expression(node) for node in self.exprs]

        def run(current: Json, budget: Budget) -> Json:
            for read in choices:
                value = read(current, budget)
                if value is not MISSING and value is not None:
                    return value
            return MISSING

        return run


class Conditional(Operation):
    when: Json
    then: Json
    otherwise: Json = Field(None, alias="else")

    def compile(self) -> Evaluator:
        when, then = compile_expression(self.when), compile_expression(self.then)
        otherwise = compile_expression(self.otherwise) if self.otherwise else _literal(MISSING)
        return lambda current, budget: (then if when(current, budget) is True else otherwise)(current, budget)


class Template(Operation):
    template: str
    vars: JsonObject = Field(default_factory=dict)
    required_vars: list[str] | None = None

    def _placeholders(self) -> list[str]:
        return [doubled or single for doubled, single in _PLACEHOLDER.findall(self.template)]

    def faults(self) -> Iterator[tuple[Place, str]]:
        uses: list[tuple[Place, str]] = [(("template",), var) for var in dict.fromkeys(self._placeholders())]
        uses += [(("requiredVars", index), var) for index, var in enumerate(self.required_vars or ())]
        for place, var in uses:
            if var not in self.vars:
                yield place, f"{shown(var)} is not one of vars{suggestion(var, self.vars)}"

    def compile(self) -> Evaluator:
        reads = {var: compile_expression(node) for var, node in self.vars.items()}
        required = frozenset(reads if self.required_vars is None else self.required_vars)
        placeholders = self._placeholders()
        first, *following = _PLACEHOLDER.split(self.template)[::3]
        size = len(self.template)

        def run(current: Json, budget: Budget) -> Json:
            texts = {}
            for var, read in reads.items():
                value = read(current, budget)
                absent = value is MISSING or value is None
                if absent and var in required:
                    return value
                texts[var] = "" if absent else spelt(value, budget)
            budget.spend_steps(len(placeholders))
            pieces = [first]
            for var, literal in zip(placeholders, following, strict=True):
                pieces += (texts[var], literal)
            budget.spend_characters(size + sum(map(len, pieces)))
            return "".join(pieces)

        return run


class ArrayMap(Operation):
    expr: Json
    item: Json

    def compile(self) -> Evaluator:
        item, steps = compile_expression(self.item), _node_count(self.item)

        def convert(value: Json, budget: Budget) -> list[Json]:
            elements = _paid_items(value, steps, budget)
            return [mapped for element in elements if (mapped := item(element, budget)) is not MISSING]

        return _on_value(self.expr, convert)


class ArrayFilter(Operation):
    expr: Json
    predicate: Json

    def compile(self) -> Evaluator:
        keeps, steps = compile_expression(self.predicate), _node_count(self.predicate)

        def convert(value: Json, budget: Budget) -> list[Json]:
            return [
                element for element in _paid_items(value, steps, budget) if keeps(element, budget) is True
            ]

        return _on_value(self.expr, convert)


class Call(Operation):
    name: str
    version: Json
    args: list[Json] = Field(default_factory=lambda: [{"op": "path", "path": "$"}])

    def _transform(self) -> Transform | None:
        versions = TRANSFORMS[self.name].items()
        return next((each for version, each in versions if str(version) == str(self.version)), None)

    def faults(self) -> Iterator[tuple[Place, str]]:
        if self.name not in TRANSFORMS:
            hint = suggestion(self.name, TRANSFORMS) or f"; the transforms are {', '.join(TRANSFORMS)}"
            yield ("name",), f"unknown transform {shown(self.name)}{hint}"
        elif (transform := self._transform()) is None:
            known = ", ".join(map(str, TRANSFORMS[self.name]))
            yield ("version",), f"{self.name} has version {known}, not {shown(self.version)}"
        elif not transform.least_args <= len(self.args) <= transform.most_args:
            counts = " or ".join(map(str, range(transform.least_args, transform.most_args + 1)))
            yield ("args",), f"{self.name} takes {counts} args, not {len(self.args)}"

    def compile(self) -> Evaluator:
        transform = TRANSFORMS[self.name][int(self.version)]
        reads = [compile_expression(node) for node in self.args]

        def run(current: Json, budget: Budget) -> Json:
            values = [read(current, budget) for read in reads]
            if not transform.sees_absence:
                for value in values:
                    if value is MISSING or value is None:
                        return value
            return transform.apply(budget, *values)

        return run


OPERATIONS: dict[str, type[Operation]] = {
    "path": Read,
    "constant": Constant,
    "cast": Cast,
    "date": Date,
    "enum": Translate,
    "coalesce": Coalesce,
    "conditional": Conditional,
    "template": Template,
    "array.map": ArrayMap,
    "array.filter": ArrayFilter,
    "transform": Call,
}


class Output(Node):
    """A value of `map` in its long form."""

    expr: Json
    required: bool = False


class Reverse(Node):
    expr: Json
    target_path: Text


def is_long_form(entry: Json) -> bool:
    return isinstance(entry, dict) and "op" not in entry and ("expr" in entry or "required" in entry)
