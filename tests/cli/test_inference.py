import json
from pathlib import Path

import pytest

from memorix_cli.naming import mappings_for
from memorix_data.metadata.schemas import compile_schema


def infer(offline, write, rows, *options, name="rows.json"):
    done = offline("pack", "infer", write(name, rows), *options)
    return json.loads(done.stdout), done.stderr


def fields(pack):
    return {
        each["path"].removeprefix("data."): each["valueType"] for each in pack["objectTypes"][0]["fields"]
    }


def install(memorix, name, *options):
    memorix("pack", "infer", name, *options, "-o", "pack.json", "-y")
    memorix("pack", "ensure", "pack.json")


def stored(memorix, object_type):
    return {each["recordId"]: each["data"] for each in memorix.json("query", object_type)["records"]}


@pytest.mark.parametrize(
    ("name", "items", "object_type", "mapping"),
    [
        ("customers.json", "data", "customers", "customers-data"),
        ("logs-2025-01.json", "hits.hits", "logs", "logs-hits"),
        ("repo.json", "data.pullRequests.nodes", "pull-requests", "repo-nodes"),
        ("kev.json", "vulnerabilities", "vulnerabilities", "kev-vulnerabilities"),
        ("données.json", "data", "donn-es", "donn-es-data"),
    ],
)
def test_a_type_is_named_for_what_it_holds_and_its_mapping_for_the_last_key(
    offline, write, name, items, object_type, mapping
):
    page = [{"id": 1}]
    for key in reversed(items.split(".")):
        page = {key: page}
    pack, _ = infer(offline, write, page, "--items", items, name=name)
    assert (pack["objectTypes"][0]["id"], pack["mappings"][0]["id"]) == (object_type, mapping)
    assert mappings_for(Path(name), items)[0] == mapping


def test_names_in_other_scripts_differ_by_their_letters_but_not_by_dates_or_composition():
    def mapping(name):
        return mappings_for(Path(f"{name}.json"), None)[0]

    names = ["客户", "заказы", "客户_export", "订单_export", "कल", "काल", "я" + "a" * 90, "ю" + "a" * 90]
    assert len(set(map(mapping, names))) == len(names)
    assert mapping("Мой 2025-01") == mapping("мои\u0306-2025-02")


def test_each_file_lands_in_its_own_type_and_a_pack_named_without_a_digest_is_still_found(memorix, write):
    old, new = write("客户.json", [{"id": 1, "n": "a"}]), write("заказы.json", [{"id": 1, "n": 2}])
    install(memorix, old, "--agent", "items", "--type", "items")
    install(memorix, new)
    for name in ("customers", "charges"):
        install(memorix, write(f"{name}.json", {"data": [{"id": name, name: 1}]}), "--items", "data")
    memorix("land", "charges.json", "--items", "data")
    memorix("land", old)
    memorix("land", new)
    assert stored(memorix, "charges") == {"charges/id/charges": {"id": "charges", "charges": 1}}
    assert stored(memorix, "items") == {"items/id/1": {"id": 1, "n": "a"}}
    assert stored(memorix, "items-c35920") == {"items-c35920/id/1": {"id": 1, "n": 2}}


def test_every_time_is_declared_however_late_deep_or_sparse(offline, write):
    row = {f"f{n}": n for n in range(19)} | {"a": {"b": {"c": {"at": "2025-03-01T10:00:00Z"}}}}
    rows = [
        row | {"id": 1, "seen": "2025-03-01T10:00:00+02:00", "due": "", "part": "1234-56-78"},
        row | {"id": 2, "seen": "2025-03-02", "due": "2025-03-01"},
    ]
    pack, _ = infer(offline, write, rows)
    times = {path: kind for path, kind in fields(pack).items() if kind.startswith("date")}
    assert times == {"a.b.c.at": "datetime", "seen": "datetime", "due": "date"}
    assert offline.json("pack", "validate", write("pack.json", pack))["results"] == []
    many, _ = infer(offline, write, [{"id": 1} | {f"t{n}": "2025-03-01" for n in range(20)}])
    assert list(fields(many).values()) == ["date"] * 20


@pytest.mark.parametrize(
    "text", ["01/03/2025", "1.3.2025", "2025/03/01", "March 1, 2025", "1 Mar 2025", "19.99"]
)
def test_dates_and_decimals_that_would_compare_as_text_are_pointed_out(offline, write, text):
    pack, notes = infer(offline, write, [{"id": 1, "x": text, "version": "2.1", "zip": "10115"}])
    assert fields(pack)["x"] == "string"
    assert f"converts them: x ({text!r})." in notes


@pytest.mark.parametrize(
    ("row", "count", "title"),
    [
        (lambda n: {"fields": {"issuetype": {"name": "Bug"}, "summary": f"S{n}"}}, 9, "fields.summary"),
        (lambda n: {"fields": {"issuetype": {"name": f"T{n}"}, "summary": f"S{n}"}}, 1, "fields.summary"),
        (lambda n: {"typeName": f"T{n % 2}", "subject": f"S{n}"}, 3, "subject"),
        (lambda n: {"name": "Same", "owner": {"name": f"N{n}"} if n < 2 else None}, 9, "id"),
        (lambda n: {"name": f"N{n}"} if n < 2 else {}, 9, "name"),
    ],
)
def test_a_title_mostly_differs_between_records(offline, write, row, count, title):
    assert f"Title: {title}." in infer(offline, write, [{"id": n} | row(n) for n in range(count)])[1]


