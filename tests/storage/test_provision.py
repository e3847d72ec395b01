from memorix_data.storage.writing import provision
from tests.service import object_type, pack, record


def compressors(mongo, org):
    database = mongo[f"{org}-memorix-entity"]
    found = (database.command("collStats", name) for name in ("things-snapshots", "revisions"))
    described = (next(iter(each.get("shards", {"": each}).values()))["wiredTiger"] for each in found)
    return {each["creationString"].partition("block_compressor=")[2].partition(",")[0] for each in described}


async def test_rows_and_revisions_are_compressed_with_zstd(api, mongo):
    await api.ensure(pack(object_type()))
    assert compressors(mongo, api.org) == {"zstd"}


async def test_a_server_that_refuses_the_compressor_uses_its_own(api, mongo, monkeypatch):
    monkeypatch.setattr(provision, "_COMPRESSED", {"storageEngine": {"unknown": {}}})
    await api.ensure(pack(object_type()))
    await api.write(record("kept"))
    assert compressors(mongo, api.org) == {"snappy"}


async def test_a_collection_with_another_compressor_keeps_it_and_takes_new_indexes(api, mongo):
    rows = mongo[f"{api.org}-memorix-entity"].create_collection("things-snapshots")
    await api.ensure(pack(object_type(fields=[{"path": "data.n", "valueType": "number"}])))
    assert compressors(mongo, api.org) == {"snappy", "zstd"}
    assert provision.field_index_name(("data", "n")) in rows.index_information()
