"""The registry of transforms, and the built-in ones."""

import hashlib
import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass

from memorix_data.format.values import MISSING, Json, is_number, same
from memorix_data.mapping.budget import Budget, EvaluationError, check_item_count, size_of
from memorix_data.mapping.conversions import shown, spelt, to_string

_WORD = re.compile(r"[^\W_]+")
_ACCENTS = dict.fromkeys(range(0x300, 0x370))
_LATIN_ACCENTS = re.compile("(?<=[A-Za-z\u00c0-\u02af])[\u0300-\u036f]+")
_VARIATION_SELECTORS = re.compile("[\ufe00-\ufe0f\U000e0100-\U000e01ef]")


@dataclass(frozen=True, slots=True)
class Transform:
    apply: Callable[..., Json]
    """Takes the run's budget, then the arguments' values."""
    least_args: int = 1
    most_args: int = 1
    sees_absence: bool = False
    """If false, a missing or null argument is the result, and `apply` is not called."""


def _text(budget: Budget, value: Json) -> str:
    text = spelt(value, budget)
    budget.spend_characters(len(text))
    return text


def _split(budget: Budget, value: Json, separator: Json = ",") -> list[str]:
    text, separator = _text(budget, value), _text(budget, separator)
    count = text.count(separator) + 1 if separator else len(text)
    check_item_count(count)
    budget.spend_steps(count)
    return text.split(separator) if separator else list(text)


def _join(budget: Budget, items: Json, separator: Json = ",") -> str:
    if not isinstance(items, list):
        raise EvaluationError(f"join needs an array, not {shown(items)}")
    check_item_count(len(items))
    budget.spend_steps(len(items))
    between = to_string(separator)
    budget.spend_characters(len(between) * len(items))
    return between.join("" if item is None else _text(budget, item) for item in items)


def _slug_text(budget: Budget, value: Json) -> str:
    text = _text(budget, value)
    budget.spend_steps(len(text) // 4)  # far slower per character than the other transforms
    return unicodedata.normalize("NFD", text)


def _slug_1(budget: Budget, value: Json) -> str:
    text = _slug_text(budget, value)
    slug = "-".join(_WORD.findall(unicodedata.normalize("NFC", text.translate(_ACCENTS)).lower()))
    if not text.isascii() and slug != _marked_slug(text):
        budget.caution = (
            f"version 1 of slug dropped a mark from {shown(value)}, so another word may get the same slug; "
            "version 2 keeps it"
        )
    return slug


def _marked_slug(decomposed: str) -> str:
    """A letter keeps its marks, such as vowel signs. Only a Latin one loses its accents."""
    plain = _VARIATION_SELECTORS.sub("", _LATIN_ACCENTS.sub("", decomposed))
    kept, on_letter = [], False
    for character in unicodedata.normalize("NFC", plain).lower():
        if unicodedata.category(character) not in ("Mn", "Mc"):
            on_letter = character.isalpha()
            kept.append(character if character.isalnum() else " ")
        elif on_letter:
            kept.append(character)
    return "-".join("".join(kept).split())


def _sha256(budget: Budget, value: Json) -> str:
    try:
        return hashlib.sha256(_text(budget, value).encode()).hexdigest()
    except UnicodeEncodeError:
        raise EvaluationError("the text holds half of a surrogate pair") from None


def _length(_: Budget, value: Json) -> int:
    if not isinstance(value, str | list | dict):
        raise EvaluationError(f"{shown(value)} has no length")
    return len(value)


def _equals(budget: Budget, left: Json, right: Json) -> bool:
    if is_number(left) and is_number(right):
        return bool(left == right)
    budget.spend_characters(size_of(left))
    return left is not MISSING and same(left, right)


def _not(_: Budget, value: Json) -> bool:
    if not isinstance(value, bool):
        raise EvaluationError(f"not needs true or false, not {shown(value)}")
    return not value


TRANSFORMS: dict[str, dict[int, Transform]] = {
    "lowercase": {1: Transform(lambda budget, value: _text(budget, value).lower())},
    "uppercase": {1: Transform(lambda budget, value: _text(budget, value).upper())},
    "trim": {1: Transform(lambda budget, value: _text(budget, value).strip())},
    "split": {1: Transform(_split, most_args=2)},
    "join": {1: Transform(_join, most_args=2)},
    "slug": {
        1: Transform(_slug_1),
        2: Transform(lambda budget, value: _marked_slug(_slug_text(budget, value))),
    },
    "sha256": {1: Transform(_sha256)},
    "length": {1: Transform(_length)},
    "equals": {1: Transform(_equals, least_args=2, most_args=2, sees_absence=True)},
    "exists": {1: Transform(lambda _, value: value is not MISSING, sees_absence=True)},
    "not": {1: Transform(_not)},
}
"""By name, then version. A published version never changes, as stored records were made with it."""
