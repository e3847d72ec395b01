"""Ending a result at a whole item, within the characters that its reader has room for."""

from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import orjson

from memorix_data.format.limits import MIB
from memorix_data.format.values import Json, JsonObject

LIST_BYTES = MIB

Answer = Mapping[str, Any]
_Place = tuple[str | int, ...]


@dataclass(frozen=True, slots=True)
class Listing:
    """A reading tool's answer, and where it may be cut."""

    answer: Answer
    parts: Sequence[str]
    """Its arrays and objects of items, the most wanted first, as paths in which `*` is any key."""
    narrower: str
    """How to ask for less."""
    uncut: Answer | None = None
    """What to return while nothing is cut, if not `answer`."""
    shorter: Callable[[int], Awaitable[Answer]] | None = None
    """For a page: asks again for so many items, so that its cursor skips none."""

    async def within(self, most: int | None) -> Answer:
        """An answer of at most `most` characters, unless it takes more to say that nothing fits."""
        whole = self.answer if self.uncut is None else self.uncut
        if most is None or (size := chars(whole)) <= most:
            return whole
        advice = f"Cut from {size} characters. Raise maxChars, or {self.narrower}."
        cut = self._cut(most, advice)
        if self.shorter is None:
            return cut
        [key] = self.parts
        sent = len(self.answer[key])
        for count in range(len(cut[key]), 0, -1):
            page = _noted(await self.shorter(count), {key: sent - count}, advice)
            if chars(page) <= most:
                return page
        empty: JsonObject = {name: each for name, each in cut.items() if name != "nextCursor"} | {key: []}
        return _noted(empty, {key: sent}, advice)

    def _cut(self, most: int, advice: str) -> JsonObject:
        parts = dict(found for path in self.parts for found in _found(self.answer, path.split("."), ()))
        counts = dict.fromkeys(parts, 0)

        def result() -> JsonObject:
            answer, left_out = self.answer, {}
            for place, items in parts.items():
                if (count := counts[place]) < len(items):
                    kept = dict(islice(items.items(), count)) if isinstance(items, Mapping) else items[:count]
                    answer = _with(answer, place, kept)
                    left_out[".".join(map(str, place))] = len(items) - count
            return _noted(answer, left_out, advice)

        room = most - chars(result())
        for place, items in parts.items():
            for item in items.items() if isinstance(items, Mapping) else items:
                # A pair in brackets is no shorter than a key with its value.
                if (room := room - chars(item) - 1) < 0:
                    return result()
                counts[place] += 1
        return result()


def _noted(answer: Answer, left_out: Mapping[str, int], advice: str) -> JsonObject:
    return {**answer, "truncated": True, "leftOut": left_out, "next": advice}


def chars(value: Json) -> int:
    return len(orjson.dumps(value).decode())


def fitted(answer: Answer, key: str) -> Answer:
    """`answer`, with its list at `key` cut to size and marked `truncated`. The first item always stays."""
    size = 0
    for index, item in enumerate(answer[key]):
        size += len(orjson.dumps(item))
        if index and size > LIST_BYTES:
            return {**answer, key: answer[key][:index], "truncated": True}
    return answer


def _found(value: Json, path: Sequence[str], place: _Place) -> Iterator[tuple[_Place, Json]]:
    if not path:
        yield place, value
        return
    keys = range(len(value)) if isinstance(value, list) else value
    for key in keys:
        if path[0] in ("*", key):
            yield from _found(value[key], path[1:], (*place, key))


def _with(holder: Json, place: _Place, kept: Json) -> Json:
    """A copy with `kept` at the place. What says whether it is truncated now says so."""
    if not place:
        return kept
    copy = list(holder) if isinstance(holder, list) else {**holder}
    copy[place[0]] = _with(holder[place[0]], place[1:], kept)  # type: ignore[index]
    if isinstance(copy, dict) and copy.get("truncated") is False:
        copy["truncated"] = True
    return copy
