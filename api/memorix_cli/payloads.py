"""Streaming the payloads out of a JSON or JSON Lines file."""

import io
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import chain
from pathlib import Path
from typing import Any, TypeAlias

from memorix_cli.errors import CommandError
from memorix_cli.files import LINES_SUFFIXES, numbered_lines, parse
from memorix_cli.keyed import KEY, VALUE, entries
from memorix_cli.numbers import read_number, rounded
from memorix_cli.pages import Pages, scalars_around

Event: TypeAlias = tuple[str, str, Any]
_LONGEST_PIECE = 64 * 1024
_HINTS = dict.fromkeys(("'N'", "'I'"), "JSON has no NaN, None or Infinity: write null.")
_DEPTH_CHANGE = {"start_map": 1, "start_array": 1, "end_map": -1, "end_array": -1}


@dataclass(slots=True)
class Payload:
    line: int
    """Where it starts in the file."""
    value: Any
    fault: CommandError | None = None
    """Why it could not be read. For a line, `value` is then its text."""
    warnings: list[dict[str, str]] = field(default_factory=list)
    undecided: bool = False
    """Whether it is an object that may instead hold payloads by id. If it does, `fault` is void."""
    origin: Mapping[str, str] | None = None
    """Its `file`, among several, and its `sheet`."""
    is_row: bool = False
    """Whether it is `{recordId, data}`, from an exported table."""
    is_stored: bool = False
    """Whether such a row is just as its record is."""


def place_of(origin: Mapping[str, Any] | None, line: int) -> str:
    unit = "row" if origin and "sheet" in origin else "line"
    return ", ".join(filter(None, ((origin or {}).get("file"), f"{unit} {line}" if line else "")))


def inside_of(items: str | None) -> str:
    return "" if items in (None, "$") else str(items).removeprefix("$.")


