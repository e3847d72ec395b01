"""Logs as JSON lines on standard error, and Prometheus metrics. Neither holds a key or a record's content."""

import logging
import os
import sys
import traceback
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

import orjson
import prometheus_client
import structlog
from prometheus_client import CollectorRegistry, Counter, Histogram
from prometheus_client.multiprocess import MultiProcessCollector
from structlog.typing import EventDict

from memorix_data.settings import Settings

METRICS_FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"

_REQUESTS = Histogram(
    "memorix_request_seconds",
    "Time taken to answer a request.",
    ["method", "route", "status"],
    buckets=(0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15),
)
_FAILURES = Counter("memorix_failures", "Requests that met a bug in the service.")

# Other libraries quote queries and arguments in their messages, so only the place of those is logged.
_TRUSTED_LOGGERS = ("memorix", "uvicorn")

_log_requests = True


def configure(settings: Settings) -> None:
    """Send this process's logs, structlog's and the standard library's alike, through one format."""
    global _log_requests
    level = logging.getLevelNamesMapping()[settings.log_level.upper()]
    _log_requests = level <= logging.INFO
    structlog.configure(
        processors=[structlog.processors.add_log_level, _describe_exception, _render],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: _STANDARD_ERROR,
    )
    logging.getLogger().addHandler(_FORWARDER)


def observe(request_id: str, method: str, route: str, status: int, seconds: float, org: str | None) -> None:
    """Count and log one request. `route` is a template: a path or a query string may hold a record's id."""
    _series(method, route, status).observe(seconds)
    if _log_requests:
        # Written directly, as structlog's chain of processors would double the cost.
        _STANDARD_ERROR.write(
            {
                "time": datetime.now(UTC),
                "level": "info",
                "event": "request",
                "request_id": request_id,
                "method": method,
                "route": route,
                "status": status,
                "ms": round(seconds * 1000, 2),
                "org": org,
            }
        )


def log_failure(request_id: str, error: BaseException) -> None:
    """Log where a bug struck. Messages and locals are left out, since they may quote the request."""
    _FAILURES.inc()
    _STANDARD_ERROR.write(
        _line({"level": "error", "event": "failure", "request_id": request_id, "errors": _causes(error)})
    )


def metrics_text() -> tuple[bytes, str]:
    """The metrics of all workers together, and their content type."""
    registry = prometheus_client.REGISTRY
    if METRICS_FOLDER_VARIABLE in os.environ:
        registry = CollectorRegistry()
        MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    return prometheus_client.generate_latest(registry), prometheus_client.CONTENT_TYPE_PLAIN_0_0_4


@lru_cache(maxsize=4096)
def _series(method: str, route: str, status: int) -> Histogram:
    return _REQUESTS.labels(method, route, status)


def _causes(error: BaseException) -> list[dict[str, Any]]:
    """The type, numeric code and frames of an error, then of each error behind it."""
    errors = [error]
    for each in errors:
        members = each.exceptions if isinstance(each, BaseExceptionGroup) else ()
        behind = (*members, each.__cause__ or each.__context__)
        errors.extend(other for other in behind if other is not None and other not in errors)
    return [
        {
            "type": f"{type(each).__module__}.{type(each).__qualname__}",
            **({"code": code} if isinstance(code := getattr(each, "code", None), int) else {}),
            "frames": [
                f"{frame.f_code.co_filename}:{line} in {frame.f_code.co_qualname}"
                for frame, line in traceback.walk_tb(each.__traceback__)
            ],
        }
        for each in errors
    ]


def _describe_exception(_logger: object, _method: str, event: EventDict) -> EventDict:
    match event.pop("exc_info", None):
        case (BaseException() as error) | (_, BaseException() as error, _):
            event["errors"] = _causes(error)
        case True if (current := sys.exception()) is not None:
            event["errors"] = _causes(current)
    return event


def _line(event: EventDict) -> dict[str, Any]:
    return {"time": datetime.now(UTC), "level": event["level"], "event": event["event"], **event}


def _render(_logger: object, _method: str, event: EventDict) -> tuple[tuple[Any], dict[str, Any]]:
    return (_line(event),), {}


class _StandardError:
    """One write for each line, so that the lines of several workers do not mix."""

    def write(self, line: dict[str, Any]) -> None:
        options = orjson.OPT_APPEND_NEWLINE | orjson.OPT_UTC_Z
        try:
            os.write(2, orjson.dumps(line, default=str, option=options))
        except OSError:  # a full disk or a closed pipe must not fail the request
            return

    debug = info = warning = error = critical = write


class _Forwarder(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        trusted = record.name.startswith(_TRUSTED_LOGGERS)
        structlog.get_logger().log(
            min(record.levelno // 10 * 10, logging.CRITICAL),
            record.getMessage().partition("\n")[0] if trusted else "library message",
            logger=record.name,
            at=f"{record.pathname}:{record.lineno}",
            exc_info=record.exc_info,
        )


_STANDARD_ERROR = _StandardError()
_FORWARDER = _Forwarder(logging.WARNING)
