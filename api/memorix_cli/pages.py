"""Whether a file has all of its source, by what its JSON documents, the pages, say around their payloads."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

# Names are matched in lower case, and with letters only.
_ERROR = re.compile(r"errors?|errormessages?")
_CUT_SHORT = {"ok": False, "success": False, "timedout": True, "incompleteresults": True}
_MORE = {"hasmore": True, "hasnext": True, "hasnextpage": True, "islast": False, "done": False}
_NEXT = re.compile(r"(odata)?next(page)?(token|cursor|link|url)?")
_TOTAL = re.compile(r"total(count|results|size|items|elements)?|odatacount")
_ABOUT_PAGING = re.compile(r"(response)?meta(data)?|paging|pagination|page(info)?|links|next")


@dataclass(slots=True)
class _Page:
    line: int
    payloads: int = 0
    more: dict[str, bool] = field(default_factory=dict)
    link: str | None = None


class Pages:
    """A reader calls `begin` and `end` around each page, and in between tells what it finds there."""

    def __init__(self, items: str, unit: str = "line", whole: str = "the file") -> None:
        self._unit, self._whole = unit, whole
        self.gaps: list[int] = []
        """The lines of the pages that lack their payloads."""
        self._items = items.split(".") if items else []
        self._doubt: str | None = None
        self._continues: str | None = None
        self._has_last = False
        self._shapes: set[bool] = set()
        self._total, self._payloads = (0, ""), 0
        self._page = _Page(1)

    def begin(self, line: int) -> None:
        self._page = _Page(line)

    def found(self, line: int, *, listed: bool) -> None:
        """There is an array, or else an object, where the payloads should be."""
        if self._shapes == {not listed}:
            self._doubt = self._doubt or f"only some of its pages are arrays (see {self._unit} {line})"
        self._shapes.add(listed)

    def suspect(self, reason: str) -> None:
        self._doubt = self._doubt or reason

    def count(self) -> None:
        self._page.payloads += 1
        self._payloads += 1

    def see(self, prefix: str, value: Any) -> None:
        """A scalar that is outside the payloads."""
        keys = prefix.replace("@odata.", "odata").split(".")
        while len(keys) > 1 and keys[0] in self._items:
            del keys[0]
        *parents, name = (re.sub("[^a-z]", "", key.lower()) for key in keys)
        said = f"{self._unit} {self._page.line} has {prefix}: {value!r:.100}"
        if value and _ERROR.fullmatch((*parents, name)[0]):
            self._doubt = self._doubt or said
        elif not all(map(_ABOUT_PAGING.fullmatch, parents)):
            return
        elif type(value) is bool and name in _MORE:
            self._page.more[said] = value is _MORE[name]
        elif type(value) is bool and value is _CUT_SHORT.get(name):
            self._doubt = self._doubt or said
        elif value and (_NEXT.fullmatch(name) or "next" in parents):
            self._page.link = said
        elif type(value) is int and _TOTAL.fullmatch(name):
            self._total = max(self._total, (value, said))

    def end(self) -> None:
        # A flag outranks a link, which some APIs give on their last page too.
        page = self._page
        more = next((said for said, more in page.more.items() if more), None) if page.more else page.link
        if more and (page.payloads or page.more):
            self._continues = more
        else:
            self._has_last = True

    def doubt(self) -> str | None:
        """Why the source may have more. Pages may come in any order, so one that ends it is enough."""
        total, said = self._total
        short = f"{said}, but {self._whole} has {self._payloads:,}" if total > self._payloads else None
        return self._doubt or short or (None if self._has_last else self._continues)


def scalars_around(value: Any, items: str, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """What `see` takes, from a page that has been parsed whole."""
    if prefix == items:
        return
    if isinstance(value, dict | list):
        for key, child in value.items() if isinstance(value, dict) else (("item", each) for each in value):
            yield from scalars_around(child, items, f"{prefix}.{key}" if prefix else key)
    else:
        yield prefix, value
