"""Storing a vector beside a live row: a caller's own, or the embedding of the row's text."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from memorix_data.errors import Code, MemorixError, RevisionConflict, pointer
from memorix_data.format.paths import Path, path_text, value_at
from memorix_data.format.shapes import parse
from memorix_data.format.values import Json, JsonObject, is_number
from memorix_data.grammar.shapes import Coordinates
from memorix_data.metadata.catalog import Embedding
from memorix_data.metadata.shapes import Id
from memorix_data.metadata.visible import Visible
from memorix_data.rules.checks import check_writer
from memorix_data.rules.commands import Lane, Outcome, RowCommand, State, not_found
from memorix_data.rules.effects import Passages, VectorSet, VectorStored
from memorix_data.rules.mutations import locate
from memorix_data.rules.requests import Addressed, InRun, Revision
from memorix_data.rules.visibility import public

FLOAT = np.dtype("<f4")
LONGEST_TEXT = 2**18
"""The characters of a record that are embedded, so that its vectors fit in one document."""


class VectorItem(Addressed):
    vector: Coordinates
    expected_revision: Revision | None = Field(None, description="The revision that the vector describes.")


class VectorsRequest(InRun):
    model: Id = Field(description="Your name for the model. Queries compare only vectors of one name.")
    items: Annotated[list[Any], Field(description="An address and a `vector` each.")]


def packed(numbers: Sequence[float], code: Code, at: str) -> bytes:
    """The numbers as they are stored and compared. Refuses a vector that has no direction."""
    with np.errstate(over="ignore"):
        vector = np.array(numbers, FLOAT)
    if not (finite := np.isfinite(vector)).all():
        place = at + pointer(int(finite.argmin()))
        raise MemorixError.at(code, place, "the number is too large for a 32-bit float, which ends at 3.4e38")
    if not vector.any():
        raise MemorixError.at(code, at, "every number is zero as a 32-bit float, so there is no direction")
    return vector.tobytes()


def text_at(row: JsonObject, paths: Iterable[Path]) -> str:
    """The strings and numbers at and below these paths, a line each. Private metadata is never read."""
    return "\n".join(line for _, line in _lines_at(row, paths))


def _lines_at(row: JsonObject, paths: Iterable[Path]) -> Iterator[tuple[Path, str]]:
    record = public(row)
    return (line for path in paths for line in _lines(path, value_at(record, path)))


def _lines(path: Path, value: Json) -> Iterator[tuple[Path, str]]:
    if isinstance(value, dict):
        for key in sorted(value):  # key order is not content
            yield from _lines((*path, key), value[key])
    elif isinstance(value, list):
        for index, each in enumerate(value):
            yield from _lines((*path, str(index)), each)
    elif (isinstance(value, str) or is_number(value)) and (line := str(value).strip()):
        yield path, line


@dataclass(frozen=True, slots=True)
class Recipe:
    """How the service makes one set's vectors."""

    embedding: Embedding
    source: str
    """The model's repository or folder."""

    @property
    def vector_set(self) -> VectorSet:
        return VectorSet(self.embedding.object_type, self.embedding.content_type, self.embedding.model)

    @property
    def roots(self) -> list[str]:
        return sorted({path[0] for path in self.embedding.paths})

    def text(self, row: JsonObject) -> str:
        return text_at(row, self.embedding.paths)[:LONGEST_TEXT]

    def excerpt(self, row: JsonObject, start: int, end: int) -> tuple[str, str]:
        """The path that holds the most of this span of the row's text, and its share of the span."""
        shares, at = [], 0
        for path, line in _lines_at(row, self.embedding.paths):
            if at >= end:
                break
            shares.append((path, line[max(start - at, 0) : end - at]))
            at += len(line) + 1
        path, share = max(shares, key=lambda each: len(each[1]))
        return path_text(path), share

    def digest(self, text: str) -> str:
        """Equal digests give equal vectors. No text has the empty digest, as does no vector."""
        return _digest(f"{self.source}\0{text}".encode()) if text else ""


def _digest(made_from: bytes) -> str:
    return hashlib.blake2b(made_from, digest_size=12).hexdigest()


@dataclass(slots=True)
class StoreVector(RowCommand):
    lane: ClassVar[Lane] = Lane.ATTACH
    model: str
    passages: Passages

    @property
    def vector_set(self) -> VectorSet:
        return VectorSet(self.address.object_type, self.address.content_type, self.model)

    @property
    def dimensions(self) -> int:
        return len(self.passages.vectors[0]) // FLOAT.itemsize if self.passages.vectors else 0

    def live_row(self, state: State) -> JsonObject:
        if (row := state.slots[self.address].live) is None:
            raise not_found(self.address)
        return row

    def store(self, state: State, digest: str) -> Outcome:
        slot, head = state.slots[self.address], state.vector_heads[self.vector_set]
        earlier, created_at = head.held.get(self.address, ("", state.now))
        # Storage format 1 kept only the start of a long text, under the same digest.
        if digest == earlier and len(self.passages.vectors) <= 1:
            return self.outcome("unchanged", slot)
        head.sequence += 1
        head.dimensions = self.dimensions or head.dimensions
        state.effects.append(
            VectorStored(
                content_type=self.content_type,
                address=self.address,
                head=head,
                sequence=head.sequence,
                passages=self.passages,
                digest=digest,
                revision=slot.revision,
                created_at=created_at,
            )
        )
        return self.outcome("updated" if earlier else "created", slot)


@dataclass(slots=True)
class PutVector(StoreVector):
    """A caller's own vector. It decides how the record is found, so it needs the record's writer."""

    caller: str
    expected_revision: int | None

    def decide(self, state: State) -> Outcome:
        revision = self.live_row(state)["revision"]
        check_writer(self.content_type, self.address, self.caller)
        if self.expected_revision is not None and self.expected_revision != revision:
            raise RevisionConflict(self.expected_revision, revision)
        if (dimensions := state.vector_heads[self.vector_set].dimensions) not in (0, self.dimensions):
            message = wrong_length(self.vector_set, dimensions, self.dimensions)
            raise MemorixError.at(Code.BAD_REQUEST, "/vector", message)
        return self.store(state, _digest(self.passages.vectors[0]))


@dataclass(slots=True)
class PutEmbedding(StoreVector):
    """Commits only while the live row's text is the text that was embedded."""

    recipe: Recipe
    digest: str

    def decide(self, state: State) -> Outcome:
        if self.recipe.digest(self.recipe.text(self.live_row(state))) != self.digest:
            raise MemorixError(Code.REVISION_CONFLICT, f"The text of {self.address} has changed.")
        return self.store(state, self.digest)


def wrong_length(vector_set: VectorSet, expected: int, given: int) -> str:
    route = f"{vector_set.object_type}/{vector_set.content_type}"
    return f"the {vector_set.model!r} vectors of {route} have {expected} dimensions, and this has {given}"


def plan_vector(visible: Visible, caller: str, model: str, raw_item: Json) -> PutVector:
    item = parse(VectorItem, raw_item)
    content_type, address = locate(visible, item)
    vector = packed(item.vector, Code.BAD_REQUEST, "/vector")
    return PutVector(content_type, address, model, Passages((vector,)), caller, item.expected_revision)
