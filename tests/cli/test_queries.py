import json
import shlex
import subprocess
import sys
import uuid
from collections import Counter

import pytest

from memorix_client import Client
from tests.cli.conftest import Memorix
from tests.service import content_type, drop_org, object_type, pack, record
from tests.shared import kev, shipped_pack

LINES = {"type": "array", "items": {"type": "object", "properties": {"sku": {"type": "string"}}}}
ORDERS = {
    "a": {"buyer": "s/k/ann", "at": "2025-01-31T23:30:00Z", "usd": 0.1, "tags": ["Red", "big"], "k[]": 1}
    | {"lines": [{"sku": "7", "qty": 1}, {"sku": "salt and oil", "qty": 5}]},
    "b": {"buyer": "s/k/ann", "at": "2025-02-01T10:00:00Z", "usd": 0.2, "tags": ["red"]}
    | {"lines": [{"sku": "7", "qty": 3, "fix": {"in": [2]}}]},
    "c": {"buyer": "s/k/bob", "at": "2025-02-02T10:00:00Z", "usd": 25, "tags": [], "lines": []}
    | {"grid": [[1, 2], [2]]},
}
FOUND = {
    "orders -w tags[]=red": "b",
    "orders -i -w tags[]=RED -w usd<1": "ab",
    "orders --any tags^=b": "a",
    "orders --every tags=red": "bc",
    "orders --not tags[]=red": "ac",
    "orders --size tags>=1": "ab",
    "orders -w lines[].sku=7 -w lines[].qty>2": "ab",
    "orders --any 'lines where sku=7 and qty>2'": "b",
    "orders --any 'lines where sku=\"salt and oil\" and qty>2'": "a",
    "orders --every 'lines where sku=7'": "bc",
    "orders -w lines[].fix?": "b",
    "orders --every lines[].fix?": "bc",
    "orders -w lines[].fix.in[]=2": "b",
    "orders -w k[]=1": "a",
    "orders --has reviews": "ab",
    "orders --has 'reviews where stars>3'": "b",
    "orders --lacks reviews": "c",
    "orders --related 'buyer where zip=10115'": "ab",
    "orders --unrelated 'buyer where zip=10115'": "c",
    "buyers --related orders.buyer:in>=2": "ann",
    "buyers --related 'orders.buyer:in where usd>1'": "bob",
    "projects --related DEPENDS_ON": "p",
    "projects --related 'DEPENDS_ON:in where title=p'": "q",
    "projects --unrelated DEPENDS_ON:both": "r",
}
TABLES = {
    "--sum usd --max at -w usd<1": ["count sum(usd) max(at)", "2 0.3 2025-02-01T10:00:00Z"],
    "-g at:month": ["at count", "2025-01-01 1", "2025-02-01 2"],
    "-g at:month --time-zone Europe/Paris": ["at count", "2025-02-01 3"],
    "-g usd:10 --sort usd:desc": ["usd count", "20 1", "0 2"],
    "-g buyer --avg usd --sort avg:desc": ["buyer count avg(usd)", "s/k/bob 1 25", "s/k/ann 2 0.15"],
    "-g buyer --min usd --sort count": ["buyer count min(usd)", "s/k/bob 1 25", "s/k/ann 2 0.1"],
    "-g lines[].sku --sum lines[].qty": ["lines.sku count sum(lines[].qty)", "7 2 4", "salt and oil 1 5"],
    "-g grid[][] --sum grid[][]": ["grid count sum(grid[][])", "2 2 4", "1 1 1"],
    "--unwind tags --distinct tags": ["count distinct(tags)", "3 3"],
}
TOLD = {
    "query orders -w usd>0 -w tags=red": ("--where tags=red: ", "[] after the path"),
    "query orders -w lines.sku=7": ("--where lines.sku=7: ", "write data.lines[].sku"),
    "query orders -g lines.sku": ("--group-by lines.sku: ", "as data.lines[]"),
    "query orders --sum uds --json": ("--sum uds: ", "'data.usd'"),
    "query orders -s zzz": ("--select zzz: ", "`memorix paths orders`"),
    """query orders -w '{"tags": {"$eq": "red"}}'""": ("/where/tags", "$any"),
    "query orders -g tags": ("--group-by 'tags[]'",),
    "query orders -g tags[] --sum usd": ("sum(usd) takes a value once for each element of tags",),
    "query orders -w lines[].sku=7 --sum lines[].qty": ("a filter picks whole records",),
    "object find {org}::main orders --where uds=1": ("--where: ", "'data.usd'"),
}
REFUSED = {
    "--has reveiws": "--has reveiws: ",
    "--follow DEPEND_ON": "did you mean 'DEPENDS_ON'",
    "--any tags": "no test for the elements",
    "--size tags>many": "--size 'tags>many': expected a number",
    "-g at:day --time-zone Paris": "--time-zone: ",
    "-g at --time-zone UTC": "needs a group by time",
    "-g buyer -s usd": "--select usd: this needs records, and --group-by",
    "-g buyer --sort at": "--sort at: groups sort by a grouped path",
    "--sum usd --avg usd --sort usd": "sum(usd), avg(usd)",
    "--unwind tags": "needs --group-by or a measure",
}


