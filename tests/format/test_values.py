import json

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from memorix_data.errors import Code, MemorixError
from memorix_data.format.values import check_storable, parse_json, same, storable_text, unstorable


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_json_reads_the_same_in_any_unicode_encoding(encoding):
    assert same(parse_json('{"é": 1.0}\r\n'.encode(encoding)), {"é": 1.0})


@pytest.mark.parametrize(
    ("body", "line", "column"), [(b'{\n"a": }', 2, 6), (b"", 1, 1), ('{\n"é": 1}'.encode("cp1252"), 2, 2)]
)
def test_bad_json_is_refused_at_its_line_and_column(body, line, column):
    with pytest.raises(MemorixError) as raised:
        parse_json(body)
    assert (raised.value.code, raised.value.details) == (Code.BAD_JSON, {"line": line, "column": column})


@pytest.mark.parametrize(
    ("body", "code"),
    [(b"[" * 100_000, Code.LIMIT_EXCEEDED), (b"9" * 5000, Code.BAD_JSON)],
    ids=["deep", "long"],
)
def test_json_past_the_parser_s_own_limits_is_refused(body, code):
    with pytest.raises(MemorixError) as raised:
        parse_json(body)
    assert raised.value.code is code


def test_each_unstorable_value_is_named():
    value = parse_json(
        rb'{"fits": [9223372036854775807, -9223372036854775808, "\ud83d\ude00", "\u0000"],'
        rb'"a/b": [9223372036854775808, NaN, 1e999, "\ud83d"], "k\u0000": 1}'
    )
    paths = {issue.path for issue in unstorable(value, "X", "/data")}
    assert paths == {"/data/k\0", *(f"/data/a~1b/{index}" for index in range(4))}


def test_64_levels_are_the_limit():
    assert unstorable(parse_json(b"[" * 64 + b"]" * 64), "X") == []
    with pytest.raises(MemorixError, match="nesting limit"):
        unstorable(parse_json(b"[" * 65 + b"]" * 65), "X")


_TEXTS = st.sampled_from(["a", "null", "\0", "\\u0000", "\ud83d", "é", "{["])
_SCALARS = st.none() | st.floats() | st.sampled_from([1, 2**53, 2**63 - 1, 2**63, -(2**63) - 1]) | _TEXTS


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.recursive(_SCALARS, lambda each: st.lists(each, max_size=2) | st.dictionaries(_TEXTS, each)))
@example(json.loads("[" * 64 + "]" * 64))
@example(json.loads("[" * 65 + "]" * 65))
@example([None, float("nan")])
def test_the_text_of_a_value_is_refused_exactly_where_the_value_is(value):
    try:
        check_storable(value, Code.RECORD_INVALID, "X")
    except MemorixError as refusal:
        with pytest.raises(MemorixError) as raised:
            storable_text(value, Code.RECORD_INVALID, "X")
        assert raised.value.to_json() == refusal.to_json()
    else:
        assert same(json.loads(storable_text(value, Code.RECORD_INVALID, "X")), value)


def test_sameness_ignores_key_order_and_nothing_else():
    assert same({"a": [1], "b": 2}, {"b": 2, "a": [1]})
    assert not same({"a": [1]}, {"a": [True]})
    assert not same({"a": [1]}, {"a": [1.0]})
    assert not same([1, 2], [2, 1])
    assert not same({"a": None}, {})
