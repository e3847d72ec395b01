"""`load`, `query --format`, and a table's way out and back."""

import csv
import io
import json
from itertools import product
from pathlib import Path

import openpyxl
import pyarrow.parquet
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from memorix_cli.exporting import write_table
from memorix_cli.sources.options import Reading
from memorix_cli.sources.source import Source
from memorix_client import Client, ServiceError
from memorix_data.format.values import same
from memorix_data.rules.payload_keys import PayloadKey

ROOMS = "id,name,seats,zip,since\nL1,Fjord,12,01234,2025-01-02\nL2,Alps,40,10115,2025-03-14\n"


@pytest.fixture
def client(server, org):
    with Client(server.url, org=org) as opened:
        yield opened


def stored(client, kind="rooms"):
    return {each["recordId"]: each["data"] for each in client.query({"find": kind})}


def counts(summary):
    return {status: count for status, count in summary["counts"].items() if count}


def test_a_later_file_widens_the_pack_that_load_made(memorix, write, client):
    assert counts(memorix.json("load", write("rooms-2025-01.csv", ROOMS))) == {"created": 2}
    assert "Widened" not in memorix("load", "rooms-2025-01.csv").stderr
    later = (
        "ID;Name;Seats;Zip;Since;floor\nL3;Sea;many;20095;14.03.2025 10:00;2\nL1;Fjord;12;01234;2.1.2025;\n"
    )
    done = memorix("load", write("rooms-2025-02.csv", later))
    assert done.stdout == "1 created, 1 unchanged\n"
    for change in ("added floor (number)", "seats now also takes string", "since now also takes a time"):
        assert change in done.stderr
    wanted = {"id": "L3", "name": "Sea", "seats": "many", "zip": "20095", "since": "2025-03-14T10:00:00"}
    assert stored(client)["rooms/id/L3"] == wanted | {"floor": 2}
    assert "lack" not in done.stderr
    renamed = memorix("load", write("rooms-2025-03.csv", ROOMS.replace("zip", "postcode")))
    assert "have postcode, and lack floor, zip" in renamed.stderr


def test_load_leaves_an_edited_pack_alone(memorix, write, client):
    memorix("load", write("rooms.csv", ROOMS))
    client.edit_pack("rooms", lambda pack: pack["objectTypes"][0].update(name="Meeting room"))
    edited = client.raw_pack("rooms")
    done = memorix("load", write("rooms.csv", "id,seats,floor\nL3,many,1\nL4,3,2\n"), status=1)
    assert "stays as it is" in done.stderr and client.raw_pack("rooms") == edited
    (failure,) = map(json.loads, Path("rooms.failed.jsonl").read_text().splitlines())
    assert (failure["line"], failure["payload"]) == (2, {"id": "L3", "seats": "many", "floor": 1})
    assert "rooms/id/L4" in stored(client)
    assert "--agent" in memorix("load", "rooms.csv", "--type", "halls", status=1).stderr


def test_several_columns_or_a_hash_name_a_row_in_later_files_too(memorix, write, client):
    text = "a,b,name\nx/y,z,One\nx,y/z,One\nx,z,\nx,z,Two\n"
    assert "--identity-hash" in memorix("load", write("pairs.csv", text), status=1).stderr
    memorix("load", "pairs.csv", "--identity-paths", "a,b", "--title-path", "name")
    assert set(stored(client, "pairs")) == {f"pairs/a+b/{each}" for each in ("x%2Fy/z", "x/y%2Fz", "x/z")}
    assert counts(memorix.json("land", "pairs.csv")) == {"unchanged": 4}
    assert "at 'b'" in memorix("land", write("pairs.csv", "a,b\nx,\n"), status=1).stderr
    memorix("load", write("log.csv", "n,m\n2.0,x\n2.0,y\n"), "--identity-hash")
    assert counts(memorix.json("load", write("log.csv", "m,n\ny,2\nz,2\n"))) == {"created": 1, "updated": 1}
    with pytest.raises(ServiceError, match="excludes"):
        client.land("log-log", [{}], identity_path="n", identity_hash=True)


def test_different_tuples_never_give_one_id():
    parts = ["".join(each) for size in (1, 2, 3) for each in product("/%2F", repeat=size)]
    key = PayloadKey(["a", "b"], hashed=False)
    assert len({key.value_in({"a": a, "b": b}) for a in parts for b in parts}) == len(parts) ** 2


def test_a_cut_file_or_an_unreadable_one_in_a_folder_syncs_nothing(memorix, write, client, tmp_path):
    (tmp_path / "rooms").mkdir()
    write("rooms/a.csv", ROOMS)
    write("rooms/b.yaml", "- {id: L3}\n")
    assert counts(memorix.json("load", "rooms")) == {"created": 3}
    write("rooms/b.yaml", "- {id: L3")
    summary = memorix.json("land", "rooms", "--sync", "--yes", status=1)
    assert counts(summary) == {"unchanged": 2, "failed": 1} and summary["failures"][0]["file"].endswith(
        "b.yaml"
    )
    for cut in (ROOMS[:-18], ROOMS.rstrip()):
        memorix("land", write("cut.csv", cut), "--sync", "--yes", status=1)
    assert len(stored(client)) == 3
    assert counts(memorix.json("land", "rooms/a.csv", "--sync", "--yes")) == {"unchanged": 2, "deleted": 1}


