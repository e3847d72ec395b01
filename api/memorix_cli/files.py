"""Reading the user's JSON, in any Unicode encoding. `-` is standard input."""

import io
import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from memorix_cli.errors import CommandError
from memorix_cli.numbers import read_number, rounded
from memorix_cli.warnings import warn

STANDARD_INPUT = Path("-")
LINES_SUFFIXES = (".jsonl", ".ndjson")


def open_bytes(path: Path) -> io.BufferedReader:
    return open(sys.stdin.fileno() if path == STANDARD_INPUT else path, "rb", closefd=path != STANDARD_INPUT)


def as_text(raw: io.BufferedReader, encoding: str | None = None) -> io.TextIOWrapper:
    """A byte order mark outranks `encoding`, since one of several files may have it."""
    found = json.detect_encoding(raw.peek(4)[:4])
    try:
        return io.TextIOWrapper(raw, encoding if encoding and found == "utf-8" else found)
    except LookupError:
        raise CommandError(
            f"--encoding {encoding} is not known.", "Try cp1252, cp1251 or shift_jis."
        ) from None


def unpacked_name(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


@contextmanager
def open_text(path: Path) -> Iterator[io.TextIOWrapper]:
    with open_bytes(path) as raw:
        try:
            yield as_text(raw)
        except UnicodeDecodeError as error:
            raise CommandError(
                f"{path} is not {error.encoding} text.", "Save it as UTF-8.", "BAD_JSON"
            ) from None


def parse(text: str, place: str, first_line: int = 1) -> Any:
    """The value, which has yet to be `rounded`."""
    try:
        return json.loads(text, parse_float=read_number)
    except json.JSONDecodeError as error:
        cause = f" at line {first_line + error.lineno - 1}, column {error.colno}: {error.msg}"
    except (ValueError, RecursionError):
        cause = f" that can be read, from line {first_line}: it nests too deeply, or a number is too long"
    raise CommandError(f"{place} is not JSON{cause}.", code="BAD_JSON")


def json_value(text: str, place: str) -> Any:
    value, warnings = rounded(parse(text, place))
    warn(warnings, place)
    return value


def read_json(path: Path) -> Any:
    with open_text(path) as text:
        return json_value(text.read(), str(path))


def numbered_lines(text: io.TextIOWrapper) -> Iterator[tuple[int, str]]:
    """The lines that are not blank."""
    return ((number, line.rstrip("\n")) for number, line in enumerate(text, start=1) if line.strip())


def object_argument(text: str, name: str) -> dict[str, Any]:
    """A JSON object, typed in place, or named as `@file` or `-`."""
    is_file = text[:1] == "@" or text == "-"
    value = read_json(Path(text.removeprefix("@"))) if is_file else json_value(text, name)
    if not isinstance(value, dict):
        raise CommandError(f'{name} has to be a JSON object, like {{"status": "open"}}.')
    return value


def files_in(paths: list[Path], suffixes: tuple[str, ...] = (".json",)) -> list[Path]:
    """The files named, and those directly inside the folders named."""
    found = []
    for path in paths:
        inside = sorted(path.iterdir()) if path.is_dir() else None
        files = [path] if inside is None else [each for each in inside if each.suffix.lower() in suffixes]
        if not files:
            raise CommandError(f"The folder {path} has no {' or '.join(suffixes)} file.")
        found += files
    return found
