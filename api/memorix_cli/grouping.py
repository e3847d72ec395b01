"""The options of `memorix query` that group, measure and sort."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from memorix_cli.conditions import Declared
from memorix_cli.errors import CommandError

_BUCKETED = re.compile(r"(.+):(?:(hour|day|week|month|quarter|year)|(\d+(?:\.\d+)?))")


@dataclass
class Grouping:
    declared: Declared
    time_zone: str | None
    unwound: list[str] = field(default_factory=list)
    """The arrays that `[]` has marked, outer ones first."""

    def path(self, text: str) -> str:
        """The path without its marks, whose arrays are noted for unwinding."""
        steps = self.declared.steps(text)
        noted = [each.removeprefix("data.") for each in self.unwound]
        for array in (_joined(steps[:length]) for length in range(1, len(steps))):
            if array.removeprefix("data.") in noted:
                noted.remove(array.removeprefix("data."))  # an array of arrays is unwound twice
            else:
                self.unwound.append(array)
        return _joined(steps)

    def key(self, text: str) -> str | dict[str, Any]:
        """`path`, `path:month` or `path:100`. A declared key may end like that itself."""
        bucket = _BUCKETED.fullmatch(text)
        if not bucket or self.declared.type_of(text):
            return self.path(text)
        path, unit, width = bucket.groups()
        if width:
            return {"path": self.path(path), "width": float(width)}
        return {"path": self.path(path), "by": unit} | (
            {"timeZone": self.time_zone} if self.time_zone else {}
        )

    def order(self, text: str, request: dict[str, Any]) -> dict[str, str]:
        """`name[:asc|:desc]`. Groups sort by a grouped path, else by a measure's name, op or path."""
        name, colon, order = text.rpartition(":")
        if colon and order.lower() not in ("asc", "desc"):
            raise CommandError(f"--sort {text!r} names no order.", "End it with :asc or :desc.")
        name, direction = (name, {"order": order.lower()}) if colon else (text, {})
        keys, measures = grouped_paths(request), request.get("measures")
        measures = measures if isinstance(measures, dict) else {}
        path = _joined(self.declared.steps(name)) if keys else name
        if path in keys or not (keys or measures):
            return {"path": path} | direction
        if name == "count" or name in measures:
            return {"measure": name} | direction
        meant = [each for each in measures if each.startswith(f"{name}(") or each.endswith(f"({name})")]
        if meant[1:]:
            raise CommandError(f"--sort {text!r} fits several measures.", f"Name one: {', '.join(meant)}.")
        return ({"measure": meant[0]} if meant else {"path": path}) | direction

    def doubts(self, measures: dict[str, dict[str, str]], where: Any) -> Iterator[str]:
        """Where unwinding makes a measure other than it looks."""
        tested = {path.removeprefix("data.") for path in _tested_arrays(where)}
        for name, measure in measures.items():
            for array in (each.removeprefix("data.") for each in self.unwound):
                if not f"{measure['path'].removeprefix('data.')}.".startswith(f"{array}."):
                    if measure["op"] in ("sum", "avg"):
                        yield f"{name} takes a value once for each element of {array}."
                elif array in tested:
                    yield f"a filter picks whole records, so {name} takes in all their elements of {array}."


def _tested_arrays(where: Any) -> Iterator[str]:
    for key, test in where.items() if isinstance(where, dict) else ():
        if key == "$and" and isinstance(test, list):
            yield from (path for each in test for path in _tested_arrays(each))
        elif isinstance(test, dict) and "$any" in test:
            yield key


def grouped_paths(request: dict[str, Any]) -> list[Any]:
    keys = request.get("groupBy")
    return (
        [key.get("path") if isinstance(key, dict) else key for key in keys] if isinstance(keys, list) else []
    )


def _joined(steps: list[str]) -> str:
    return ".".join(filter(None, steps))
