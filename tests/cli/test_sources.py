"""Files of each format as payloads, with no service."""

import gzip
import json
import sys
import zipfile
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
import xlsxwriter

from memorix_cli.errors import CommandError
from memorix_cli.sources.declared import Declared
from memorix_cli.sources.finding import files_of
from memorix_cli.sources.options import Reading
from memorix_cli.sources.source import Source
from memorix_data.format.values import same

ROOMS = [
    {"id": "L1", "note": 'a "b",\nc; é', "rate": 1234.5, "zip": "01234", "since": "2025-03-14", "open": True},
    {"id": "L2", "rate": 7, "zip": "10115", "since": "2025-01-02", "open": False},
]
CLEAN = (
    'id,note,rate,zip,since,open\nL1,"a ""b"",\nc; é",1234.5,01234,2025-03-14,true\n'
    "L2,,7,10115,2025-01-02,false\n"
)
GERMAN = (
    'id;note;rate;zip;since;open\r\nL1;"a ""b"",\nc; é";1.234,50;01234;14.03.2025;TRUE\r\n'
    "L2;;7;10115;02.01.2025;FALSE"
)


def read(*names, kinds=None, **options):
    declared = Declared({tuple(at.split(".")): frozenset(each.split()) for at, each in (kinds or {}).items()})
    reading = Reading(**options)
    return list(Source(files_of(list(map(Path, names)), reading), reading, declared))


def values(*names, **options):
    payloads = read(*names, **options)
    assert [str(each.fault) for each in payloads if each.fault] == []
    return [each.value for each in payloads]


def refusal(*names, **options):
    with pytest.raises(CommandError) as raised:
        read(*names, **options)
    return " ".join(raised.value.body.values())


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN, "utf-8"),
        (CLEAN, "utf-8-sig"),
        (GERMAN, "utf-16"),
        ("sep=;\n" + GERMAN, "utf-8"),
        ("Rooms;;;;;\nPrinted;today;;;;\n;;;;;\n" + GERMAN + "\n;;;;;\n\n", "utf-8"),
        (GERMAN.replace(";", "\t").replace("c\t", "c;"), "utf-8"),
        (CLEAN.replace("2025-03-14", "3/14/25").replace("2025-01-02", "2 Jan 2025"), "utf-8"),
    ],
)
def test_a_table_as_people_save_it_reads_like_a_clean_one(write, text, encoding):
    assert same(values(write("a.csv", text, encoding)), ROOMS)
    Path("a.CSV.gz").write_bytes(gzip.compress(text.encode(encoding)))
    assert same(values("a.CSV.gz"), ROOMS)


@pytest.mark.parametrize(
    "cells",
    [
        ["01234", "5"],
        ["1-2", "3"],
        ["12345678901234567890", "1"],
        ["+4930123", "1"],
        ["12E3", "1"],
        ["192.168.100.200", "10.100.100.100"],
        ["1.10", "1.9"],
        ["1.2.10", "1.2.11"],
        ["0.12345678901234567891", "1"],
        ["NO", "yes"],
        ["true", "1"],
        ["NaN", "1"],
        ["2025-02-30", "2025-01-01"],
    ],
)
def test_an_undeclared_column_stays_text_if_any_cell_would_lose_something(write, cells):
    text = "id,x\n" + "".join(f"a,{each}\n" for each in cells)
    assert [each["x"] for each in values(write("a.csv", text))] == cells


def test_a_cell_takes_the_declared_type_under_a_header_in_any_case(write):
    text = ' ZIP ,Open,tags,Address.City,n,at\n10115,yes,"[1]",Oslo,007,1/31/2025 2:05 PM\n'
    kinds = {"zip": "string", "open": "boolean", "tags": "array", "address.city": "string", "n": "number"}
    (row,) = read(write("a.csv", text), kinds=kinds | {"at": "datetime"})
    typed = {"zip": "10115", "open": True, "tags": [1], "n": 7, "at": "2025-01-31T14:05:00"}
    assert same(row.value, typed | {"address": {"city": "Oslo"}})
    assert [each["code"] for each in row.warnings] == ["ZEROS_DROPPED"]


