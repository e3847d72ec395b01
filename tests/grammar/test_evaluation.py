import pytest

from memorix_data.grammar.evaluation import matcher, mismatch_finder
from memorix_data.grammar.predicates import AnyOf, Comparison, Term

VALUE = Term(("data", "v"))


def untimed(predicate):
    return matcher(predicate, lambda: None)


class Watched(list):
    """A list that counts how often it is gone through."""

    passes = 0

    def __iter__(self):
        self.passes += 1
        return super().__iter__()

    def __contains__(self, value):
        return any(value == each for each in self)


@pytest.mark.parametrize(
    ("value", "is_listed"),
    [
        (1.0, True),
        (True, False),
        ("1", False),
        (None, True),
        ({"b": [2.0], "a": 1}, True),
        ({"a": True, "b": [2]}, False),
        ([1], False),
    ],
)
def test_a_list_holds_a_value_by_strict_equality(value, is_listed):
    matches = untimed(Comparison(VALUE, "in", [1, None, {"a": 1, "b": [2]}]))
    assert matches({"data": {"v": value}}) is is_listed


@pytest.mark.parametrize(("prepare", "wanted"), [(untimed, [True, False]), (mismatch_finder, [False, True])])
def test_a_long_list_is_not_read_again_for_each_record(prepare, wanted):
    operands = Watched(range(10_000))
    test = prepare(Comparison(VALUE, "in", operands))
    passes = operands.passes
    assert [test({"data": {"v": value}}) for value in (9_999, "x")] == wanted
    assert operands.passes == passes


def test_the_time_limit_stops_a_filter_inside_one_record():
    comparisons_left = [None] * 2
    matches = matcher(AnyOf((Comparison(VALUE, "contains", False),) * 3), comparisons_left.pop)
    with pytest.raises(IndexError):
        matches({"data": {"v": [0, 0]}})
