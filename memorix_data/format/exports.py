"""An org's export, as JSON Lines: a header, one line for each stored document, then counts and a checksum."""

import base64
import codecs
import hashlib
import io
import json
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Literal

import orjson
from pydantic import Field

from memorix_data.errors import Code, MemorixError
from memorix_data.format.limits import Limit
from memorix_data.format.shapes import Shape, Timestamp, parse
from memorix_data.format.times import Instant, parse_instant, timestamp
from memorix_data.format.values import Json, JsonObject

FORMAT = "memorix-export/1"


class Header(Shape):
    format: Literal["memorix-export/1"]
    storage_format: Annotated[int, Field(ge=1)]
    written: Timestamp
    """No write in the export is later."""


class ExportWriter:
    """Its lines are ASCII, so that no shell or editor can misread their encoding."""

    def __init__(self) -> None:
        self._digest = hashlib.sha256()
        self._counts: Counter[str] = Counter()

    def header(self, storage_format: int, written: Instant) -> bytes:
        return self._summed(
            [{"format": FORMAT, "storageFormat": storage_format, "written": timestamp(written)}]
        )

    def documents(self, collection: str, documents: Iterable[JsonObject]) -> bytes:
        text = self._summed(_entry(collection, document) for document in documents)
        self._counts[collection] += text.count(b"\n")
        return text

    def trailer(self) -> bytes:
        return _line({"counts": self._counts, "sha256": self._digest.hexdigest()})

    def _summed(self, values: Iterable[JsonObject]) -> bytes:
        text = b"".join(map(_line, values))
        self._digest.update(text)
        return text


def failure_line(error: MemorixError) -> bytes:
    """Ends an export that cannot be finished, so that the file itself says why."""
    return _line({"error": error.to_json()})


def _entry(collection: str, document: JsonObject) -> JsonObject:
    # Bytes stand beside the document, where no user's JSON can be mistaken for them.
    binary = {
        key: base64.b64encode(value).decode() for key, value in document.items() if type(value) is bytes
    }
    if not binary:
        return {"in": collection, "document": document}
    return {"in": collection, "document": document | dict.fromkeys(binary), "base64": binary}


def _line(value: JsonObject) -> bytes:
    line = orjson.dumps(value)
    return (line if line.isascii() else json.dumps(value, separators=(",", ":")).encode()) + b"\n"


@dataclass(frozen=True, slots=True)
class Entry:
    line: int
    collection: str
    document: JsonObject


def invalid(line: int, problem: str) -> MemorixError:
    return MemorixError(Code.IMPORT_INVALID, f"Line {line} {problem}", line=line)


class ExportReader:
    """Takes an export in pieces of any size. Its encoding, line ends and blank lines make no difference."""

    def __init__(self, newest_format: int) -> None:
        self._newest_format = newest_format
        self._decoder: io.IncrementalNewlineDecoder | None = None
        self._unfinished = io.StringIO()
        self._number = 0
        self._digest = hashlib.sha256()
        self._header: Header | None = None
        self._verified = False
        self.counts: Counter[str] = Counter()

    def feed(self, piece: bytes, *, last: bool) -> list[Entry]:
        """The entries that this piece completes. The first piece has to hold four bytes, or be the last."""
        entries = []
        for text in self._lines(piece, last):
            self._number += 1
            if (line := text.strip().encode()) and (entry := self._read(line)):
                entries.append(entry)
        return entries

    def written(self) -> Instant:
        """The time of the export's last write. Raises unless all of the export has been read."""
        if not (self._header and self._verified):
            problem = "has no checksum at its end, so it was cut short" if self._header else "is empty"
            raise MemorixError(Code.IMPORT_INVALID, f"The export {problem}.")
        return parse_instant(self._header.written) or 0

    def _lines(self, piece: bytes, last: bool) -> list[str]:
        if self._decoder is None:
            # A byte that cannot be decoded is left for the checksum to refuse.
            decoder = codecs.getincrementaldecoder(json.detect_encoding(piece))("replace")
            self._decoder = io.IncrementalNewlineDecoder(decoder, translate=True)
        *whole, rest = (self._decoder.decode(piece, last) + "\n" * last).split("\n")
        if whole:
            whole[0], self._unfinished = self._unfinished.getvalue() + whole[0], io.StringIO()
        self._unfinished.write(rest)
        Limit.EXPORT_LINE.check(self._unfinished.tell())
        return whole

    def _read(self, line: bytes) -> Entry | None:
        if self._verified:
            raise invalid(self._number, "follows the checksum, which ends an export.")
        try:
            value = orjson.loads(line)
        except orjson.JSONDecodeError as error:
            problem = f"is not JSON at column {error.colno}, so the file was cut, altered or is no export."
            raise invalid(self._number, problem) from None
        entry = None
        match value:
            case _ if self._header is None:
                self._header = self._checked_header(value)
            case {"in": str(collection), "document": {"_id": str()} as document}:
                entry = Entry(self._number, collection, document | self._binary(value.get("base64", {})))
                self.counts[collection] += 1
            case {"counts": dict(counts), "sha256": str(checksum)}:
                self._verify(counts, checksum)
            case {"error": {"message": str(message)}}:
                raise invalid(self._number, f"says that the export failed: {message[:500]}")
            case _:
                raise invalid(self._number, "is neither a stored document nor the checksum.")
        self._digest.update(line + b"\n")
        return entry

    def _checked_header(self, value: Json) -> Header:
        match value:
            case {"format": str(name), "storageFormat": int(version)} if name.startswith("memorix-export/"):
                if name != FORMAT or version > self._newest_format:
                    raise invalid(
                        self._number,
                        f"says that this is {name[:40]} in storage format {version}, and this release reads "
                        f"up to {FORMAT} in format {self._newest_format}: import it with a later release.",
                    )
                with suppress(MemorixError):
                    return parse(Header, value)
        raise invalid(self._number, "is not the header of a Memorix export.")

    def _binary(self, encoded: Json) -> dict[str, bytes]:
        try:
            return {key: base64.b64decode(text, validate=True) for key, text in encoded.items()}
        except (AttributeError, TypeError, ValueError):
            raise invalid(self._number, "has base64 that cannot be read.") from None

    def _verify(self, counts: JsonObject, checksum: str) -> None:
        for name in sorted(counts.keys() | self.counts.keys()):
            if counts.get(name, 0) != self.counts[name]:
                found = f"the file has {self.counts[name]}"
                raise invalid(
                    self._number, f"counts {counts.get(name, 0)!r:.20} in {name:.200}, but {found}."
                )
        if checksum != self._digest.hexdigest():
            raise invalid(
                self._number, "has a checksum that does not match: the file was altered or reformatted."
            )
        self._verified = True
