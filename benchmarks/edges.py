"""How the cost of a page of edges, and of a filtered expansion, varies with the size of the org.

The graph is one group of nine records and nine edges, written by the service and then copied inside the
storage format. A group's first node has three edges of each kind: to two nodes of its own, and to one of ten
hubs. It calls the service in this process, the sizes take turns, and each figure is a median.
"""

import hashlib
import random
import statistics
import time
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any

import bson
import orjson
import pymongo
from bson.raw_bson import RawBSONDocument

from benchmarks.records import pack
from memorix_data.format import times
from memorix_data.rules.requests import BatchRequest, LinksRequest
from memorix_data.runtime import Runtime
from memorix_data.scope import Scope
from memorix_data.services.search.requests import EdgeListing
from memorix_data.storage.layout import Tenant

GROUP, HUBS, PAGE = 9, 10, 100
RULES = {
    "explicit": {"kind": "explicit"},
    "discovered": {"kind": "reference", "sourcePath": "names"},
    "record": {"kind": "record", "objectType": "joins", "fromPath": "left", "toPath": "right"},
    "rare": {"kind": "explicit"},
}
KINDS = ("explicit", "discovered", "record")
_END = {"abstractType": "Node", "path": "ends"}
PACK = pack(["nodes", "joins"], [{"path": "data.kept", "valueType": "boolean"}]) | {
    "abstractTypes": [
        {"id": "Node", "name": "Node", "meaning": "Node", "category": "entity"}
        | {"properties": [], "members": [{"objectType": "nodes"}]}
    ],
    "relationshipDefinitions": [
        {"id": name, "name": name, "meaning": name, "directionality": "directed", "from": _END, "to": _END}
        | {"discoveryRules": [{"id": "rule", **rule}]}
        for name, rule in RULES.items()
    ],
}
_COPIES_AT_ONCE = 1000

Case = Callable[[], Awaitable[Any]]


def node(group: int, place: int) -> str:
    return f"group{group:07}-{place}"


def _record(object_type: str, name: str, **data: Any) -> dict[str, Any]:
    concept = {"title": name, "identifiers": {"primary": {"issuer": "b", "kind": "n", "value": name}}}
    return {"objectType": object_type, "contentType": "snapshots", "concept": concept, "data": data}


def _link(definition: str, source: str, target: str) -> dict[str, Any]:
    ends = {"from": {"recordId": f"b/n/{source}"}, "to": {"recordId": f"b/n/{target}"}}
    return {"relationshipDefinitionId": definition, **ends}


async def build(runtime: Runtime, scope: Scope, size: int) -> None:
    """About `size` records and as many edges. The definition `rare` has a page and a half at any size."""
    await runtime.installer.ensure(scope, PACK)
    first, *others = (node(0, place) for place in range(8))
    records = [
        _record("nodes", first, names=[*others[2:4], "hub0"]),
        *(_record("nodes", name, kept=place % 2 == 0) for place, name in enumerate(others)),
        _record("joins", node(0, 8), left=first, right=[*others[4:6], "hub0"]),
        *(_record("nodes", f"hub{number}") for number in range(HUBS)),
        *(_record("nodes", f"few{number}") for number in range(15)),
    ]
    links = [_link("explicit", first, name) for name in (*others[:2], "hub0")]
    links += [_link("rare", f"few{number}", f"hub{hub}") for number in range(15) for hub in range(HUBS)]
    written = await runtime.content.batch(scope, BatchRequest.model_validate({"items": records}))
    linked = await runtime.linking.link(scope, LinksRequest.model_validate({"items": links}))
    assert written["counts"]["failed"] == linked["counts"]["failed"] == 0
    tenant = Tenant(runtime.client, scope.org)
    rows = (tenant.collection("entity", f"{name}-snapshots") for name in ("nodes", "joins"))
    for collection in (*rows, tenant.revisions("entity"), tenant.directory, tenant.edges("entity")):
        _multiply(collection.delegate, size // GROUP)


def _multiply(collection: pymongo.collection.Collection, groups: int) -> None:
    """Names have one length, so a copy is a replacement of bytes. Indexes are quicker built than kept up."""
    stored = [(bson.encode(each), each.get("relationshipId", "").encode()) for each in collection.find()]
    originals = [(raw, edge_id) for raw, edge_id in stored if b"group0000000" in raw]

    def copy(raw: bytes, edge_id: bytes, group: int) -> RawBSONDocument:
        raw = raw.replace(b"group0000000", b"group%07d" % group).replace(b"hub0", b"hub%d" % (group % HUBS))
        if edge_id:
            scattered = hashlib.blake2b(b"%s%d" % (edge_id, group), digest_size=16).hexdigest()
            raw = raw.replace(edge_id, scattered.encode())
        return RawBSONDocument(raw)

    def insert(start: int) -> None:
        some = range(start, min(start + _COPIES_AT_ONCE, groups))
        collection.insert_many([copy(*each, group) for group in some for each in originals], ordered=False)

    indexes = [each for each in collection.list_indexes() if each["name"] != "_id_"]
    collection.drop_indexes()
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(insert, range(1, groups, _COPIES_AT_ONCE)))
    if indexes:
        collection.database.command("createIndexes", collection.name, indexes=indexes)


