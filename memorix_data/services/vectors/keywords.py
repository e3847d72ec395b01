"""The keyword score: the share of a query's distinct words that a record's text holds."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from memorix_data.format.paths import Path
from memorix_data.format.values import JsonObject
from memorix_data.rules.vectors import text_at

EVERY_TEXT: tuple[Path, ...] = (("concept", "title"), ("data",))
"""What is read of a content type that no pack embeds."""
_WORD = re.compile(r"\w+")


def words_of(text: str) -> frozenset[str]:
    return frozenset(_WORD.findall(unicodedata.normalize("NFKC", text).casefold()))


@dataclass(frozen=True, slots=True)
class Keywords:
    words: frozenset[str]
    paths: tuple[Path, ...]

    def scores(self, rows: Sequence[JsonObject]) -> list[float]:
        asked = max(len(self.words), 1)
        return [len(self.words & words_of(text_at(row, self.paths))) / asked for row in rows]
