import json
import logging

import pytest
import structlog

from memorix_api.observability import configure, log_failure, metrics_text, observe
from memorix_data.settings import Settings

SECRET = "hunter" + "2"


@pytest.fixture
def logged(capfd):
    configure(Settings(log_level="info"))
    return lambda: [json.loads(line) for line in capfd.readouterr().err.splitlines()]


def fail():
    try:
        int(SECRET)
    except ValueError as error:
        raise ExceptionGroup(SECRET, [KeyError(SECRET)]) from error


def test_a_request_is_one_json_line_and_one_observation(logged):
    observe("r1", "GET", "/observed/{id}", 404, 0.25, "acme")
    [line] = logged()
    assert line.pop("time").endswith("Z")
    assert line == {
        "level": "info",
        "event": "request",
        "request_id": "r1",
        "method": "GET",
        "route": "/observed/{id}",
        "status": 404,
        "ms": 250,
        "org": "acme",
    }
    assert b'_seconds_sum{method="GET",route="/observed/{id}",status="404"} 0.25' in metrics_text()[0]


def test_requests_are_not_logged_at_the_level_warning(logged):
    configure(Settings(log_level="warning"))
    observe("r1", "GET", "/quiet", 200, 0.1, None)
    assert logged() == []


@pytest.mark.parametrize(
    "report",
    [
        lambda error: log_failure("r1", error),
        lambda _: structlog.get_logger().exception("flush failed"),
        lambda error: structlog.get_logger().error("flush failed", exc_info=error),
        lambda _: logging.getLogger("uvicorn.error").exception("Exception in ASGI application"),
        lambda _: logging.getLogger("a.library").exception("cannot run %s", SECRET),
    ],
)
def test_a_failure_is_logged_with_its_frames_and_causes_but_no_message(logged, report):
    try:
        fail()
    except ExceptionGroup as error:
        report(error)
    [line] = logged()
    assert [error["type"] for error in line["errors"]] == [
        "builtins.ExceptionGroup",
        "builtins.KeyError",
        "builtins.ValueError",
    ]
    assert line["errors"][0]["frames"][-1].endswith(" in fail")
    assert SECRET not in json.dumps(line)
