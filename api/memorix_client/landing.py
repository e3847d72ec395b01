"""Running mappings: land, sweep and complete."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TypedDict, Unpack

from memorix_client.connection import Connection, Time, encode, wire
from memorix_client.errors import ServiceError
from memorix_client.replies import BatchReply, ItemResult, Json, JsonObject
from memorix_client.steps import Item, Items, Request, Steps, call, iterator

_MOST_PAYLOADS = 10_000
# Well under the service's limits, so that one part is quick to answer and cheap to send again.
_PART_PAYLOADS = 1000
_PART_BYTES = 8 * 1024 * 1024
_STATUSES = ("created", "updated", "unchanged", "deleted", "failed")
_PAYLOAD_POINTER = re.compile(r"(?<=^/payloads/)\d+")
_MORE = re.compile(r" \(and ([\d,]+) more\)$")


class Run(TypedDict, total=False):
    """What a mapping's run says of each change that it makes."""

    reason: str | None
    step_id: str | None
    run_id: str | None


class LandOptions(Run, total=False):
    identity_path: str | list[str] | None
    identity_hash: bool | None
    rows: bool | None
    title_path: str | None
    observed_at: Time | None
    dry_run: bool | None


@dataclass(frozen=True, slots=True)
class LandedPart:
    """One request of a landing. Its results line up with its payloads."""

    start: int
    """The index of its first payload in the whole landing. Pointers in errors count the same way."""
    payloads: list[Json]
    reply: BatchReply


class Landing(Connection):
    @call
    def land(
        self, mapping_id: str, payloads: Iterable[Json], **options: Unpack[LandOptions]
    ) -> Steps[BatchReply]:
        """Land any number of payloads, in order. One that fails has a `failed` result, and does not raise.

        They go in requests of at most 10,000 payloads and 8 MiB. If a whole request fails this raises, and
        the earlier ones stay landed; landing them again changes nothing.
        """
        whole = BatchReply(results=[], counts=dict.fromkeys(_STATUSES, 0), warnings=[])
        landed: set[int] = set()
        # The service settles a repeated id only within one request, so these are as long as it allows.
        for part in _split(payloads, _MOST_PAYLOADS):
            _add(whole, (yield from self._land(part, wire(mapping_id=mapping_id, **options), landed)).reply)
        return whole

    @iterator
    def land_in_parts(
        self,
        mapping_id: str,
        payloads: Iterable[Json],
        *,
        part_size: int = _PART_PAYLOADS,
        **options: Unpack[LandOptions],
    ) -> Items[LandedPart]:
        """`land`, reporting after each request and holding only one in memory, and a hash of each id."""
        landed: set[int] = set()
        for part in _split(payloads, min(part_size, _MOST_PAYLOADS)):
            yield Item((yield from self._land(part, wire(mapping_id=mapping_id, **options), landed)))

    @call
    def sweep(
        self,
        mapping_id: str,
        keep: Iterable[str],
        *,
        max_deletes: int,
        observed_at: Time | None = None,
        dry_run: bool | None = None,
        **run: Unpack[Run],
    ) -> Steps[BatchReply]:
        """Delete the rows that this mapping landed, except the record ids in `keep`."""
        options = wire(max_deletes=max_deletes, observed_at=observed_at, dry_run=dry_run, **run)
        body = wire(mapping_id=mapping_id, keep=list(keep)) | options
        return self._send("POST", "/api/data/sweep", body, repeatable=bool(dry_run))

    @call
    def complete(
        self, mapping_id: str, record_ids: list[str] | None = None, **run: Unpack[Run]
    ) -> Steps[BatchReply]:
        """Fill the missing paths that a completion mapping names."""
        body = wire(mapping_id=mapping_id, record_ids=record_ids, **run)
        return self._send("POST", "/api/data/complete", body, repeatable=True)

    def _land(self, part: "_Part", options: JsonObject, landed: set[int]) -> Steps[LandedPart]:
        body = b'%b,"payloads":[%b]}' % (encode(options)[:-1], b",".join(part.encoded))
        try:
            reply = yield from self._json(Request("POST", "/api/data/land", body=body, repeatable=True))
        except ServiceError as error:
            if error.code != "LIMIT_EXCEEDED" or len(part.payloads) > 1:
                raise
            counts = dict.fromkeys(_STATUSES, 0) | {"failed": 1}
            reply = {"results": [{"status": "failed", "error": error.body}], "counts": counts}
        for result in reply["results"]:
            if "error" in result:
                _renumber(result["error"], part.start)
        for warning in reply.setdefault("warnings", []):
            warning["path"] = _from_start(warning["path"], part.start)
        reply["warnings"] = _grouped([*reply["warnings"], *_repeats(reply["results"], part.start, landed)])
        return LandedPart(part.start, part.payloads, reply)


