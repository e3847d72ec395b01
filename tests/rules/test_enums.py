"""Which values an enum admits."""

import pytest

from memorix_data.rules.checks import enum_issues

ALLOWED = ("a", 1, False, {"x": 1, "y": 2})


@pytest.mark.parametrize("value", ["a", 1, 1.0, False, None, {"y": 2, "x": 1}, [], ["a", None, 1]])
def test_a_listed_value_passes(value):
    assert enum_issues(value, ALLOWED, "/v") == []


@pytest.mark.parametrize("value", ["", "1", "false", True, 0, {"x": True, "y": 2}, ["a"]])
def test_any_other_element_fails_at_its_place(value):
    assert [issue.path for issue in enum_issues(["a", value], ALLOWED, "/v")] == ["/v/1"]
