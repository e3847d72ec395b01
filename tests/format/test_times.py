import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memorix_data.format.times import parse_instant, timestamp


def test_instants_compare_across_zones():
    assert parse_instant("2025-03-01T01:00:00+02:00") < parse_instant("2025-02-28t23:30:00z")


def test_a_timestamp_is_utc_with_milliseconds():
    assert timestamp(parse_instant("2025-03-01T01:00:00+02:00")) == "2025-02-28T23:00:00.000Z"


@pytest.mark.parametrize(
    "text",
    [
        "2025-01-01",
        "2025-01-01T00:00:00 EST",
        "2025-02-30T00:00:00Z",
        "2025-01-01T00:00:00Z\n",
        "0001-01-01T00:00:00+01:00",
        1735689600,
    ],
)
def test_what_names_no_instant_is_none(text):
    assert parse_instant(text) is None


@pytest.mark.parametrize(
    ("text", "utc"),
    [
        ("2025-03-01T10:00:00.000-0800", "2025-03-01T18:00:00.000Z"),
        ("2025-03-01 10:00:00", "2025-03-01T10:00:00.000Z"),
        ("2025-03-01 10:00:00.5+05", "2025-03-01T05:00:00.500Z"),
        ("2025-03-01 10:00:00 +0530", "2025-03-01T04:30:00.000Z"),
        ("2025-03-01 10:00:00,25 UTC", "2025-03-01T10:00:00.250Z"),
        ("2025-03-01T10:00", "2025-03-01T10:00:00.000Z"),
        ("2016-12-31T23:59:60Z", "2016-12-31T23:59:59.999999Z"),
    ],
)
def test_the_spellings_that_tools_write_name_their_instant(text, utc):
    assert timestamp(parse_instant(text)) == utc


@settings(derandomize=True)
@given(st.integers(-62_135_596_800 * 10**6, 253_402_300_799 * 10**6))
def test_any_instant_survives_its_text(instant):
    assert parse_instant(timestamp(instant)) == instant