ODD = [
    {"id": "a", "name": "=1+1", "n": -1, "zip": "01234", "note": None, "at": {"x": 0.1 + 0.2}, "tags": ["é"]},
    {"id": "b", "name": "'quoted", "n": 2.5, "zip": "1", "note": "", "day": "2025-01-02"},
    {"id": "c", "name": "Plain", "n": 2**60, "zip": "2", "note": "gone"},
]


def test_every_format_has_every_page_and_no_formula(memorix, write, client):
    memorix("load", write("rooms.json", ODD))
    rows = list(
        csv.DictReader(io.StringIO(memorix("query", "rooms", "--format", "csv", "--limit", 1).stdout))
    )
    assert list(rows[0]) == ["recordId", "id", "name", "n", "zip", "note", "at.x", "tags", "day"]
    assert [(each["name"], each["n"]) for each in rows[:2]] == [("'=1+1", "-1"), ("''quoted", "2.5")]
    lines = memorix(
        "query", "rooms", "--format", "jsonl", "-s", "concept.title", "-s", "at"
    ).stdout.splitlines()
    assert json.loads(lines[0]) == {"recordId": "rooms/id/a", "concept.title": "=1+1", "at": ODD[0]["at"]}
    memorix("query", "rooms", "-o", "out.xlsx")
    cell = openpyxl.load_workbook("out.xlsx").active["C2"]
    assert (cell.value, cell.data_type) == ("=1+1", "s")
    memorix("query", "rooms", "-o", "out.parquet")
    table = client.query_table({"find": "rooms", "limit": 2})
    assert table.equals(pyarrow.parquet.read_table("out.parquet"))
    assert table["n"].to_pylist() == ["-1", "2.5", str(2**60)] and table["at.x"][0].as_py() == 0.1 + 0.2
    groups = memorix("query", "rooms", "-w", "id!=c", "-g", "zip", "--sum", "n", "--format", "csv").stdout
    assert sorted(groups.split()) == ["01234,1,-1", "1,1,2.5", "zip,count,sum(n)"]
    assert "NOT_CONFIRMED" in memorix("query", "rooms", "-o", "out.xlsx", status=1).stderr


def test_a_table_that_a_spreadsheet_saved_changes_only_the_edited_records(memorix, write, client):
    memorix("load", write("rooms.json", ODD))
    memorix("query", "rooms", "-o", "out.csv")
    text = Path("out.csv").read_text(encoding="utf-8")
    reformatted = {"01234": "1234", "0.30000000000000004": "0.3", "2025-01-02": "1/2/2025"}
    for before, after in (reformatted | {"Plain": "'=New", "gone": ""}).items():
        text = text.replace(before, after)
    summary = memorix.json("land", write("out.csv", text + ",d,Added,1,3,,,,\n"), "--sync", "--yes")
    assert counts(summary) == {"unchanged": 2, "updated": 1, "created": 1}
    edited = {"id": "c", "name": "=New", "n": 2**60, "zip": "2"}
    assert list(stored(client).values()) == [
        *ODD[:2],
        edited,
        {"id": "d", "name": "Added", "n": 1, "zip": "3"},
    ]
    assert client.query_table({"find": "rooms", "select": ["concept.title"]})[1][2].as_py() == "=New"

    memorix("query", "rooms", "-s", "n", "-s", "concept.title", "-o", "part.xlsx")
    book = openpyxl.load_workbook("part.xlsx")
    book.active["B3"] = 9
    book.save("part.xlsx")
    assert counts(memorix.json("land", "part.xlsx")) == {"unchanged": 3, "updated": 1}
    assert stored(client)["rooms/id/b"] == ODD[1] | {"n": 9}


@pytest.mark.parametrize(
    ("held", "cell", "is_edit"),
    [
        (1 / 3, "0.333333333", False),
        (1 / 3, "0.33", True),
        (1234567.8912, "1234567.89", True),
        (2 / 3, "0.666666666", True),
        (12345.678901, "12345.6789", False),
        (-0.001234567891, "-0.001234568", False),
        (12345678901.5, "12345678902", False),
        (123456789012345678, "1.23457E+17", False),
        (123456789012345678, "123456789012345000", False),
        (123456789012345678, "123456789012345679", True),
        (1234567891, "1234567890", True),
        ("2025-01-02T10:00:00Z", "1/2/2025 10:00", False),
        ("2025-01-02T10:00:00Z", "1/2/2025 11:00:00", None),
    ],
)
def test_a_spreadsheets_rounding_is_no_edit_but_a_persons_is(write, held, cell, is_edit):
    file = Path(write("a.csv", f"recordId,x\na,{cell}\n"))
    (row,) = Source([file], Reading(), stored=lambda _: {"a": [{"x": held}]})
    assert (None if row.fault else not row.is_stored) is is_edit
    if is_edit is False and type(held) is not str:
        assert [each["code"] for each in row.warnings] == ["CELL_REFORMATTED"]


