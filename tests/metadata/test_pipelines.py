"""What ensure says of sources, pipelines and schedules, and when a cron line ticks."""

from copy import deepcopy
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memorix_data.format.paths import parse_path, with_value
from memorix_data.metadata.pipelines.cron import Cron
from memorix_data.metadata.validation import validate_pack
from tests.shared import shipped_pack

KEV = shipped_pack("kev")
STEP, SCHEDULE = "/pipelines/0/steps/0", "/schedules/0/pipelineId"
BEARER = {"type": "bearer", "token": "hunter2"}
FAULTS = [
    ("schedules.0.cron", "0 25 * * *", "/schedules/0/cron", "bad hour"),
    ("schedules.0.cron", "@daily", "/schedules/0/cron", "number of fields"),
    ("schedules.0.cron", "0 0 */31 2 MON#5", "/schedules/0/cron", "no date"),
    ("schedules.0.cron", None, "/schedules/0/cron", "cron is required"),
    ("schedules.0.timeZone", "Europe", "/schedules/0/timeZone", "IANA"),
    ("schedules.0.timezone", "UTC", "/schedules/0/timezone", "did you mean 'timeZone'"),
    ("schedules.0.pipelineId", "kev-refreshes", SCHEDULE, "did you mean 'kev-refresh'"),
    ("pipelines.0.steps", "by hand", "/pipelines/0/steps", "expected an array"),
    ("pipelines.0.steps.0", {"run": "x.sh"}, STEP, "land, complete, discover, analytics"),
    ("pipelines.0.steps.0", {"discover": "IN"}, f"{STEP}/discover", "no pack declares"),
    ("pipelines.0.steps.0", {"complete": "kev-entries"}, f"{STEP}/complete", "'completion'"),
    ("pipelines.0.steps.0", {"analytics": "kev-vendors"}, f"{STEP}/analytics", "/target"),
    ("pipelines.0.steps.0.land", "kev-entry", f"{STEP}/land", "did you mean 'kev-entries'"),
    ("pipelines.0.steps.0.sync", {}, f"{STEP}/sync/maxDeletes", "maxDeletes is required"),
    ("pipelines.0.steps.0.paginate", {"type": "scroll"}, f"{STEP}/paginate/type", "'header_link'"),
    ("pipelines.0.steps.0.params", {"k": {"secret": "K"}}, f"{STEP}/params/k", "`auth`"),
    ("pipelines.0.steps.0.incremental", {"param": "a", "path": "b"}, f"{STEP}/sync", "delete the rest"),
    ("pipelines.0.steps.1.land", "kev-entries", f"{STEP}/sync", "only the last"),
    ("mappings.0.endpoint", None, f"{STEP}/land", "needs an endpoint"),
    ("mappings.0.endpoint", "/items/:id/context", f"{STEP}/land", "nothing fills in :id"),
    ("sources.0.baseUrl", None, "/sources/0/baseUrl", "baseUrl is required"),
    ("sources.0.baseUrl", "https://ann:hunter2@x.example", "/sources/0/baseUrl", "password"),
    ("sources.0.auth", BEARER, "/sources/0/auth/token", '{"secret": "NAME"}'),
    ("sources.0.headers", {"X": {"secret": "a b"}}, "/sources/0/headers/X/secret", "secret's name"),
    ("sources.0.headers", {"X": "a\nb"}, "/sources/0/headers/X", "printable"),
    ("sources.0.headers", {"Host": "other"}, "/sources/0/headers/Host", "other than Host"),
]


@pytest.mark.parametrize(("path", "value", "place", "words"), FAULTS)
def test_what_cannot_run_installs_with_a_warning_that_names_the_fault(path, value, place, words):
    validation = validate_pack(with_value(KEV, parse_path(path), value))
    first = validation.warnings[0]
    assert (validation.issues, first.code, first.path) == ([], "META-NOT-RUN", place)
    assert words in first.message and "hunter2" not in repr(validation.warnings)
    assert validation.warnings[-1].path.startswith("/schedules/0")


def test_a_source_is_judged_only_if_a_pipeline_of_any_pack_uses_it():
    lander = with_value(KEV, ("sources", "0", "auth"), BEARER) | {"pipelines": [], "schedules": []}
    runner = {"format": KEV["format"], "agentId": "runner", "pipelines": KEV["pipelines"]}
    assert validate_pack(lander).warnings == validate_pack(runner, [KEV]).warnings == []
    assert [each.path for each in validate_pack(lander, [runner]).warnings] == ["/sources/0/auth/token"]
    assert (
        "the source 'cisa' has a fault at /auth/token" in validate_pack(runner, [lander]).warnings[0].message
    )


