"""Opening a file that may be packed, within a limit on what it unpacks to."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader, TextIOWrapper
from pathlib import Path
from typing import cast

from memorix_cli.errors import CommandError
from memorix_cli.files import as_text, unpacked_name
from memorix_cli.sources.options import Reading

MIB = 1024 * 1024
_ALWAYS_UNPACKED = 64 * MIB
_MOST_GROWTH = 200


def check_unpacked(size: int, path: Path, reading: Reading) -> None:
    usual = max(_ALWAYS_UNPACKED, _MOST_GROWTH * (path.stat().st_size if path.is_file() else 0))
    if size > (most := reading.max_unpacked * MIB if reading.max_unpacked else usual):
        message = f"{path} unpacks to more than the limit of {most // MIB:,} MiB."
        raise CommandError(message, "If you trust it, raise the limit with --max-unpacked.", "LIMIT_EXCEEDED")


@contextmanager
def text_in(raw: BufferedReader, path: Path, reading: Reading) -> Iterator[TextIOWrapper]:
    if unpacked_name(path) != path:
        raw = _gunzipped(raw, path, reading)
    text = as_text(raw, reading.encoding)
    try:
        yield text
    except UnicodeError:
        where = _first_undecodable(text) if path.is_file() else ""
        hint = "Save it as UTF-8, or name its encoding, as in --encoding cp1252."
        raise CommandError(f"{path} is not {text.encoding} text{where}.", hint, "BAD_ENCODING") from None


def _gunzipped(raw: BufferedReader, path: Path, reading: Reading) -> BufferedReader:
    """It is read through first, so that nothing lands from one that is cut or too large."""
    unpacked, size = gzip.GzipFile(fileobj=raw), 0
    try:
        while chunk := unpacked.read(MIB):
            check_unpacked(size := size + len(chunk), path, reading)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise CommandError(f"{path} is not a whole gzip file: {error}.") from None
    unpacked.seek(0)
    return cast(BufferedReader, unpacked)


def _first_undecodable(text: TextIOWrapper) -> str:
    """Text is decoded in blocks, so the error itself does not know its line."""
    text.seek(0)
    text.reconfigure(errors="replace")
    try:
        return next((f" at line {n}" for n, line in enumerate(text, start=1) if "\ufffd" in line), "")
    except UnicodeError:
        return ""
