"""Why a pipeline or a schedule cannot run. Ensure warns of it, and the service refuses to hand it out."""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from typing import TypeAlias

from pydantic import BaseModel, ValidationError

from memorix_data.errors import MemorixError, pointer
from memorix_data.format.paths import value_at
from memorix_data.format.shapes import explain
from memorix_data.format.values import MISSING, Json, JsonObject
from memorix_data.metadata.analytics.parsing import parse_rollup
from memorix_data.metadata.pipelines import shapes
from memorix_data.metadata.review import MOST_FINDINGS, Node, Review, nearest

Fault: TypeAlias = tuple[str, str]
"""A pointer into the declaration, and what is wrong there."""

_NOUNS = {
    "sources": "source",
    "mappings": "mapping",
    "relationshipDefinitions": "relationship definition",
    "analytics": "rollup",
    "pipelines": "pipeline",
    "schedules": "schedule",
}
_KINDS = {"land": "mappings", "complete": "mappings", "discover": "relationshipDefinitions"}
_PURPOSES = {"land": "source", "complete": "completion"}
_PLACEHOLDER = re.compile(r"(?:^|/):[A-Za-z_]\w*|\{\w+\}")


class Declared:
    """What some packs declare, by kind and id. The packs may have any shape."""

    def __init__(self, packs: Iterable[JsonObject]) -> None:
        self.entries: dict[str, dict[str, Node]] = {kind: {} for kind in _NOUNS}
        self.agents: dict[tuple[str, str], list[str]] = {}
        for pack in map(Node, packs):
            for kind, entries in self.entries.items():
                for entry in pack.each(kind):
                    entries.setdefault(entry.text("id"), entry)
                    self.agents.setdefault((kind, entry.text("id")), []).append(pack.text("agentId"))
        # Many steps may name one of these.
        self._first_fault = cache(self._find_first_fault)

    def sources_in_use(self) -> set[str]:
        steps = (step for each in self.entries["pipelines"].values() for step in each.each("steps"))
        landed = (self.entries["mappings"].get(step.text("land")) for step in steps if step.text("land"))
        return {mapping.text("sourceId") for mapping in landed if mapping}

    def schedule_faults(self, schedule: Node) -> Iterator[Fault]:
        yield from _misfits(shapes.Schedule, schedule.value)
        if name := schedule.text("pipelineId"):
            yield from self._needs("/pipelineId", "pipelines", name)

    def pipeline_faults(self, pipeline: Node) -> Iterator[Fault]:
        if misfits := _misfits(shapes.Pipeline, pipeline.value):
            yield from misfits
            return
        for index, step in enumerate(pipeline.array("steps")):
            for at, why in self._step_faults(step, pipeline.each("steps")):
                yield pointer("steps", index) + at, why

    def _step_faults(self, value: Json, steps: list[Node]) -> Iterator[Fault]:
        if (verb := shapes.verb_of(value)) is None:
            yield "", f"expected an object with one of these keys: {', '.join(shapes.STEPS)}"
            return
        yield from _misfits(shapes.STEPS[verb], value)
        if not (name := Node(value).text(verb)):
            return
        yield from self._needs(f"/{verb}", _KINDS.get(verb, verb), name)
        if verb in _PURPOSES and (mapping := self.entries["mappings"].get(name)):
            if mapping.text("purpose") != _PURPOSES[verb]:
                yield f"/{verb}", f"expected a mapping whose purpose is {_PURPOSES[verb]!r}"
            elif verb == "land":
                yield from self._fetch_faults(mapping)
        if verb == "land" and value.get("sync") is not None:
            alike = [each for each in steps if each.text("land") == name]
            if any(each.has("incremental") for each in alike):
                yield (
                    "/sync",
                    "an incremental fetch is only part of its source, so a sync would delete the rest",
                )
            elif alike[-1].value is not value:
                yield "/sync", "a later step lands this mapping too; only the last can sync"

    def _fetch_faults(self, mapping: Node) -> Iterator[Fault]:
        name = mapping.text("id")[:100]
        if not mapping.has("endpoint"):
            yield "/land", f"the mapping {name!r} needs an endpoint"
        elif found := _PLACEHOLDER.search(mapping.text("endpoint")):
            yield "/land", f"nothing fills in {found[0].lstrip('/')[:100]} in the endpoint of {name!r}"
        else:
            yield from self._needs("/land", "sources", mapping.text("sourceId"))

    def _needs(self, at: str, kind: str, name: str) -> Iterator[Fault]:
        named = f"the {_NOUNS[kind]} {name[:100]!r}"
        if name not in self.entries[kind]:
            yield at, f"no pack declares {named}{nearest(name, self.entries[kind])}"
        elif fault := self._first_fault(kind, name):
            yield at, f"{named} has a fault at {fault[0] or '/'}: {fault[1]}"

    def _find_first_fault(self, kind: str, name: str) -> Fault | None:
        entry = self.entries[kind][name]
        if kind == "pipelines":
            return next(self.pipeline_faults(entry), None)
        if kind == "sources":
            return next(iter(_misfits(shapes.Source, entry.value)), None)
        try:
            if kind == "analytics" and parse_rollup(entry.value).target is None:
                return "/target", "this key is required to write the values"
        except MemorixError as error:
            return next(((each.path, each.message) for each in error.issues), ("", error.message))
        return None


def check_pipelines(review: Review) -> None:
    declared = Declared(each.value for each in (review.pack, *review.others))
    used = declared.sources_in_use()

    def source_faults(source: Node) -> list[Fault]:
        return _misfits(shapes.Source, source.value) if source.text("id") in used else []

    for kind, faults_of in (
        ("sources", source_faults),
        ("pipelines", declared.pipeline_faults),
        ("schedules", declared.schedule_faults),
    ):
        for entry in review.pack.each(kind):
            for at, why in faults_of(entry):
                if len(review.warnings) >= MOST_FINDINGS:
                    return
                verb = "be fetched from" if kind == "sources" else "run"
                review.warn(entry.path + at, "META-NOT-RUN", f"this {_NOUNS[kind]} cannot {verb}: {why}")


def _misfits(shape: type[BaseModel], value: JsonObject) -> list[Fault]:
    try:
        shape.model_validate(value)
    except ValidationError as error:
        keys = [field.alias or name for name, field in shape.model_fields.items()]
        faults = []
        for fault in error.errors(include_url=False, include_input=False)[:MOST_FINDINGS]:
            place = _place(value, fault["loc"], absent=fault["type"] == "missing")
            if fault["type"] == "union_tag_invalid":
                faults.append((pointer(*place, "type"), f"expected one of {fault['ctx']['expected_tags']}"))
            elif fault["type"] == "union_tag_not_found":
                faults.append((pointer(*place, "type"), "this key is required"))
            else:
                faults.append((pointer(*place), explain(fault, keys if len(place) == 1 else ())))
        return [(at, why.replace("this key", at.rpartition("/")[2])) for at, why in faults]
    return []


def _place(value: JsonObject, loc: tuple[str | int, ...], *, absent: bool) -> tuple[str, ...]:
    """Pydantic's place, without the names of the alternatives that it took."""
    place: tuple[str, ...] = ()
    for segment in map(str, loc[:-1] if absent else loc):
        if value_at(value, (*place, segment)) is not MISSING:
            place += (segment,)
    return (*place, str(loc[-1])) if absent else place
