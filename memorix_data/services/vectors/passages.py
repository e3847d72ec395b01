"""Cutting a long text into passages, and finding the one that is nearest a query."""

import asyncio
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memorix_data.format.address import Address
from memorix_data.format.values import JsonObject
from memorix_data.rules.vectors import Recipe
from memorix_data.services.vectors.matrix import directions
from memorix_data.storage import records
from memorix_data.storage.layout import row_key
from memorix_data.storage.vectors import VECTORS, Shelf, vectors_in

_PASSAGE_TOKENS = 256
"""A model may accept more, but one vector then blurs what a short query asks for."""
_MOST_PASSAGES = 1024
_OVERLAP = 1 / 8
_OPENING = (0, 1000)
_ROWS_AT_ONCE = 32


class Splitter:
    """Counts as the model does, with a copy of its tokenizer that cuts nothing off."""

    def __init__(self, tokenizer: Any) -> None:
        self._most = tokenizer.truncation["max_length"] - tokenizer.num_special_tokens_to_add(False)
        self._tokenizer = tokenizer.from_str(tokenizer.to_str())
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()

    def spans(self, text: str) -> tuple[tuple[int, int], ...]:
        """All of a text that the model reads whole; otherwise overlapping passages of one length."""
        # Unlike `encode`, this lets other threads run.
        [tokens] = self._tokenizer.encode_batch([text], add_special_tokens=False)
        if len(tokens) <= self._most:
            return ((0, len(text)),)
        width, offsets, words = min(_PASSAGE_TOKENS, self._most), tokens.offsets, tokens.word_ids
        overlap, last = int(width * _OVERLAP), len(tokens) - width

        def word_edge(at: int, inward: int) -> int:
            """The nearest place between two words, if the overlap can spare the way there."""
            nearby = range(at, at + inward * (overlap // 2), inward)
            return next((n for n in nearby if n in (0, len(words)) or words[n - 1] != words[n]), at)

        steps = math.ceil(last / (width - overlap))
        starts = (last * step // steps for step in range(min(steps + 1, _MOST_PASSAGES)))
        return tuple(
            (offsets[word_edge(start, 1)][0], offsets[word_edge(start + width, -1) - 1][1])
            for start in starts
        )


async def nearest_passages(
    shelf: Shelf, recipe: Recipe, addresses: Sequence[Address], direction: NDArray[np.float64]
) -> dict[Address, tuple[str, str]]:
    """A path and a text for each live row that has any. A text that is yet to be embedded gives its start."""
    passages: dict[Address, tuple[str, str]] = {}
    for start in range(0, len(addresses), _ROWS_AT_ONCE):
        keys = {row_key(*each[2:]): each for each in addresses[start : start + _ROWS_AT_ONCE]}
        rows, held = await asyncio.gather(
            records.rows_by_key(shelf.tenant, shelf.content_type, list(keys), recipe.roots),
            shelf.at(keys.values(), [*VECTORS, "digest", "spans"]),
        )
        live = {keys[key]: row for key, row in rows.items()}
        passages |= await asyncio.to_thread(_nearest, recipe, live, held, direction)
    return passages


def _nearest(
    recipe: Recipe,
    rows: Mapping[Address, JsonObject],
    held: Mapping[Address, JsonObject],
    direction: NDArray[np.float64],
) -> dict[Address, tuple[str, str]]:
    passages = {}
    for address, row in rows.items():
        if text := recipe.text(row):
            stored, span = held.get(address, {}), _OPENING
            is_current = "spans" in stored and stored["digest"] == recipe.digest(text)
            if is_current and (vectors := vectors_in(stored, len(direction))):
                span = stored["spans"][(directions([vectors], len(direction)) @ direction).argmax()]
            passages[address] = recipe.excerpt(row, *span)
    return passages