@pytest.fixture(scope="module")
def asking(server, mongo):
    org = f"t{uuid.uuid4().hex[:12]}"
    schema = {"": {"properties": {"lines": LINES, "k[]": {"type": "number"}}}}
    fields = [
        {"path": "data.buyer", "valueType": "recordId", "refersTo": {"objectType": "buyers"}},
        {"path": "data.at", "valueType": "datetime"},
    ]
    snapshots = content_type(leading=True, schema=schema)
    shop = pack(
        object_type("orders", snapshots, content_type("reviews"), fields=fields),
        object_type("buyers", fields=[{"path": "data.zip", "valueType": "string"}]),
    )
    with Client(server.url, org=org) as client:
        client.ensure_all([shop, shipped_pack("projects"), shipped_pack("kev")])
        for route, rows in {
            "buyers/snapshots": {"ann": {"zip": "10115"}, "bob": {"zip": "20095"}},
            "orders/snapshots": ORDERS,
            "orders/reviews": {"a": {"stars": 2}, "b": {"stars": 5}},
            "projects/snapshots": {name: {"status": "active"} for name in "pqr"},
        }.items():
            for name, data in rows.items():
                client.write(record(name, data, route))
        ends = {"from": {"recordId": "s/k/p"}, "to": {"recordId": "s/k/q"}}
        client.relate([{"relationshipDefinitionId": "DEPENDS_ON", **ends}])
    memorix = Memorix({"MEMORIX_URL": server.url, "MEMORIX_ORG": org})
    yield lambda line, **options: memorix(*shlex.split(line.replace("{org}", org)), **options)
    drop_org(mongo, org)


def rows(result):
    return [" ".join(line.split()) for line in result.stdout.splitlines() if not line.startswith("─")]


@pytest.mark.parametrize(("line", "expected"), FOUND.items())
def test_a_filter_s_options_find_their_records(asking, line, expected):
    result = asking(f"query {line} --json")
    assert "".join(each["concept"]["title"] for each in json.loads(result.stdout)["records"]) == expected
    assert result.stderr == ""


@pytest.mark.parametrize(("line", "expected"), TABLES.items())
def test_groups_and_measures_print_as_a_table(asking, line, expected):
    result = asking(f"query orders {line}")
    assert (rows(result), result.stderr) == (expected, "")


@pytest.mark.parametrize(("line", "expected"), TOLD.items())
def test_a_doubtful_answer_is_explained_in_the_command_s_words(asking, line, expected):
    told = asking(line).stderr
    assert all(each in told for each in expected), told


@pytest.mark.parametrize(("line", "expected"), REFUSED.items())
def test_a_refusal_names_its_option(asking, line, expected):
    assert expected in asking(f"query orders {line}", status=1).stderr


def test_other_records_and_neighbours_follow_the_table(asking):
    shown = rows(asking("query orders -w recordId=s/k/b --with reviews --follow buyer"))
    assert [each for each in shown[2:] if each] == [
        *("reviews", "recordId data", 's/k/b {"stars": 5}'),
        *("buyer (out)", "recordId title", "s/k/ann ann"),
    ]


def test_paths_lists_what_records_hold(asking):
    shown = rows(asking("paths orders"))
    assert {"data.lines[].fix.in[] number 33.3% 2", "From 3 sampled records"} <= set(shown)
    assert "_system.state" in asking("paths orders/reviews --all").stdout
    assert not any(each.startswith("_system") for each in shown)


def test_kev_additions_per_month_and_the_commonest_cwes_are_one_command_each(asking, write):
    entries = kev("2025-08-25")["vulnerabilities"]
    asking(f"land {write('kev.json', entries)} -m kev-entries")
    months = Counter(each["dateAdded"][:7] for each in entries)
    assert rows(asking("query vulnerabilities -g dateAdded:month"))[1:] == [
        f"{month}-01 {count}" for month, count in sorted(months.items())
    ]
    cwes = Counter(cwe for each in entries for cwe in each["cwes"])
    assert rows(asking("query vulnerabilities -g cwes[] --limit 10"))[1:] == [
        f"{cwe} {count}" for cwe, count in sorted(cwes.items(), key=lambda each: (-each[1], each[0]))[:10]
    ]


def test_the_commands_load_no_heavy_library_until_one_runs():
    heavy = "{'httpx', 'pydantic', 'pymongo', 'grpc'}"
    code = f"import sys, memorix_cli.main; print(sorted({heavy} & sys.modules.keys()))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