def test_null_is_accepted_wherever_the_samples_had_a_value(offline, write):
    rows = [{"id": 1, "a": "x", "b": {"c": 1}, "d": [{"e": True}], "f": "x"}, {"id": 2, "f": {"g": 1}}]
    schema = infer(offline, write, rows)[0]["objectTypes"][0]["contentTypes"][0]["schema"][""]
    check = compile_schema(schema)
    assert not check({"id": 3} | dict.fromkeys("abdf"))
    assert not check({"id": 3, "b": {"c": None}, "d": [None, {"e": None}], "f": {"g": None}})
    assert check({"id": 3, "a": 1})


def test_an_object_keyed_by_ids_does_not_put_them_all_in_the_schema(offline, write):
    pack, _ = infer(offline, write, [{"id": n, "likes": {f"u{n}": True}} for n in range(600)])
    assert "properties" not in pack["objectTypes"][0]["contentTypes"][0]["schema"][""]["properties"]["likes"]


def test_an_object_of_records_lands_by_key_unless_its_pack_takes_it_whole(memorix, write):
    people = {"u1": {"name": "A", "orders": [{"n": 1}]}, "u2": {"name": "B"}}
    install(memorix, write("people.json", people))
    memorix("land", "people.json")
    assert stored(memorix, "people") == {f"people/key/{key}": value for key, value in people.items()}

    later = write("people-2.json", {"u3": {"name": 3}})
    memorix("land", later, "--failed", "failed.json", status=1)
    write("failed.json", Path("failed.json").read_text().replace('"name": 3', '"name": "C"'))
    memorix("land", "failed.json", "--items", "payload", "-m", "people-people")
    assert stored(memorix, "people")["people/key/u3"] == {"name": "C"}
    error = write("people-3.json", '{"u1": {"name": "A"}} {"error": {"code": 429}}')
    assert "SOURCE_INCOMPLETE" in memorix("land", error, "--sync", "-y", status=1).stderr

    pair = {"u1": {"name": "A"}, "u2": {"name": "B"}}
    install(memorix, write("pair.json", pair), "--whole")
    memorix("land", "pair.json")
    assert stored(memorix, "pair") == {"pair/name/A": pair}


@pytest.mark.parametrize(
    ("content", "options", "identity"),
    [
        ({"users": {"a": {"n": 1}, "b": {"n": 2}}}, ["--items", "users"], "each entry's key"),
        ({"a": {"n": 1}}, ["--keyed"], "each entry's key"),
        ({"a": {"id": 1}, "b": {"id": 2}}, ["--identity-path", "id"], "id"),
        ({"a": {"id": 1}, "b": {"id": 2}}, ["--identity-path", "b.id"], "b.id"),
        ({"a": {"id": 1}, "b": {"id": 2}}, ["--items", "$"], "a.id"),
        ([{"a": {"id": 1}, "b": {"id": 2}}], [], "a.id"),
        ('{"a": {"id": 1}, "b": {"id": 2}} {"a": {"id": 3}, "b": {"id": 2}}', ["--samples", 1], "a.id"),
        ({"owner": {"id": 1}, "place": {"city": "Ulm"}}, [], "owner.id"),
    ],
)
def test_only_a_lone_object_of_like_objects_is_read_by_key(offline, write, content, options, identity):
    assert f"Identity: {identity}. " in infer(offline, write, content, *options)[1]


def test_an_object_id_and_its_text_are_one_id(memorix, write):
    samples = {
        "mixed": ("_id", [{"_id": {"$oid": "a1"}, "name": "A"}, {"_id": "b2", "name": "B"}]),
        "plain": ("_id", [{"_id": "a1"}, {"_id": "b2"}]),
        "wrapped": ("$oid", [{"_id": {"$oid": "a1"}}, {"_id": {"$oid": "b2"}}]),
    }
    for name, (kind, rows) in samples.items():
        install(memorix, write(f"{name}.json", rows))
        memorix("land", f"{name}.json")
        memorix("land", write(f"{name}.json", [{"_id": "a1"}, {"_id": {"$oid": "b2"}}]))
        assert list(stored(memorix, name)) == [f"{name}/{kind}/a1", f"{name}/{kind}/b2"]


def test_an_id_in_another_spelling_outranks_a_field_that_only_happens_to_differ(offline, write):
    notes = infer(offline, write, [{"id": n + 0.0, "city": f"C{n}"} for n in (1, 2)])[1]
    assert "Identity: id." in notes
    assert "keyed by city" in notes
    assert "Identity: sku_code." in infer(offline, write, [{"_id": {"$oid": "a"}, "sku_code": "x"}])[1]


def test_a_repeated_option_is_warned_of_and_the_last_is_used(offline, write):
    _, notes = infer(offline, write, [{"a": 1, "b": 2}], "--identity-path", "a", "--identity-path=b")
    assert "--identity-path is given more than once, and only the last is used" in notes
    assert "--identity-paths" in notes
    assert "Identity: b." in notes
    done = offline(
        "--key", "one", "pack", "infer", "rows.json", "--key", "two", "-o", "x", "--output", "y", "-yy"
    )
    assert [line.split()[1] for line in done.stderr.splitlines() if "Warning" in line] == [
        "--key",
        "--output",
    ]
    assert "two" not in done.stderr
