"""Running mappings: land, sweep and complete."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TypedDict, Unpack

from memorix_client.connection import Connection, Time, encode, wire
from memorix_client.errors import ServiceError
from memorix_client.replies import BatchReply, Json, JsonObject
from memorix_client.steps import Item, Items, Request, Steps, call, iterator

# Well under the service's limits, so that one part is quick to answer and cheap to send again.
_PART_PAYLOADS = 1000
_PART_BYTES = 8 * 1024 * 1024
_STATUSES = ("created", "updated", "unchanged", "deleted", "failed")
_PAYLOAD_POINTER = re.compile(r"(?<=^/payloads/)\d+")


class Run(TypedDict, total=False):
    """What a mapping's run says of each change that it makes."""

    reason: str | None
    step_id: str | None


class LandOptions(Run, total=False):
    identity_path: str | None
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
        """Land any number of payloads, in order. One that fails has a `failed` result, and does not raise."""
        whole = BatchReply(results=[], counts=dict.fromkeys(_STATUSES, 0))
        for part in _split(payloads):
            _add(whole, (yield from self._land(part, wire(mapping_id=mapping_id, **options))).reply)
        return whole

    @iterator
    def land_in_parts(
        self, mapping_id: str, payloads: Iterable[Json], **options: Unpack[LandOptions]
    ) -> Items[LandedPart]:
        """`land`, reporting after each request and holding only one in memory."""
        for part in _split(payloads):
            yield Item((yield from self._land(part, wire(mapping_id=mapping_id, **options))))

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

    def _land(self, part: "_Part", options: JsonObject) -> Steps[LandedPart]:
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
        return LandedPart(part.start, part.payloads, reply)


@dataclass(frozen=True, slots=True)
class _Part:
    start: int
    payloads: list[Json]
    encoded: list[bytes]


def _split(payloads: Iterable[Json]) -> Iterator[_Part]:
    part, size = _Part(0, [], []), 0
    for index, payload in enumerate(payloads):
        encoded = encode(payload)
        if part.payloads and (len(part.payloads) == _PART_PAYLOADS or size + len(encoded) > _PART_BYTES):
            yield part
            part, size = _Part(index, [], []), 0
        part.payloads.append(payload)
        part.encoded.append(encoded)
        size += len(encoded)
    if part.payloads:
        yield part


def _renumber(error: JsonObject, start: int) -> None:
    def from_start(text: str) -> str:
        return _PAYLOAD_POINTER.sub(lambda index: str(int(index[0]) + start), text)

    error["message"] = from_start(error["message"])
    for issue in error.get("issues", ()):
        issue["path"] = from_start(issue["path"])


def _add(whole: BatchReply, part: BatchReply) -> None:
    whole["results"] += part["results"]
    whole["counts"] = _sum(whole["counts"], part["counts"])
    if "records" in part:
        whole.setdefault("records", []).extend(part["records"])
    for output, counts in part.get("coverage", {}).items():
        coverage = whole.setdefault("coverage", {})
        coverage[output] = _sum(coverage.get(output, {}), counts)


def _sum(left: dict[str, int], right: dict[str, int]) -> dict[str, int]:
    total = Counter(left)
    total.update(right)
    return dict(total)
