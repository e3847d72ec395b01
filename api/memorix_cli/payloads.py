"""Streaming the payloads out of a JSON or JSON Lines file."""

import io
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, TypeAlias

from typer import Argument, Option

from memorix_cli.errors import CommandError
from memorix_cli.files import LINES_SUFFIXES, numbered_lines, parse

PayloadFile = Annotated[Path, Argument(help="JSON or JSON Lines; - for standard input.", show_default=False)]
ItemsPath = Annotated[
    str | None, Option("--items", metavar="PATH", help="The dotted path of the array of payloads.")
]
Lines = Annotated[bool, Option("--lines", help="Read JSON Lines, whatever the file's name.")]

Event: TypeAlias = tuple[str, str, Any]
_LONGEST_PIECE = 64 * 1024
_DEPTH_CHANGE = {"start_map": 1, "start_array": 1, "end_map": -1, "end_array": -1}


@dataclass(frozen=True, slots=True)
class Payload:
    line: int
    """Where it starts in the file."""
    value: Any
    fault: CommandError | None = None
    """Why a line could not be read. `value` is then its text."""


def read_payloads(text: io.TextIOWrapper, path: Path, items: str | None, lines: bool) -> Iterator[Payload]:
    """The elements of the array at `items`, or the object there. With no `items`, those at the top."""
    inside = "" if items in (None, "$") else str(items).removeprefix("$.")
    if lines or path.suffix.lower() in LINES_SUFFIXES:
        return _from_lines(text, path, inside)
    return _Document(text, path).payloads(inside, explicit=items is not None)


def _from_lines(text: io.TextIOWrapper, path: Path, inside: str) -> Iterator[Payload]:
    for number, line in numbered_lines(text):
        try:
            value = parse(line, str(path), number)
            for key in inside.split(".") if inside else ():
                if not isinstance(value, dict) or key not in value:
                    raise CommandError(f"Line {number} of {path} has nothing at {inside!r}.")
                value = value[key]
        except CommandError as fault:
            yield Payload(number, line, fault)
        else:
            yield from (Payload(number, each) for each in (value if isinstance(value, list) else [value]))


class _Document:
    """Feeds ijson a line at a time, and so knows the line of each payload and of an error."""

    def __init__(self, text: io.TextIOWrapper, path: Path) -> None:
        self._text, self._path = text, path
        self._line = 1

    def payloads(self, inside: str, *, explicit: bool) -> Iterator[Payload]:
        events, found = self._events(), False
        arrays: set[str] = set()
        for event in events:
            prefix, kind, _ = event
            if (prefix, kind) == (inside, "start_array"):
                found = True
                while (first := next(events))[1] != "end_array":
                    yield Payload(self._line, _built(first, events))
            elif (prefix, kind) == (inside, "start_map"):
                found = True
                yield Payload(self._line, _built(event, events if explicit else self._without_lists(events)))
            elif kind == "start_array" and "item" not in prefix.split(".") and len(arrays) < 10:
                arrays.add(prefix or "$")
        if not found:
            hint = f"It has arrays at: {', '.join(sorted(arrays))}." if arrays else None
            raise CommandError(f"{self._path} has no array or object at {inside or '$'!r}.", hint)

    def _events(self) -> Iterator[Event]:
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
            raise CommandError(message, code="BAD_JSON") from None
        finally:
            with suppress(
                JSONError, ValueError
            ):  # left half-way, it would print its complaint when collected
                parser.close()

    def _without_lists(self, events: Iterator[Event]) -> Iterator[Event]:
        """An object that holds a list of objects could be one payload or many."""
        for event in events:
            if event[1] == "start_array":
                yield event
                array, event = event[0], next(events)
                if event[1] == "start_map":
                    message = (
                        f"{self._path} holds an object with a list at {array!r}. Which are the payloads?"
                    )
                    raise CommandError(message, f"Pass --items {array}, or --items '$' for the whole object.")
            yield event


def _built(first: Event, events: Iterator[Event]) -> Any:
    from ijson import ObjectBuilder

    builder, depth, (_, kind, value) = ObjectBuilder(), 0, first
    while True:
        builder.event(kind, float(value) if type(value) is Decimal else value)
        depth += _DEPTH_CHANGE.get(kind, 0)
        if not depth:
            return builder.value
        _, kind, value = next(events)
