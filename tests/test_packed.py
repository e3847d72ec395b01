"""A packed record reads as the dict that it was made from."""

import json

import orjson

from memorix_data.packed import Packed, reshaped

RECORD = {"id": "é", "data": {"n": [1, 1.0, -0.0, 2**63 - 1, 1e-320, None, True], "\0": {}}, "tags": []}


def test_every_way_of_reading_gives_the_values():
    packed = Packed(RECORD)
    copies = [packed, dict(packed), {**packed}, packed.copy(), {} | packed, packed | {}, Packed(packed)]
    copies += [dict(packed.items()), dict(zip(packed, packed.values(), strict=True))]
    for copy in copies:
        assert (copy == RECORD, copy != RECORD, json.dumps(copy)) == (True, False, json.dumps(RECORD))
    assert packed.get("data") == packed.setdefault("data") == RECORD["data"]
    assert orjson.dumps([packed]) == orjson.dumps([RECORD]) and packed.size == len(orjson.dumps(RECORD))


def test_keys_may_be_set_and_removed():
    packed = Packed(RECORD) | {"score": 1}
    packed["more"] = [2]
    assert packed.pop("data") == RECORD["data"]
    assert orjson.loads(orjson.dumps(packed)) == {"id": "é", "tags": [], "score": 1, "more": [2]}


async def test_what_is_made_of_packed_records_is_packed():
    for given, kind in ((RECORD, dict), (Packed(RECORD), Packed)):
        [made] = await reshaped(lambda record, name: {name: record["data"]}, [given], ["values"])
        assert (type(made), made) == (kind, {"values": RECORD["data"]})
