"""The words of one content type's rows, as a tantivy index in memory."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from tantivy import Document, Index, IndexWriter, Occur, Query, SchemaBuilder, Searcher

from memorix_data.format.values import JsonObject
from memorix_data.metadata.catalog import Searched
from memorix_data.pacing import paced
from memorix_data.services.keywords.words import (
    Phrase,
    Question,
    analyzer,
    caseless,
    folded,
    names_of,
    strings_at,
)

NAMED = 2.0**30
"""Above any BM25: the score of a record that the text names. It is twice that if the case agrees too."""

_SCHEMA = (
    SchemaBuilder()
    .add_text_field("key", stored=True, tokenizer_name="raw", index_option="basic")
    .add_text_field("name", tokenizer_name="raw", index_option="basic")
    .add_text_field("text", tokenizer_name="words")
    .build()
)
_EVERY_ROW = "*"
"""A name that all rows have. It counts the replaced ones too, as tantivy's own statistics do."""
_WRITER_BYTES = 64_000_000
_EMPTY_BYTES = 64 * 1024
_ROW_BYTES = 100


class WordIndex:
    """One thread at a time may change it, while any number search what was last committed."""

    def __init__(self, searched: Searched) -> None:
        self._searched = searched
        self._index = Index(_SCHEMA)
        self._index.config_reader("manual")
        self._index.register_tokenizer("words", analyzer(searched.language))
        self._writer: IndexWriter | None = None
        self._added = self._added_bytes = self._held = 0
        self.searcher = self._index.searcher()

    @property
    def size(self) -> int:
        """An estimate, since tantivy does not tell: as many bytes as the text has."""
        return _EMPTY_BYTES + self._held * self._added_bytes // max(self._added, 1)

    def change(self, removed: Iterable[str], added: Iterable[JsonObject]) -> None:
        # A writer has six threads, so none is kept between commits.
        writer = self._writer = self._writer or self._index.writer(_WRITER_BYTES, 1)
        for key in removed:
            writer.delete_documents_by_term("key", key)
        for row in added:
            document = Document()
            document.add_text("key", row["_id"])
            document.add_text("name", _EVERY_ROW)
            for name in names_of(row):
                for spelling in _spellings(name):
                    document.add_text("name", spelling)
            for _, text in strings_at(row, self._searched.paths):
                document.add_text("text", folded(text))
                self._added_bytes += len(text.encode())
            writer.add_document(document)
            self._added_bytes += _ROW_BYTES + 2 * len(row["_id"])
            self._added += 1
            self._held += 1

    def commit(self) -> None:
        if writer := self._writer:
            self._writer = None
            writer.commit()
            writer.wait_merging_threads()
            self._index.reload()
            self.searcher = self._index.searcher()
            self._held = self.searcher.doc_freq("name", _EVERY_ROW)


def _spellings(name: str) -> tuple[str, str]:
    return f"~{caseless(name)}", f"={name}"


@dataclass(frozen=True, slots=True)
class Lookup:
    """One question, put to one index as it stood."""

    searcher: Searcher
    question: Question
    weights: Mapping[Phrase, float]
    """How rare each phrase's terms are, in all the indexes that are searched together."""

    def best(self, count: int, among: Collection[str] | None = None) -> dict[str, float]:
        """The highest scores by row key, in descending order."""
        return self._hits(_among(self._query(), among), count)

    def total(self, among: Collection[str] | None = None) -> int:
        """How many rows match."""
        found = self.searcher.search(_among(self._query(), among), 1, count=True)
        return int(found.count)  # type: ignore[attr-defined]

    def holding_phrases(self, among: Collection[str]) -> Collection[str]:
        """Those of the rows that have every quoted phrase."""
        query = Query.boolean_query([(Occur.Must, _matching(each)) for each in self.question.required])
        return self._hits(_among(query, among), len(among)) if among and self.question.required else among

    def _hits(self, query: Query, count: int) -> dict[str, float]:
        hits = self.searcher.search(query, count, count=False).hits
        return {self.searcher.doc(at)["key"][0]: score for score, at in hits}

    def _query(self) -> Query:
        clauses = [(Occur.Must, self._weighed(each)) for each in self.question.required]
        clauses += [(Occur.Should, self._weighed(each)) for each in self.question.optional]
        words = Query.boolean_query(clauses)
        # Only a plain union lets tantivy skip the rows that cannot lead, so names join it only if they match.
        named = [
            Query.const_score_query(Query.term_query(_SCHEMA, "name", spelling, "basic"), NAMED * times)
            for times, spelling in enumerate(_spellings(self.question.name), 1)
            if self.searcher.doc_freq("name", spelling)
        ]
        return Query.disjunction_max_query([words, *named]) if named else words

    def _weighed(self, phrase: Phrase) -> Query:
        return Query.boost_query(_matching(phrase), self.weights[phrase] / _rarity([self.searcher], phrase))


async def lookups(asked: Sequence[tuple[Searcher, Question]]) -> list[Lookup]:
    """Their scores compare, as if the indexes were one."""
    searchers = [searcher for searcher, _ in asked]
    phrases = {phrase for _, question in asked for phrase in question.phrases}
    weights = dict(await paced((phrase, _rarity(searchers, phrase)) for phrase in phrases))
    return [
        Lookup(searcher, question, {each: weights[each] for each in question.phrases})
        for searcher, question in asked
    ]


def _rarity(searchers: Sequence[Searcher], phrase: Phrase) -> float:
    """BM25's inverse document frequency, as tantivy computes it."""
    rows = sum(each.doc_freq("name", _EVERY_ROW) for each in searchers)
    holders = (sum(each.doc_freq("text", term) for each in searchers) for term in phrase)
    return sum(math.log((rows + 1) / (count + 0.5)) for count in holders)


def _matching(phrase: Phrase) -> Query:
    if len(phrase) == 1:
        return Query.term_query(_SCHEMA, "text", phrase[0], "freq")
    return Query.phrase_query(_SCHEMA, "text", list(phrase))


def _among(query: Query, keys: Collection[str] | None) -> Query:
    if keys is None:
        return query
    chosen = Query.const_score_query(Query.term_set_query(_SCHEMA, "key", list(keys)), 0.0)
    return Query.boolean_query([(Occur.Must, query), (Occur.Must, chosen)])
