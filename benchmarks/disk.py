"""What records with one revision take on disk, against a plain collection of the same data and indexes."""

import random
import string
from itertools import accumulate, islice
from pathlib import Path
from typing import Any

import pymongo

from benchmarks import memorix
from benchmarks.records import STORED, fields
from benchmarks.tables import table

_SPELLER = random.Random(1)
_WORDS = ["".join(_SPELLER.choices(string.ascii_lowercase, k=2 + n.bit_length() // 2)) for n in range(10_000)]
_ZIPF = list(accumulate(1 / rank for rank in range(1, len(_WORDS) + 1)))


def varied(key: str, number: int) -> dict[str, Any]:
    """The usual record repeats one sentence, which flatters any compressor."""
    words = random.Random(number).choices(_WORDS, cum_weights=_ZIPF, k=100)
    return fields(key, number) | {"summary": " ".join(words[:33]), "description": " ".join(words[33:])}


def report(mongo_url: str, scratch: Path) -> None:
    rows = []
    with memorix.service(mongo_url, scratch) as server, pymongo.MongoClient(mongo_url) as mongo:
        for org, label, data in (
            ("usual", "One sentence, repeated", fields),
            ("varied", "Seeded words", varied),
        ):
            memorix.new_org(server, org).holding(STORED, data)
            entity, plain = f"{org}-memorix-entity", mongo[f"plain-{org}"]["tickets"]
            for field in ("status", "team"):
                plain.create_index([(field, 1), ("_id", 1)])
            stored = mongo[entity]["tickets-snapshots"].find()
            while some := [{"_id": row["recordId"], **row["data"]} for row in islice(stored, 1000)]:
                plain.insert_many(some)
            mongo.admin.command("fsync")
            ours, theirs = (
                sum(mongo[name].command("dbStats")["totalSize"] for name in names) / STORED
                for names in ([entity, f"{org}-memorix-operational"], [plain.database.name])
            )
            rows.append([label, f"{theirs:,.0f}", f"{ours:,.0f}", f"{ours / theirs:.1f}×"])
    table(["Bytes a record, with text of", "Plain collection", "Memorix", "Ratio"], *rows)
