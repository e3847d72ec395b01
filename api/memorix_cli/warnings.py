"""Warnings on standard error, with those that are alike told once and counted."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from memorix_cli import output

_PARTICULARS = re.compile(r"""'[^']*'|"[^"]*"|-?\d[\d,.]*([eE][+-]?\d+)?""")
_GROUPED = re.compile(r" \(and (\d[\d,]*) more\)$")
"""How a reply ends a warning that stands for others."""
_MOST_KINDS_OF_A_CODE = 10
_MOST_TOLD_SINGLY = 5


@dataclass(slots=True)
class _Group:
    kept: list[dict[str, Any]] = field(default_factory=list)
    """The first few, and the last."""
    count: int = 0
    shown: int = 0

    def counted(self) -> list[dict[str, Any]]:
        if self.count > min(len(self.kept), _MOST_TOLD_SINGLY):
            return [self.kept[0] | {"count": self.count}]
        return [each | {"count": 1} for each in self.kept]


class Warnings:
    """Two are alike if only their numbers and quoted values differ. Only a few of each kind are kept."""

    def __init__(self, path_text: Callable[[str], str] = str) -> None:
        self._path_text = path_text
        self._groups: dict[tuple[str, ...], _Group] = {}
        self._kinds: Counter[str] = Counter()

    def add(self, issues: Iterable[Mapping[str, Any]], place: str | None = None) -> None:
        for issue in issues:
            code, told = issue["code"], {**issue, "place": place} if place else dict(issue)
            others = _GROUPED.search(issue["message"])
            told["message"] = _GROUPED.sub("", issue["message"])
            kind = (code, *(_PARTICULARS.sub("", told[part]) for part in ("path", "message")))
            if kind not in self._groups and self._kinds[code] >= _MOST_KINDS_OF_A_CODE:
                kind = (code,)
            self._kinds[code] += kind not in self._groups
            group = self._groups.setdefault(kind, _Group())
            if told not in group.kept:  # each request of a landing may say the same
                group.kept[_MOST_TOLD_SINGLY:] = [told]
                group.count += 1 + (int(others[1].replace(",", "")) if others else 0)

    def to_json(self) -> list[dict[str, Any]]:
        return [each for group in self._groups.values() for each in group.counted()]

    def show(self) -> None:
        """Print the groups that have grown since the last call."""
        for group in self._groups.values():
            for each in group.counted() if group.count > group.shown else ():
                output.note(f"Warning: {self._text(each)}", "yellow")
                if more := each["count"] - 1:
                    example = f", such as {self._text(group.kept[-1])}" if group.kept[1:] else ""
                    output.note(f"  and {more:,} more like it{example}", "yellow")
            group.shown = group.count

    def _text(self, warning: Mapping[str, Any]) -> str:
        where = ", ".join(filter(None, (warning.get("place"), self._path_text(warning["path"]))))
        return f"{where}{': ' if where else ''}{warning['message']} [{warning['code']}]"


def warnings_of(reply: Mapping[str, Any]) -> list[dict[str, Any]]:
    return list(reply.get("warnings", ()))


def warn(issues: Iterable[Mapping[str, Any]], place: str | None = None) -> None:
    warnings = Warnings()
    warnings.add(issues, place)
    warnings.show()