@pytest.mark.parametrize(
    ("text", "said", "flag", "settled"),
    [
        ("a,b\nx,01/02/2025\n", "line 2.*--day-first or --month-first", {"day_first": True}, "2025-02-01"),
        ("a,b\nx,01/02/2025\n", "could be 2025-02-01 or 2025-01-02", {"day_first": False}, "2025-01-02"),
        ("a;b\nx;1.234\n", "line 2.*--decimal-comma", {"decimal_comma": True}, 1234),
        ('a,b\nx,"1,234"\n', "could be 1234 or 1.234", {"decimal_comma": False}, 1234),
        ("a,A \nx,y\n", "line 1 repeats the header 'A'.*--headers", {"headers": "a,b"}, "y"),
        ("Key,,Use\na,b,c\nx,y,1\n", "line 1 lacks some names.*--header-row", {"header_row": 2}, "y"),
        ("1,2\n", "line 1 holds values.*--header-row", {"header_row": 0, "headers": "a,b"}, 2),
        ("a,b\nx,é\n", "not utf-8 text at line 2.*--encoding", {"encoding": "cp1252"}, "é"),
    ],
)
def test_what_is_ambiguous_is_refused_until_its_flag_settles_it(write, text, said, flag, settled):
    with pytest.raises(AssertionError, match=said):
        raise AssertionError(refusal(write("a.csv", text, "cp1252")))
    assert same(values("a.csv", **flag)[0]["b"], settled)


def test_spaces_after_delimiters_a_nul_and_a_misnamed_file_are_read(write):
    assert values(write("a.csv", 'id, note\na, "b, c"\n')) == [{"id": "a", "note": "b, c"}]
    assert values(write("a.tsv", "id;note\na;b\0\n")) == [{"id": "a", "note": "b\0"}]


@pytest.mark.parametrize("title", ["", "Rooms, May\n", "Rooms, May;\n"])
def test_a_delimiter_that_only_the_cells_hold_splits_nothing(write, title):
    assert values(write("a.csv", title + "a;b\n" + "x|y,z;x|y,z\n" * 9)) == [dict.fromkeys("ab", "x|y,z")] * 9


def test_a_file_that_splits_two_ways_names_the_flag(write):
    write("a.csv", "name;price, EUR\na;1,5\nb;2,5\n")
    with pytest.raises(CommandError, match="at both ',' and ';'"):
        values("a.csv")
    assert values("a.csv", delimiter=";")[0] == {"name": "a", "price, EUR": 1.5}


def test_a_word_among_numbers_and_a_row_of_totals_are_pointed_out(write, capsys):
    *_, last = read(write("a.csv", "id,n\na,1\nb,n/a\nc,2\nTotal,4\n"))
    assert "'n' has numbers, but is text because of 'n/a'" in capsys.readouterr().err
    assert last.warnings[0]["code"] == "TOTALS_ROW"


@pytest.mark.parametrize(("units", "totals"), [(";;kg", "Summe;;4"), ("-;;[kg]", ";Total:;4,0"), (";;-", "")])
def test_rows_of_units_and_of_totals_are_no_records(write, capsys, units, totals):
    write("a.csv", f"id;name;weight\n{units}\n1;a;1,5\n2;b;2,5\n{totals}\n")
    assert values("a.csv") == [{"id": 1, "name": "a", "weight": 1.5}, {"id": 2, "name": "b", "weight": 2.5}]
    said = capsys.readouterr().err
    assert "line 2 holds units" in said and ("line 5 holds totals" in said) == bool(totals)


@pytest.mark.parametrize(
    "rows", ["a,,n/a b,,1 c,,2", ",x,n/a b,y,1 c,z,2", "a,,1 b,,2 c,Total,3", ",,1 b,,2 c,,3"]
)
def test_a_record_that_only_resembles_units_or_totals_is_kept(write, rows):
    assert len(values(write("a.csv", "\n".join(["id,name,n", *rows.split(), ""])))) == 3


