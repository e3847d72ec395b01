import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memorix_data.format.decimals import parse_with_warnings

LONG = "0.1234567890123456789012345"
KEPT = [
    "0.1",
    "1.50",
    "1e3",
    "0.10000000000000001",
    "0.1" + "0" * 30,
    "-0.0",
    "0e-999",
    "5e-324",
    "1E+22",
    "1e999",
]
ROUNDED = [LONG, f"-{LONG}E5", "1e-400", "1e-" + "9" * 30, "9007199254740993.0", "3e-324", "0." + "1" * 5000]


@pytest.mark.parametrize("written", KEPT)
def test_a_decimal_that_a_double_gives_back_has_no_warning(written):
    assert parse_with_warnings(f"[{written}]".encode()) == ([float(written)], [])


@pytest.mark.parametrize("written", ROUNDED, ids=lambda written: written[:30])
def test_a_decimal_that_is_rounded_has_one(written):
    value, [warning] = parse_with_warnings(f"[{written}]".encode())
    assert (value, warning.path) == ([float(written)], "/0")
    assert repr(float(written)) in warning.message and len(warning.message) < 200


@given(st.floats().filter(math.isfinite), st.sampled_from(["{!r}", "{:.16e}", "{:.18e}"]))
def test_no_way_of_printing_a_double_has_one(number, form):
    assert parse_with_warnings(form.format(number).encode()) == (number, [])


def test_each_place_is_named_in_order_and_an_equal_double_is_not():
    text = f'{{"a/b": [{float(LONG)}, {{"": {LONG}}}, [], {LONG}], "text": "{LONG}", "z": {LONG}}}'
    assert [each.path for each in parse_with_warnings(text.encode())[1]] == ["/a~1b/1/", "/a~1b/3", "/z"]


def test_many_are_counted():
    *named, rest = parse_with_warnings(f"[{','.join([LONG] * 150)}]".encode())[1]
    assert (len(named), rest.message) == (100, "and 50 more numbers are rounded")
