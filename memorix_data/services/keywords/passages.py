"""The few hundred characters of a record that match a question best."""

import re
from collections.abc import Mapping

from memorix_data.format.paths import path_text
from memorix_data.format.values import JsonObject
from memorix_data.metadata.catalog import Searched
from memorix_data.services.keywords.words import Phrase, analyzer, folded, strings_at
from memorix_data.services.search.replies import Passage

_MOST = 2
_PIECE = re.compile(r".{1,160}\Z|.{80,159}[.!?。\n]\s|.{1,160}\s|.{1,160}", re.DOTALL)
"""Half a passage. It ends after a sentence if it can, or else after a word."""


class Passages:
    """The rarer its words, the better a passage."""

    def __init__(self, searched: Searched, weights: Mapping[Phrase, float]) -> None:
        self._paths = searched.paths
        self._analyzer = analyzer(searched.language)
        self._weights = [(f" {' '.join(phrase)} ", weight) for phrase, weight in weights.items()]
        # A stem differs from its word's start in two letters at most.
        self._starts = {term[: max(len(term) - 2, 1)] for phrase in weights for term in phrase}

    def matching(self, row: JsonObject) -> list[Passage]:
        """The best of each string, for the best few strings. Of two that match alike, the longer is first."""
        found = {}
        for path, text in strings_at(row, self._paths):
            if self._may_match(text) and (best := self._best(text))[0]:
                found[best[1]] = best[0], len(best[1]), path
        ranked = sorted(found, key=found.__getitem__, reverse=True)
        return [{"path": path_text(found[passage][2]), "text": passage} for passage in ranked[:_MOST]]

    def _best(self, text: str) -> tuple[float, str]:
        """Of each two neighbouring pieces, so that no phrase is lost between them."""
        pieces = _PIECE.findall(text)
        terms = [
            " ".join(self._analyzer.analyze(folded(each))) if self._may_match(each) else "" for each in pieces
        ]
        best, start = 0.0, 0
        for place in range(max(len(pieces) - 1, 1)):
            both = f" {' '.join(terms[place : place + 2])} "
            if both.strip() and (weight := sum(each for it, each in self._weights if it in both)) > best:
                best, start = weight, place
        return best, "".join(pieces[start : start + 2]).strip()

    def _may_match(self, text: str) -> bool:
        """Spares most text the stemmer."""
        return not text.isascii() or any(map(text.lower().__contains__, self._starts))


def opening_passage(row: JsonObject, searched: Searched) -> list[Passage]:
    """For a record that holds none of the words: the start of its longest string."""
    path, text = max(strings_at(row, searched.paths), key=lambda each: len(each[1]), default=((), ""))
    opening = "".join(_PIECE.findall(text[:500])[:2]).strip()
    return [{"path": path_text(path), "text": opening}] if opening else []