def test_a_bad_row_fails_alone_at_its_line(write):
    write("a.csv", 'id,n\n"a\nb",1\nc,many\nd\ne,1,2\n"f"g,1\nh,2\n')
    rows = read("a.csv", kinds={"n": "number"})
    assert [(each.line, bool(each.fault)) for each in rows] == [
        (line, line in (4, 5, 6, 7)) for line in (2, 4, 5, 6, 7, 8)
    ]
    assert "column 'n': 'many' is not a number" in str(rows[1].fault)
    assert "--ragged" in rows[2].fault.body["next"]
    assert [each.value for each in read("a.csv", ragged=True)[2:4]] == [
        {"id": "d"},
        {"id": "e", "n": "1", "column3": "2"},
    ]


def test_a_cell_past_the_sample_is_never_changed_to_fit(write):
    first, late = read(write("a.csv", "id,zip\na,10115\nb,01234\n"), samples=1)
    assert first.value["zip"] == 10115 and "--samples" in str(late.fault)


def test_a_column_has_one_type_in_all_the_files_of_a_folder(write, tmp_path):
    (tmp_path / "in").mkdir()
    write("in/a.csv", "id,zip\na,10115\n")
    write("in/b.tsv", "ID\tZip\nb\t01234\n")
    write("in/~$a.xlsx", "a lock")
    assert values("in") == [{"id": "a", "zip": "10115"}, {"id": "b", "zip": "01234"}]


def test_a_workbook_gives_dates_and_the_values_of_formulas():
    with xlsxwriter.Workbook("a.xlsx", {"default_date_format": "dd/mm/yy"}) as book:
        sheet = book.add_worksheet("Rooms")
        book.add_worksheet("Empty")
        sheet.write("A1", "Our rooms")
        sheet.write_row("A3", list(ROOMS[0]))
        sheet.write_row("A4", ["L1", ROOMS[0]["note"], None, None, date(2025, 3, 14), True])
        sheet.write_formula("C4", "=2469/2", None, 1234.5)
        sheet.write("D4", 1234, book.add_format({"num_format": "00000"}))
        sheet.write_row("A6", ["L2", None, 7, 10115, date(2025, 1, 2), False])
        sheet.write("A7", "L3")
        sheet.write_formula("C7", "=1/0", None, "#DIV/0!")
    *rooms, bad = read("a.xlsx")
    assert same([each.value for each in rooms], ROOMS)
    assert (bad.line, bad.origin) == (7, {"sheet": "Rooms"}) and "C7 holds the error #DIV/0!" in str(
        bad.fault
    )


def test_a_merged_cell_is_in_each_of_its_rows_and_a_formula_with_no_value_fails():
    book = openpyxl.Workbook()
    for row in (["id", "n", "region"], ["a", 1, "North"], ["b"], [], ["c", 3], ["d", "=B2*2"]):
        book.active.append(row)
    book.active["B3"].number_format = "0.0"
    book.active.merge_cells("C2:C4")
    book.save("a.xlsx")
    *rows, bad = read("a.xlsx")
    north = {"region": "North"}
    assert [each.value for each in rows] == [
        {"id": "a", "n": 1} | north,
        {"id": "b"} | north,
        {"id": "c", "n": 3},
    ]
    assert not any(each.fault for each in rows) and "B6 has no saved value" in str(bad.fault)


def test_several_sheets_need_a_choice():
    with xlsxwriter.Workbook("a.xlsx") as book:
        for name in ("May", "June"):
            book.add_worksheet(name).write_column("A1", ["id", name])
    assert "--sheet with one of: 'May', 'June'" in refusal("a.xlsx")
    assert values("a.xlsx", sheet="june") == values("a.xlsx", sheet="2") == [{"id": "June"}]