async def cases(runtime: Runtime, scope: Scope, size: int) -> dict[str, Case]:
    """Each checks its own answer."""
    chance, groups = random.Random(0), size // GROUP

    async def page(wanted: int, **asked: Any) -> Any:
        reply = await runtime.listings.edges(scope, EdgeListing.model_validate({"limit": PAGE, **asked}))
        assert len(reply["items"]) == wanted, asked
        return reply

    async def late(**asked: Any) -> Case:
        """A page three quarters of the way through the keys, reached without reading all before it."""
        binding = runtime.listings.executor.binding(
            scope, None, "edges", EdgeListing.model_validate(asked).model_dump(exclude={"limit", "cursor"})
        )
        cursor = runtime.listings.executor.sealed(["entity", "c", "", "", "", ""], binding)
        return partial(page, PAGE // 4, **asked, limit=PAGE // 4, cursor=cursor)

    async def of_a_node() -> Any:
        return await page(GROUP, recordId=f"b/n/{node(chance.randrange(groups), 0)}")

    async def expansion(kind: str, **moment: Any) -> Any:
        group, entry = chance.randrange(groups), {"type": kind, "where": {"kept": {"$eq": True}}}
        query = {"find": "nodes", "where": {"recordId": {"$eq": f"b/n/{node(group, 0)}"}}, "expand": [entry]}
        reply = await runtime.search.query(scope, query | moment)
        found = [each["concept"]["title"] for each in reply["related"][0]["records"]]
        assert found == [node(group, 1 + 2 * KINDS.index(kind))], kind
        return reply

    listings: dict[str, dict[str, Any]] = {
        "all edges": {},
        **{f"{kind} edges": {"relationshipDefinitionId": kind} for kind in KINDS},
        "a hub's edges": {"recordId": "b/n/hub3"},
    }
    found: dict[str, Case] = {}
    for name, asked in listings.items():
        found[f"Page of {name}"] = partial(page, PAGE, **asked)
        found[f"Late page of 25 of {name}"] = await late(**asked)
    found["Page of a rare definition"] = partial(page, PAGE, relationshipDefinitionId="rare")
    found["A hub's outward edges: none"] = partial(page, 0, recordId="b/n/hub3", direction="out")
    found["A node's nine edges"] = of_a_node
    for kind in KINDS:
        found[f"Filtered expansion, {kind}"] = partial(expansion, kind)
        found[f"Filtered expansion, {kind}, past"] = partial(expansion, kind, atTxTime=times.now())
    return found


async def report(
    runtime: Runtime, scope: Scope, sizes: Sequence[int] = (100_000, 1_000_000), rounds: int = 100
) -> None:
    """Two sizes, of at least 5,000 records."""
    asked = []
    for size in sizes:
        org, started = replace(scope, org=f"edges-{size}"), time.perf_counter()
        await build(runtime, org, size)
        print(f"{size:,} records were set up in {time.perf_counter() - started:.0f} s.")
        asked.append(await cases(runtime, org, size))
    print(f"\n| Milliseconds | {sizes[0]:,} records | {sizes[1]:,} records | Ratio |\n|---|---|---|---|")
    for name in asked[0]:
        samples: list[list[float]] = [[] for _ in sizes]
        for _ in range(rounds):
            for each, taken in zip(asked, samples, strict=True):
                started = time.perf_counter()
                orjson.dumps(await each[name]())
                taken.append(1000 * (time.perf_counter() - started))
        small, large = map(statistics.median, samples)
        print(f"| {name} | {small:.2f} | {large:.2f} | {large / small:.2f} |")