class Payloads:
    """The elements of the array at `items`, or the object there. With no `items`, those at the top.

    If `keyed`, an object gives a payload for each key. With None, the caller decides by the object's shape.
    """

    def __init__(
        self,
        text: io.TextIOWrapper,
        path: Path,
        items: str | None,
        *,
        lines: bool = False,
        keyed: bool | None = False,
        pages: Pages | None = None,
    ) -> None:
        self._text, self._path, self._keyed = text, path, keyed
        self._explicit = items is not None
        self._inside = inside_of(items)
        self._lines = lines or path.suffix.lower() in LINES_SUFFIXES
        self._line = 1
        self.pages = pages or Pages(self._inside)

    def __iter__(self) -> Iterator[Payload]:
        for payload in self._from_lines() if self._lines else self._from_documents():
            self.pages.count()
            yield payload

    def _from_object(self, line: int, value: dict[str, Any]) -> Iterator[Payload]:
        if self._keyed and "error" in value:  # it would pass for a record of that id
            self.pages.see("error", value["error"])
        return _payloads(line, entries(value) if self._keyed else [value])

    def _from_lines(self) -> Iterator[Payload]:
        for number, line in numbered_lines(self._text):
            try:
                page = value = parse(line, str(self._path), number)
                for key in self._inside.split(".") if self._inside else ():
                    if not isinstance(value, dict) or key not in value:
                        raise CommandError(f"Line {number} of {self._path} has nothing at {self._inside!r}.")
                    value = value[key]
            except CommandError as fault:
                if line.strip() == "[":
                    fault.body["next"] = "JSON Lines has one whole value a line. Name an array's file .json."
                yield Payload(number, line, fault)
                continue
            self.pages.begin(number)
            self.pages.found(number, listed=isinstance(value, list))
            for prefix, scalar in scalars_around(page, self._inside):
                self.pages.see(prefix, scalar)
            if isinstance(value, dict):
                yield from self._from_object(number, value)
            else:
                yield from _payloads(number, value if isinstance(value, list) else [value])
            self.pages.end()

    def _from_documents(self) -> Iterator[Payload]:
        events, found = self._events(), 0
        arrays: set[str] = set()
        # The line of each open array and object, and what had been found before it, if it leads to `items`.
        opened: list[tuple[int, int | None]] = []
        for event in events:
            prefix, kind, value = event
            if not opened:
                self.pages.begin(self._line)
            leads_there = not prefix or f"{self._inside}.".startswith(f"{prefix}.")
            if prefix == self._inside and kind in ("start_array", "start_map"):
                found += 1
                yield from self._at_items(event, events)
            elif kind in ("start_array", "start_map"):
                opened.append((self._line, found + len(self.pages.gaps) if leads_there else None))
                if kind == "start_array" and "item" not in prefix.split(".") and len(arrays) < 10:
                    arrays.add(prefix or "$")
            elif kind in ("end_array", "end_map"):
                line, before = opened.pop()
                if before == found + len(self.pages.gaps):
                    self.pages.gaps.append(line)
            elif kind != "map_key" and leads_there:
                self.pages.gaps.append(self._line)
            elif kind != "map_key":
                self.pages.see(prefix, value)
            if not opened:
                self.pages.end()
        if not found:
            hint = f"It has arrays at: {', '.join(sorted(arrays))}." if arrays else None
            raise CommandError(f"{self._path} has no array or object at {self._inside or '$'!r}.", hint)

    def _at_items(self, start: Event, events: Iterator[Event]) -> Iterator[Payload]:
        line, listed = self._line, start[1] == "start_array"
        self.pages.found(line, listed=listed)
        if listed:
            while (first := next(events))[1] != "end_array":
                yield from _payloads(self._line, [_built(first, events)])
        elif self._keyed:
            while (key := next(events))[1] != "end_map":
                if key[2] in (KEY, VALUE):
                    yield from self._from_object(line, _built(start, chain([key], events)))
                    return
                yield from self._from_object(self._line, {key[2]: _built(next(events), events)})
        else:
            faults: list[CommandError] = []
            value, warnings = rounded(
                _built(start, events if self._explicit else self._lists(events, faults))
            )
            yield Payload(line, value, next(iter(faults), None), warnings, undecided=self._keyed is None)

    def _lists(self, events: Iterator[Event], faults: list[CommandError]) -> Iterator[Event]:
        """An object that holds a list of objects could be one payload or many."""
        previous: Event = ("", "", None)
        for event in events:
            if (previous[1], event[1]) == ("start_array", "start_map") and not faults:
                array = previous[0]
                message = f"{self._path} holds an object with a list at {array!r}. Which are the payloads?"
                faults.append(
                    CommandError(message, f"Pass --items {array}, or --items '$' for the whole object.")
                )
                if self._keyed is not None or "." not in array:
                    raise faults[0]
            yield (previous := event)

    def _events(self) -> Iterator[Event]:
        """Feeds ijson a line at a time, and so knows the line of each payload and of an error."""
        # The C backend is faster, but silently alters text that holds half of a surrogate pair.
        from ijson import JSONError, sendable_list
        from ijson.backends.python import parse_coro

        events, line_ended = sendable_list(), False
        parser = parse_coro(events, multiple_values=True)
        try:
            while piece := self._text.readline(_LONGEST_PIECE):
                self._line, line_ended = self._line + line_ended, piece.endswith("\n")
                parser.send(piece.encode())
                yield from events
                events.clear()
            parser.close()
            yield from events
        except UnicodeDecodeError:
            raise
        except (JSONError, ValueError) as error:
            cause = getattr(error, "msg", None) or str(error).rsplit(" at ", 1)[0]
            message = f"{self._path} is not JSON at line {self._line}: {cause[:200]}."
            raise CommandError(message, _HINTS.get(cause[-3:]), "BAD_JSON") from None
        finally:
            with suppress(
                JSONError, ValueError
            ):  # left half-way, it would print its complaint when collected
                parser.close()


def _payloads(line: int, values: Iterable[Any]) -> Iterator[Payload]:
    return (Payload(line, value, None, warnings) for value, warnings in map(rounded, values))


def _built(first: Event, events: Iterator[Event]) -> Any:
    from ijson import ObjectBuilder

    builder, depth, (_, kind, value) = ObjectBuilder(), 0, first
    while True:
        builder.event(kind, read_number(str(value)) if type(value) is Decimal else value)
        depth += _DEPTH_CHANGE.get(kind, 0)
        if not depth:
            return builder.value
        _, kind, value = next(events)
