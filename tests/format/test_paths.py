import pytest

from memorix_data.format.paths import (
    BlockedPathError,
    field_at,
    parse_path,
    path_text,
    value_at,
    with_value,
    without_values,
)
from memorix_data.format.values import MISSING


def test_an_escaped_dot_stays_in_its_segment():
    assert parse_path(r"data.a\.b.c") == ("data", "a.b", "c")
    assert path_text(("data", "a.b", "c")) == r"data.a\.b.c"


def test_only_value_at_indexes_arrays():
    root = {"a": [{"b": None}]}
    assert value_at(root, ("a", "0", "b")) is None
    assert field_at(root, ("a", "0", "b")) is MISSING


@pytest.mark.parametrize("segment", ["1", "-1", "٠", "²", "9" * 5000], ids=lambda segment: segment[:3])
def test_a_segment_that_is_no_index_finds_nothing(segment):
    assert value_at([5], (segment,)) is MISSING


def test_changes_leave_their_input_alone():
    root = {"a": [{"b": 1}, 2], "n": None}
    assert with_value(root, ("a", "0", "c"), 3) == {"a": [{"b": 1, "c": 3}, 2], "n": None}
    assert with_value(root, ("n", "x", "y"), 3)["n"] == {"x": {"y": 3}}
    assert without_values(root, [("a", "0", "b")]) == {"a": [{}, 2], "n": None}
    assert without_values(root, [("a", "0"), ("a", "0", "b")])["a"] == [2]
    assert without_values(root, [("a", "7")]) == root
    assert root == {"a": [{"b": 1}, 2], "n": None}


@pytest.mark.parametrize("path", [("a", "b"), ("list", "1"), ("list", "x")])
def test_setting_through_a_scalar_or_past_an_array_is_refused(path):
    with pytest.raises(BlockedPathError, match=f"at {path[0]} has no"):
        with_value({"a": 1, "list": [0]}, path, 2)
