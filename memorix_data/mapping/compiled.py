"""A valid declaration as closures: execute, simulate and reverse."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from memorix_data.errors import Code, Issue, MemorixError, pointer
from memorix_data.format.paths import parse_path
from memorix_data.format.values import MISSING, Json, JsonObject
from memorix_data.mapping.budget import Budget, EvaluationError, size_of
from memorix_data.mapping.operations import Evaluator, Read, compile_expression, is_long_form

_SMALL = frozenset({int, float, bool})


@dataclass(frozen=True, slots=True)
class _Output:
    path: str
    evaluate: Evaluator
    required: bool
    copies: str | None = None
    """The input's key, if it only reads that."""

    def value(self, source: Json, budget: Budget) -> Json:
        try:
            value = self.evaluate(source, budget)
            # Outputs share their input's values, so many of them can be small here and huge once written.
            budget.spend_characters(len(value) if type(value) is str else size_of(value))
        except EvaluationError as error:
            raise self._failure(str(error)) from None
        except RecursionError:
            raise self._failure("the value is nested too deeply") from None
        if value is MISSING and self.required:
            raise self._failure("it is required, but the input has no value for it")
        if budget.caution:
            budget.warnings.append(Issue(pointer(*parse_path(self.path)), "MAPPING_LOSSY", budget.caution))
            budget.caution = None
        return value

    def _failure(self, cause: str) -> MemorixError:
        return MemorixError(Code.MAPPING_FAILED, f"Output '{self.path}': {cause}.", outputPath=self.path)


@dataclass(frozen=True, slots=True)
class Simulation:
    results: list[JsonObject | MemorixError]
    """For each input, what `execute` returns or raises."""
    coverage: dict[str, dict[str, int]]
    """For each output, the number of inputs on which it was `present`, `missing` or `failed`."""


@dataclass(frozen=True, slots=True)
class CompiledMapping:
    """Never alters an input. Results share values with it and with the declaration: do not alter them."""

    _forward: Mapping[str, _Output]
    _backward: Mapping[str, _Output]

    @property
    def outputs(self) -> tuple[str, ...]:
        return tuple(self._forward)

    @property
    def reversible(self) -> frozenset[str]:
        return frozenset(self._backward)

    def execute(self, source: Json, budget: Budget | None = None) -> JsonObject:
        """Each output that has a value. Raises `MAPPING_FAILED` for the first that fails."""
        budget = budget or Budget()
        fields = source if type(source) is dict else {}
        values = {}
        for name, output in self._forward.items():
            # Most outputs copy a text or a number, and evaluating them would take three times as long.
            value = fields.get(output.copies) if output.copies else None
            if type(value) is str and len(value) <= budget.characters_left:
                budget.characters_left -= len(value)
            elif type(value) not in _SMALL:
                value = output.value(source, budget)
            if value is not MISSING:
                values[name] = value
        return values

    def output(self, name: str, source: Json, budget: Budget | None = None) -> Json:
        """One output, or MISSING, whatever becomes of the others."""
        output = self._forward.get(name)
        return output.value(source, budget or Budget()) if output else MISSING

    def simulate(self, sources: Iterable[Json]) -> Simulation:
        """Run every output on every input, going on past failures."""
        coverage = self.coverage(())
        return Simulation([self._counted(source, coverage) for source in sources], coverage)

    def coverage(self, sources: Iterable[Json]) -> dict[str, dict[str, int]]:
        """A simulation's coverage, without holding its results."""
        coverage = {name: {"present": 0, "missing": 0, "failed": 0} for name in self._forward}
        for source in sources:
            self._counted(source, coverage)
        return coverage

    def _counted(self, source: Json, coverage: dict[str, dict[str, int]]) -> JsonObject | MemorixError:
        budget, values, failure = Budget(), {}, None
        for name, output in self._forward.items():
            try:
                value = output.value(source, budget)
            except MemorixError as error:
                failure = failure or error
                coverage[name]["failed"] += 1
            else:
                coverage[name]["missing" if value is MISSING else "present"] += 1
                if value is not MISSING:
                    values[name] = value
        return failure or values

    def reverse(self, values: JsonObject) -> JsonObject:
        """The value to set at each target path, so that the properties take these `values`."""
        for name in values:
            if name not in self._backward:
                raise MemorixError(Code.PROPERTY_READ_ONLY, f"The mapping has no reverse for {name!r}.")
        budget = Budget()
        return {self._backward[name].path: self._backward[name].value(values, budget) for name in values}


def compile_mapping(declaration: JsonObject) -> CompiledMapping:
    """Compile a declaration in which `validate_mapping` found no fault."""
    forward = {name: _forward(name, entry) for name, entry in declaration["map"].items()}
    backward = {
        name: _Output(entry["targetPath"], compile_expression(entry["expr"]), required=True)
        for name, entry in declaration.get("reverse", {}).items()
    }
    return CompiledMapping(forward, backward)


def _forward(name: str, entry: JsonObject) -> _Output:
    node, required = (entry["expr"], entry.get("required", False)) if is_long_form(entry) else (entry, False)
    path = Read.model_validate(node).segments if node["op"] == "path" else ()
    return _Output(name, compile_expression(node), required, path[0] if len(path) == 1 else None)
