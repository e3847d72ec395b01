"""From text to terms, alike for records and for questions."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from typing import TypeAlias

from tantivy import Filter, TextAnalyzer, TextAnalyzerBuilder, Tokenizer

from memorix_data.format.paths import Path, value_at
from memorix_data.format.values import Json, JsonObject
from memorix_data.grammar.predicates import invalid
from memorix_data.rules.visibility import public

Phrase: TypeAlias = tuple[str, ...]
"""Terms that stand side by side; most often just one."""

_MOST_TERMS = 1024
_IDEOGRAPHIC = re.compile(
    "[\u3005-\u3007\u3040-\u30ff\u3400-\u9fff\uac00-\ud7a3\uf900-\ufaff\U00020000-\U000323af]"
)
_ALPHABETIC = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]")
"""Thai, Lao, Burmese and Khmer, which have no spaces either."""
_ACCENT = re.compile("[\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0670\ufe00-\ufe0f\u00ad\u200c\u200d]")
_QUOTED = re.compile('["“„]([^"“”„]*)["”“]')
_ENGLISH_FILLERS = """
    about am any been being can could did do does had has have he her him his how i its me my our s shall she
    should so t than them those us was we were what when where which who whom why would you your
"""


class _Folding(dict[int, str]):
    """For `str.translate`. Spaces part the words, and tabs the letters of an unspaced script."""

    def __missing__(self, code: int) -> str:
        char = chr(code)
        category = unicodedata.category(char)
        if category[0] not in "LNM" and not _ACCENT.match(char):
            folded = f" {char} " if category == "So" else " "
        elif _IDEOGRAPHIC.match(char) or _ALPHABETIC.match(char):
            folded = f"\t{char}\t"
        else:  # й is a letter of its own, which the Russian stemmer needs
            folded = char if char == "й" else _ACCENT.sub("", unicodedata.normalize("NFD", char))
        if category not in ("Cn", "Co"):  # the unassigned would let the table grow to a million
            self[code] = folded
        return folded


_FOLDING = _Folding()


def caseless(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def folded(text: str) -> str:
    """What an analyzer takes: the text without case, accents and punctuation."""
    return caseless(text).translate(_FOLDING)


@cache
def analyzer(language: str, *, fillers: bool = True) -> TextAnalyzer:
    """An index keeps the filler words, which a phrase may need."""
    builder = TextAnalyzerBuilder(Tokenizer.whitespace())
    if not fillers:
        with suppress(ValueError):  # tantivy lists none for some languages
            builder = builder.filter(Filter.stopword(language))
        if language == "english":
            builder = builder.filter(Filter.custom_stopword(_ENGLISH_FILLERS.split()))
    builder = builder.filter(Filter.ascii_fold())
    return (builder if language == "none" else builder.filter(Filter.stemmer(language))).build()


def strings_at(row: JsonObject, paths: Iterable[Path]) -> list[tuple[Path, str]]:
    """The strings at and below these paths. Private metadata is never read."""
    record, found = public(row), list[tuple[Path, str]]()
    for path in paths:
        _gather(path, value_at(record, path), found)
    return found


def _gather(path: Path, value: Json, found: list[tuple[Path, str]]) -> None:
    if isinstance(value, str):
        # An issuer and a kind are the same for all the records, so they tell none apart.
        if path[:2] != ("concept", "identifiers") or path[-1] == "value":
            found.append((path, value))
    elif isinstance(value, dict):
        for key, each in value.items():
            _gather((*path, key), each, found)
    elif isinstance(value, list):
        for index, each in enumerate(value):
            _gather((*path, str(index)), each, found)


def names_of(row: JsonObject) -> set[str]:
    """The record's id, and the values of its identifiers."""
    held = row["concept"]["identifiers"]
    identifiers = (held["primary"], *held.get("alternates", ()))
    values = (each[key] for each in identifiers for key in ("value", "normalizedValue") if key in each)
    return {row["recordId"], *values}


@dataclass(frozen=True, slots=True)
class Question:
    """A search's text, in one language."""

    name: str
    """The whole of it, as a record's id or identifier."""
    required: tuple[Phrase, ...]
    optional: tuple[Phrase, ...]

    @classmethod
    def of(cls, text: str, language: str) -> "Question":
        parts, every_word = _QUOTED.split(text), analyzer(language)
        required = [terms for part in parts[1::2] if (terms := tuple(every_word.analyze(folded(part))))]
        loose = folded(" ".join(parts[::2]))
        optional = list(_phrases(loose, analyzer(language, fillers=False)))
        if not (required or optional):
            optional = list(_phrases(loose, every_word))
        if len({*optional}) + sum(map(len, required)) > _MOST_TERMS:
            raise invalid("/search/text", f"a search takes at most {_MOST_TERMS:,} different words")
        quoted = _QUOTED.fullmatch(text.strip())
        name = quoted[1] if quoted else text.strip()
        return cls(name, tuple(dict.fromkeys(required)), tuple(dict.fromkeys(optional)))

    @property
    def phrases(self) -> tuple[Phrase, ...]:
        return self.required + self.optional


def _phrases(text: str, analyzer: TextAnalyzer) -> Iterator[Phrase]:
    """Each word. Where nothing shows a word's end, every few neighbouring letters stand for one."""
    for chunk in text.split(" "):
        for width, run in groupby(chunk.split(), _letters_in_a_word):
            terms = analyzer.analyze(" ".join(run))
            for start in range(max(len(terms) - width + 1, 1) if terms else 0):
                yield tuple(terms[start : start + width])


def _letters_in_a_word(token: str) -> int:
    return 2 if _IDEOGRAPHIC.match(token) else 4 if _ALPHABETIC.match(token) else 1