@dataclass(frozen=True, slots=True)
class _Part:
    start: int
    payloads: list[Json]
    encoded: list[bytes]


def _split(payloads: Iterable[Json], most: int) -> Iterator[_Part]:
    part, size = _Part(0, [], []), 0
    for index, payload in enumerate(payloads):
        encoded = encode(payload)
        if part.payloads and (len(part.payloads) >= most or size + len(encoded) > _PART_BYTES):
            yield part
            part, size = _Part(index, [], []), 0
        part.payloads.append(payload)
        part.encoded.append(encoded)
        size += len(encoded)
    if part.payloads:
        yield part


def _from_start(text: str, start: int) -> str:
    return _PAYLOAD_POINTER.sub(lambda index: str(int(index[0]) + start), text)


def _renumber(error: JsonObject, start: int) -> None:
    error["message"] = _from_start(error["message"], start)
    for issue in error.get("issues", ()):
        issue["path"] = _from_start(issue["path"], start)


def _repeats(results: list[ItemResult], start: int, landed: set[int]) -> list[JsonObject]:
    """A warning for each result that overwrote an earlier request's. Adds these records to `landed`."""
    keys = {
        index: hash((each["recordId"], each["variant"]))
        for index, each in enumerate(results)
        if each["status"] != "failed"
    }
    warnings = [
        {
            "path": f"/payloads/{start + index}",
            "code": "ID_REPEATED",
            "message": f"an earlier request of this landing also held {results[index]['recordId']!r:.200}: "
            "the last one wins, but each run writes both",
        }
        for index, key in keys.items()
        if key in landed and results[index]["status"] != "unchanged"
    ]
    landed.update(keys.values())
    return warnings


def _grouped(warnings: list[JsonObject]) -> list[JsonObject]:
    """One for each code and place in a payload, as the service groups those of one request."""
    firsts: dict[tuple[str, str], JsonObject] = {}
    counts: Counter[tuple[str, str]] = Counter()
    for warning in warnings:
        place, of_payload = _PAYLOAD_POINTER.subn("", warning["path"])
        more = _MORE.search(warning["message"])
        firsts.setdefault(kind := (warning["code"], place), warning)
        counts[kind] += of_payload + (int(more[1].replace(",", "")) if more else 0)
    return [
        first | {"message": f"{_MORE.sub('', first['message'])} (and {counts[kind] - 1:,} more)"}
        if counts[kind] > 1
        else first
        for kind, first in firsts.items()
    ]


def _add(whole: BatchReply, part: BatchReply) -> None:
    whole["results"] += part["results"]
    whole["counts"] = _sum(whole["counts"], part["counts"])
    whole["warnings"] = _grouped(whole["warnings"] + part["warnings"])
    if "records" in part:
        whole.setdefault("records", []).extend(part["records"])
    for output, counts in part.get("coverage", {}).items():
        coverage = whole.setdefault("coverage", {})
        coverage[output] = _sum(coverage.get(output, {}), counts)


def _sum(left: dict[str, int], right: dict[str, int]) -> dict[str, int]:
    total = Counter(left)
    total.update(right)
    return dict(total)
