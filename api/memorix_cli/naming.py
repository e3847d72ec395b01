"""What a file of payloads is called in a pack, so that `land` finds the mapping that `pack infer` made."""

import hashlib
import re
import unicodedata
from itertools import takewhile
from pathlib import Path

from memorix_cli.files import STANDARD_INPUT, unpacked_name
from memorix_data.format.address import LONGEST_TYPE_ID

_WRAPPER = re.compile(
    r"d|data|embedded|content|(item|result|record|row|value|list|hit|edge|node|doc|document|object|element"
    r"|payload|response|resource)s?|entry|entries"
)
"""Keys that APIs put any kind of record under, as `_words_in` spells them."""


def namesake(paths: list[Path]) -> Path:
    """What several files are called after: the words that their names start with, or else their folder."""
    first, *others = (each.resolve() if each.name in ("", "..") else each for each in paths)
    if len({agent_for(each) for each in (first, *others)}) == 1:
        return first
    words = zip(*(_words_in(_stem(each)).split("-") for each in (first, *others)), strict=False)
    shared = "-".join(each[0] for each in takewhile(lambda each: len(set(each)) == 1, words))
    return Path(shared if shared not in ("", "items") else first.resolve().parent.name or "items")


def agent_for(file: Path) -> str:
    return _name_from(_stem(file))


def subject_of(file: Path, items: str | None) -> str:
    """What the payloads are: the last name in `items` that says anything, else the file's."""
    keys = items.split(".") if items else []
    telling = (key for key in reversed(keys) if _script_in(key) or not _WRAPPER.fullmatch(_words_in(key)))
    return next(telling, _stem(file))


def type_for(subject: str) -> tuple[str, str]:
    """An object type's id and name."""
    type_id = _name_from(subject)
    return type_id, subject if _script_in(subject) else type_id.replace("-", " ").capitalize()


def mapping_suffix(file: Path, items: str | None) -> str:
    """Stored records and scripts name their mapping, so it keeps the last name in `items`, whatever it is."""
    return _name_from(_last_name(file, items))


def mappings_for(file: Path, items: str | None) -> list[str]:
    """The id that `pack infer` gives the mapping, then the one without digests that older packs have."""
    names = _stem(file), _last_name(file, items)
    return ["-".join(map(spell, names)) for spell in (_name_from, _words_in)]


def _stem(file: Path) -> str:
    return "source" if file == STANDARD_INPUT else unpacked_name(file).stem


def _last_name(file: Path, items: str | None) -> str:
    return items.split(".")[-1] if items and items != "$" else _stem(file)


def _name_from(text: str) -> str:
    """A type id. That is ASCII, so a digest stands for the letters of other scripts."""
    if not (script := _script_in(text)):
        return _words_in(text)
    digest = hashlib.sha256(script.encode()).hexdigest()[:6]
    return f"{_words_in(text)[: LONGEST_TYPE_ID - len(digest) - 1]}-{digest}"


def _words_in(text: str) -> str:
    """Without dates and versions: `kev-2025-01-27` gives `kev`."""
    words = re.findall(r"\b[a-z][a-z0-9]*", re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", text).lower(), re.ASCII)
    return "-".join(words)[:LONGEST_TYPE_ID] or "items"


def _script_in(text: str) -> str:
    """The letters and marks that are not Latin, however the file system composed them."""
    return "".join(
        each
        for each in unicodedata.normalize("NFKC", text).casefold()
        if unicodedata.category(each)[0] in "LM"
        and not unicodedata.name(each, "").startswith(("LATIN", "COMBINING"))
    )
