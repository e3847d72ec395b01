import time

import pytest

from memorix_data.mapping.budget import EvaluationError
from memorix_data.mapping.conversions import to_date


@pytest.fixture(params=["UTC0", "EST5EDT"], autouse=True)
def server_zone(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", request.param)
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(
    ("text", "pattern"),
    [
        ("15:00 UTC", "%H:%M %Z"),
        ("15:00 gmt", "%H:%M %Z"),
        ("10:00 -0500 (EST)", "%H:%M %z (%Z)"),
        ("04:00 PM CET +0100", "%I:%M %p %Z %z"),
        ("16:00 GMT+0100", "%H:%M %Z%z"),
        ("16:00 GMT+0100 (CET)", "%H:%M GMT%z (%Z)"),
        ("15:00 %Z", "%H:%M %%Z"),
    ],
)
def test_a_zones_name_is_read_where_the_instant_is_certain(text, pattern):
    assert to_date(f"1 JAN 2025 {text}", [f"%d %b %Y {pattern}"]) == "2025-01-01T15:00:00.000Z"


@pytest.mark.parametrize("zone", ["EST", "EDT", "IST"])
def test_any_other_name_fails_on_every_server(zone):
    with pytest.raises(EvaluationError, match="not a date"):
        to_date(f"2025-01-01 10:00 {zone}", ["%Y-%m-%d %H:%M %Z"])
