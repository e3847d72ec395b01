"""The size limits of requests and records."""

from enum import Enum

from memorix_data.errors import Code, MemorixError

MIB = 1024 * 1024


class Limit(Enum):
    BODY = "body", 32 * MIB, "bytes"
    RECORD = "record", 4 * MIB, "bytes"
    STORED_RECORD = "stored record (as BSON)", 15 * MIB, "bytes"
    PACK = "pack", 4 * MIB, "bytes"
    NESTING = "nesting", 64, "levels"
    RECORD_ID = "record id", 1024, "bytes"
    VARIANT = "variant", 256, "bytes"
    BATCH = "batch", 1000, "items"
    ATOMIC_BATCH = "atomic batch", 32 * MIB, "bytes of rows"
    TRANSACTION = "transaction", 60, "seconds"
    LAND = "land", 10_000, "payloads"
    MAPPED = "mapped output", 128 * MIB, "characters for 500 payloads"
    DISCOVERED = "discovery", 10_000, "values in one record"
    CONTENT_TYPES = "catalog", 1000, "content types in one org"
    QUEUES = "queue", 1000, "queues in one org"
    INPUTS = "input", 10_000, "records for one task"
    EXPORT_LINE = "export line", 128 * MIB, "characters"
    RUN_NOTE = "marks or error", 64 * 1024, "bytes"
    PAGE = "page", 32 * MIB, "bytes"

    def __init__(self, label: str, most: int, unit: str) -> None:
        self.label = label
        self.most = most
        self.unit = unit

    def exceeded(self, at: str = "") -> MemorixError:
        return MemorixError.at(
            Code.LIMIT_EXCEEDED, at, f"the {self.label} limit is {self.most:,} {self.unit}"
        )

    def check(self, amount: int, at: str = "") -> None:
        if amount > self.most:
            raise self.exceeded(at)