def test_parquet_keeps_its_own_types_unless_the_pack_has_others():
    columns = {
        "code": ["12", None],
        "zip": [10115, None],
        "price": [Decimal("1.50"), None],
        "ratio": pyarrow.array([0.1, float("nan")], pyarrow.float32()),
        "at": pyarrow.array([datetime(2025, 1, 2, tzinfo=UTC), None], pyarrow.timestamp("ns", "UTC")),
        "more": [{"days": [date(2025, 1, 2)]}, {"days": []}],
    }
    pyarrow.parquet.write_table(pyarrow.table(columns), "a.parquet")
    first = {"code": "12", "zip": "10115", "price": 1.5, "ratio": 0.1, "at": "2025-01-02T00:00:00Z"}
    wanted = [first | {"more": {"days": ["2025-01-02"]}}, {"more": {"days": []}}]
    assert same(values("a.parquet", kinds={"zip": "string"}), wanted)


def test_a_time_in_nanoseconds_is_iso_text():
    times = pyarrow.array([1700000000123456789], pyarrow.timestamp("ns", "Europe/Paris"))
    pyarrow.parquet.write_table(pyarrow.table({"at": times}), "a.parquet")
    assert values("a.parquet") == [{"at": "2023-11-14T23:13:20.123456789+01:00"}]


def test_yaml_loses_nothing_to_its_own_guesses(write):
    text = "base: &b {open: true, n: 1}\nrooms:\n"
    text += "- {<<: *b, id: NO, v: 1.10, at: 2025-01-02}\n- {id: 7, v: 2.5, n: ~}\n"
    first, second = read(write("a.yml", text), items="rooms")
    assert same(first.value, {"open": True, "n": 1, "id": "NO", "v": "1.10", "at": "2025-01-02"})
    assert same(second.value, {"id": "7", "v": "2.5", "n": None}) and second.line == 4
    assert values("a.yml", items="rooms", kinds={"v": "number", "n": "string"})[0] == first.value | {
        "v": 1.1,
        "n": "1",
    }
    assert "line 2 repeats the key 'a'" in refusal(write("b.yaml", "a: 1\na: 2\n"))
    assert "is not YAML at line 2" in refusal(write("b.yaml", "a: 1\n\tb: 2\n"))


def test_what_multiplies_is_refused(write):
    levels = "".join(f"l{n + 1}: &l{n + 1} [{', '.join([f'*l{n}'] * 9)}]\n" for n in range(30))
    assert "aliases" in refusal(write("a.yaml", "l0: &l0 x\n" + levels))
    assert "aliases" in refusal(write("a.yaml", "&a [*a]\n"))
    Path("a.json.gz").write_bytes(gzip.compress(b" " * 2**21 + b"[1]"))
    with zipfile.ZipFile("a.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", b" " * 2**21)
    pyarrow.parquet.write_table(pyarrow.table({"a": [" " * 2**21]}), "a.parquet")
    for name in ("a.json.gz", "a.xlsx", "a.parquet"):
        assert "limit of 1 MiB" in refusal(name, max_unpacked=1)
    assert values("a.json.gz") == [1]


def test_a_cut_file_is_refused(write):
    assert "line 2 opens a quote" in refusal(write("a.csv", CLEAN[:42]))
    Path("a.jsonl.gz").write_bytes(gzip.compress(json.dumps(ROOMS).encode())[:-9])
    assert "not a whole gzip" in refusal("a.jsonl.gz")
    assert "not a whole XLSX" in refusal(write("a.xlsx", "PK"))
    assert "cannot be read as Parquet" in refusal(write("a.parquet", "PAR1"))


def test_csv_needs_no_extra_and_the_others_name_theirs(write, monkeypatch):
    for module in ("openpyxl.reader.excel", "pyarrow", "pyarrow.parquet", "ruamel.yaml"):
        monkeypatch.setitem(sys.modules, module, None)
    assert same(values(write("a.csv", CLEAN)), ROOMS)
    for name in ("a.xlsx", "a.parquet", "a.yaml"):
        assert ".[files]" in refusal(write(name, "a"))
