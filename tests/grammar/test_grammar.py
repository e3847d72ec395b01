import json
from pathlib import Path

import pytest

from memorix_data.errors import Code, MemorixError
from memorix_data.grammar.objects import parse_find_objects
from memorix_data.grammar.query import Ceilings, parse_compare, parse_query
from memorix_data.grammar.where import parse_name
from tests.shared import shared_file


def cases(name):
    found = json.loads(Path(__file__).with_name(f"{name}.json").read_bytes())
    return pytest.mark.parametrize("case", found, ids=[each["case"] for each in found])


def refusal(parse, *arguments):
    with pytest.raises(MemorixError) as caught:
        parse(*arguments)
    assert caught.value.code is Code.QUERY_INVALID
    return caught.value.message


@cases("invalid_queries")
def test_an_invalid_query_is_refused_at_its_pointer(case):
    message = refusal(parse_query, {"find": "RISK"} | case["query"])
    assert message.startswith(case["at"] + ": ")
    assert case["says"] in message


@cases("invalid_objects")
def test_invalid_object_arguments_are_refused_at_their_pointer(case):
    message = refusal(parse_find_objects, "things", case["arguments"])
    assert message.startswith(case["at"] + ": ")
    assert case["says"] in message


def test_the_printed_examples_parse_but_for_the_bare_scalar():
    text = shared_file("spec/query-language.txt").read_text(encoding="utf-8")
    blocks = [json.loads(block) for block in text.split("\n\n") if block.startswith("{")]
    queries = [block for block in blocks if "find" in block]
    assert len(queries) == 16
    for query in queries:
        if query.get("where") == {"severity": 5}:
            assert refusal(parse_query, query) == blocks[blocks.index(query) + 1]["message"]
        else:
            assert parse_query(query).find == "RISK"


@pytest.mark.parametrize(
    ("parse", "build", "most"),
    [
        (parse_query, lambda n: {"where": {f"f{i}": {"$eq": 1} for i in range(n)}}, 256),
        (parse_query, lambda n: {"where": {"a": {"$nin": list(range(n))}}}, 10_000),
        (parse_query, lambda n: {"where": {"a": {"$eq": list(range(n))}}}, 999),
        (parse_query, lambda n: {"select": [".".join(["data"] * n)]}, 64),
        (parse_query, lambda n: {"sort": [{"path": "a"}] * n}, 8),
        (parse_find_objects, lambda n: {"where": {"or": [{"path": ["a"], "between": [1, 2]}] * n}}, 32),
        (parse_find_objects, lambda n: {"where": {"path": ["a"], "in": list(range(n))}}, 100),
    ],
)
def test_a_ceiling_admits_its_own_value_and_no_more(parse, build, most):
    def parsed(size):
        return parse({"find": "x"} | build(size)) if parse is parse_query else parse("x", build(size))

    assert parsed(most).find == "x"
    refusal(parsed, most + 1)


@pytest.mark.parametrize(
    ("text", "path", "rooted"),
    [
        ("owner", ("owner",), False),
        ("concept", ("concept",), False),
        ("recordId", ("recordId",), True),
        ("data.owner", ("data", "owner"), True),
        ("concept.title", ("concept", "title"), True),
        ("owner.name.first", ("owner", "name", "first"), False),
        (r"a\.b", ("a.b",), False),
        ("@datasource", ("_system", "_datasource", "origin"), True),
    ],
)
def test_a_path_is_inside_data_unless_it_starts_with_a_root(text, path, rooted):
    name = parse_name(text, "")
    assert (name.path, name.rooted) == (path, rooted)


def test_both_forms_of_a_time_name_one_instant():
    moment = parse_query({"find": "x", "atValidTime": "1970-01-01T02:00:01+02:00", "atTxTime": 10**6}).moment
    assert moment.at_valid_time == moment.at_tx_time == 10**6


def test_tighter_ceilings_clamp_the_limit_and_every_depth():
    entry = {"type": "A", "depth": 3}
    query = parse_query({"find": "x", "limit": 900, "expand": [entry | {"then": [entry]}]}, Ceilings(50, 2))
    assert (query.limit, query.expand[0].depth, query.expand[0].then[0].depth) == (50, 2, 2)


@pytest.mark.parametrize(
    ("document", "at"),
    [
        ({"query": {"find": "x", "where": {"a": 1}}}, "/query/where/a"),
        ({"query": {"find": "x", "atTxTime": 0}}, "/query/atTxTime"),
        ({"query": {"find": "x", "expand": ["A"]}}, "/query/expand"),
        ({"to": {"atValidTime": "soon"}}, "/to/atValidTime"),
    ],
)
def test_a_comparison_points_into_its_own_body(document, at):
    assert refusal(parse_compare, {"query": {"find": "x"}, "from": {}, "to": {}} | document).startswith(
        at + ": "
    )