KEYS = st.sampled_from(["type", "secret", "land", "token", "maxDeletes", "steps", "cursor", "bearer", ""])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 9) | KEYS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=5,
)
PLACES = sorted({path for path, *_ in FAULTS if not path.startswith("mappings")})


@settings(max_examples=100)
@given(st.sampled_from(PLACES), VALUES)
def test_no_value_in_these_declarations_keeps_a_pack_from_installing(path, value):
    assert validate_pack(with_value(deepcopy(KEV), parse_path(path), value)).issues == []


def ticks(cron, start, count):
    found = [datetime.fromisoformat(start)]
    for _ in range(count):
        found.append(cron.after(found[-1]))
    return [f"{each:%d %H:%M}" for each in found[1:]]


@pytest.mark.parametrize(
    ("line", "start", "expected"),
    [
        ("30 2 * * *", "2027-03-13T00:00Z", ["13 07:30", "14 07:00", "15 06:30"]),
        ("30 1 * * *", "2027-11-06T00:00Z", ["06 05:30", "07 05:30", "08 06:30"]),
        ("30 1 * * *", "2027-11-07T06:10Z", ["08 06:30"]),
        ("5 30 2 * * *", "2027-03-13T00:00Z", ["13 07:30", "14 07:00", "15 06:30"]),
        ("5 30 1 * * *", "2027-11-06T00:00Z", ["06 05:30", "07 05:30", "08 06:30"]),
        ("30 * * * *", "2027-03-14T06:00Z", ["14 06:30", "14 07:30", "14 08:30"]),
        ("30 * * * *", "2027-11-07T05:00Z", ["07 05:30", "07 06:30", "07 07:30"]),
    ],
)
def test_ticks_across_both_changes_of_daylight_saving(line, start, expected):
    assert ticks(Cron(line, "America/New_York"), start, len(expected)) == expected


@pytest.mark.parametrize(
    ("line", "start", "expected"),
    [
        ("0 */2 * * *", "2027-10-02T13:00Z", ["02 13:30", "02 17:00", "02 19:00"]),
        ("0 */2 * * *", "2027-04-03T12:00Z", ["03 13:00", "03 15:30", "03 17:30"]),
        ("45 * * * *", "2027-04-03T14:00Z", ["03 14:45", "03 15:15", "03 16:15"]),
        ("15 2 * * *", "2027-10-01T00:00Z", ["01 15:45", "02 15:30", "03 15:15"]),
    ],
)
def test_ticks_where_the_clocks_change_by_half_an_hour(line, start, expected):
    assert ticks(Cron(line, "Australia/Lord_Howe"), start, len(expected)) == expected


def test_a_line_that_matches_only_skipped_times_never_ticks():
    cron, now = Cron("*/30 2 8-14 3 */7", "America/New_York"), datetime(2070, 1, 1, tzinfo=UTC)
    assert (cron.after(now), cron.latest(now)) == (None, None)


CHANGES = [
    ("Australia/Lord_Howe", datetime(2027, 4, 3, 15, tzinfo=UTC)),
    ("Australia/Lord_Howe", datetime(2027, 10, 2, 15, 30, tzinfo=UTC)),
    ("America/New_York", datetime(2027, 3, 14, 7, tzinfo=UTC)),
    ("America/New_York", datetime(2027, 11, 7, 6, tzinfo=UTC)),
    ("America/Santiago", datetime(2027, 9, 5, 4, tzinfo=UTC)),
    ("America/Santiago", datetime(2027, 4, 4, 3, tzinfo=UTC)),
]
LINES = [
    "30 1 * * *",
    "15,45 2 * * *",
    "0 0 * * *",
    "30 23 * * *",
    "*/20 * * * *",
    "*/30 1-2 * * *",
    "0 */2 * * *",
]


@pytest.mark.parametrize(("zone", "change"), CHANGES)
def test_the_latest_tick_is_the_last_of_those_that_came(zone, change):
    for cron in (Cron(line, zone) for line in LINES):
        came = [change - timedelta(days=3)]
        while came[-1] < change + timedelta(days=1):
            came.append(cron.after(came[-1]))
        for now in (change + timedelta(minutes=minutes) for minutes in range(-150, 150, 10)):
            assert cron.latest(now) == max(each for each in came if each <= now), (cron, now)