@pytest.mark.parametrize(
    ("held", "cell", "kept"),
    [
        (1 / 3, 0.333333333, 0.333333333),
        (1 / 3, 0.333333333333333, 1 / 3),
        ("007", "7", "7"),
        ("007", 7, "007"),
    ],
)
def test_a_workbook_changes_less_unasked_than_csv(held, cell, kept):
    book = openpyxl.Workbook()
    for cells in (["recordId", "x"], ["a", cell]):
        book.active.append(cells)
    book.save("a.xlsx")
    (row,) = Source([Path("a.xlsx")], Reading(), stored=lambda _: {"a": [{"x": held}]})
    assert row.value["data"] == {"x": kept}


@pytest.mark.parametrize("table", ["old.csv", "old.xlsx"])
def test_an_old_export_undoes_nothing_unless_told_to(memorix, write, client, table):
    rows = "id,seats,floor\nL1,1,1\nL2,2,\nL3,3,3\nL4,4,4\n"
    memorix("load", write("rooms.csv", rows))
    memorix("query", "rooms", "-o", table)
    exported = stored(client)
    memorix("land", write("rooms.csv", "id,seats,floor\nL1,10,1\nL2,2,2\nL4,4,4\n"), "--sync", "--yes")
    later = stored(client)
    summary = memorix.json("land", table, status=1)
    assert counts(summary) == {"failed": 3, "unchanged": 1} and stored(client) == later
    for failure, cause in zip(summary["failures"], ("'seats'", "'floor'", "deleted"), strict=True):
        assert cause in failure["error"]["message"] and "--overwrite" in failure["error"]["next"]
    assert counts(memorix.json("land", write("new.csv", "recordId,seats\nrooms/id/L1,11\n"))) == {
        "updated": 1
    }
    memorix("land", table, "--overwrite")
    assert stored(client) == exported


def test_an_exported_table_keeps_its_ids_and_arrays_in_a_new_type(memorix, write, client):
    memorix("load", write("halls.csv", 'recordId,tags,at.x\nold/1,"[1]",2\nold/2,"[1]",2\n'))
    assert stored(client, "halls") == {each: {"tags": [1], "at": {"x": 2}} for each in ("old/1", "old/2")}


def test_an_exported_table_lands_past_a_mapping_that_renames(memorix, write, client):
    pack = json.loads(memorix("pack", "infer", write("rooms.csv", ROOMS)).stdout)
    outputs = pack["mappings"][0]["map"]
    del outputs["data"]
    outputs |= {f"data.{to}": {"op": "path", "path": at} for to, at in (("id", "id"), ("seats", "Chairs"))}
    client.ensure(pack)
    memorix("land", write("in.csv", "id,name,chairs\nL1,Fjord,12\n"))
    memorix("land", write("out.csv", "recordId,seats\nrooms/id/L1,13\n"))
    (record,) = client.query({"find": "rooms"})
    assert (record["data"], record["concept"]["title"]) == ({"id": "L1", "seats": 13}, "Fjord")


_texts = st.text("'=+-@\t\r\n\" ,;0a.é", max_size=5) | st.sampled_from(["TRUE", "1/2/25", "<r>a</r>", "007"])
_cells = st.none() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.floats(-1e300, 1e300) | _texts
_data = st.dictionaries(
    st.sampled_from(["a", "A", "=b", "c.d", "data", "recordId"]),
    _cells | st.lists(_cells, max_size=2) | st.dictionaries(st.just("x"), _cells),
)


@settings(
    derandomize=True, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck), database=None
)
@given(st.lists(_data, min_size=1, max_size=3), st.sampled_from(["csv", "xlsx", "parquet"]))
def test_whatever_is_exported_lands_as_no_edit(records, kind):
    by_id = {f"-r/{number}": data for number, data in enumerate(records)}
    page = {"records": [{"recordId": key, "data": data} for key, data in by_id.items()]}
    write_table(iter([page]), {}, kind, file := Path(f"any.{kind}"))
    rows = list(Source([file], Reading(), stored=lambda ids: {each: [by_id[each]] for each in ids}))
    assert same([each.value["data"] for each in rows], records)
    assert all(each.is_stored and not each.fault for each in rows)


@pytest.mark.parametrize("files", [["a.csv"], ["a.csv", "b.csv"]])
def test_load_says_each_thing_about_a_file_once(memorix, write, files):
    for name in files:
        rows = "".join(f"{name}{n},{n},{n if n else 'n/a'}\n" for n in range(5))
        write(name, f"Rooms in March\n\nid,seats,floor\n{rows}Total,10,\n")
    for _ in ("making the pack", "through the pack"):
        notes = memorix("load", *files, "--type", "rooms").stderr.splitlines()
        assert sum("is taken as the header" in each for each in notes) == len(files)
        assert sum("is passed over" in each for each in notes) == len(files)
        assert len(set(notes)) == len(notes)
