"""A pipeline as one run: opened, kept alive, and ended with what happened."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from threading import Event, Thread
from typing import Literal

from memorix_cli import output
from memorix_cli.errors import CommandError
from memorix_cli.pipelines.allowance import Allowance
from memorix_cli.pipelines.steps import Steps
from memorix_client import Client, ServiceError
from memorix_data.format.values import JsonObject

LEASE_SECONDS = 60.0
_STOPPED = {"code": "STOPPED", "message": "The runner was stopped."}
State = Literal["done", "failed", "cancelled"]


def _new_id() -> str:
    return f"pipeline-{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(4)}"


@dataclass
class PipelineRun:
    client: Client
    pipeline_id: str
    allowance: Allowance
    tick: str | None = None
    stop: Event = field(default_factory=Event)
    """Once it is set, the run ends as cancelled, before its next page or step."""
    run_id: str = field(default_factory=_new_id)
    _plan: JsonObject = field(default_factory=dict)
    _closed: ServiceError | None = None

    def preview(self) -> JsonObject:
        """Fetch, and report what would change. No run is opened."""
        steps = Steps(self.client, self.client.pipeline_plan(self.pipeline_id), self.allowance)
        try:
            steps.carry_out()
        except (CommandError, ServiceError) as error:
            return self._report(steps, "failed", _told(error.body, steps))
        return self._report(steps, "done", None)

    def open(self) -> None:
        """Raises RUN_EXISTS if the pipeline is running, or the tick is taken."""
        self._plan = self.client.pipeline_plan(self.pipeline_id)
        self._renew()

    def carry_out(self) -> JsonObject:
        """Marks move only if every step succeeds."""
        steps = Steps(self.client, self._plan, self.allowance, self.run_id, self._check, self._renew)
        state: State = "failed"
        try:
            with self._kept_alive():
                marks = steps.carry_out()
            self.client.finish_run(self.run_id, "done", marks=marks)
            return self._report(steps, "done", None)
        except (CommandError, ServiceError) as fault:
            error = _told(fault.body, steps)
        except KeyboardInterrupt:
            error = _told(_STOPPED, steps)
        except Exception as fault:
            crash = {"code": "RUNNER_FAILED", "message": f"The runner failed with {type(fault).__name__}."}
            self._end("failed", _told(crash, steps))
            raise
        state = self._end("cancelled" if error["code"] == "STOPPED" else "failed", error)
        return self._report(steps, state, error)

    def _end(self, state: State, error: JsonObject) -> State:
        """Someone may have cancelled it first. If the service cannot be told, the lease lapses."""
        with suppress(ServiceError):
            self.client.finish_run(self.run_id, state, error=error)
        with suppress(ServiceError):
            if self.client.run(self.run_id)["state"] == "cancelled":
                return "cancelled"
        return state

    def _renew(self) -> None:
        self.client.open_run(
            self.run_id, "pipeline", pipeline_id=self.pipeline_id, tick=self.tick, lease_seconds=LEASE_SECONDS
        )

    def _check(self) -> None:
        if self._closed:
            raise self._closed
        if self.stop.is_set():
            raise CommandError(_STOPPED["message"], None, _STOPPED["code"])

    @contextmanager
    def _kept_alive(self) -> Iterator[None]:
        ended = Event()

        def beat() -> None:
            while not ended.wait(LEASE_SECONDS / 4):
                try:
                    self._renew()
                except ServiceError as error:
                    if error.code == "RUN_CLOSED":  # after any other, the next beat may get through
                        self._closed = error
                        return

        Thread(target=beat, daemon=True).start()
        try:
            yield
        finally:
            ended.set()

    def _report(self, steps: Steps, state: State, error: JsonObject | None) -> JsonObject:
        return {
            "pipelineId": self.pipeline_id,
            "runId": steps.run_id,
            "dryRun": steps.run_id is None,
            "state": state,
            "steps": [each.to_json() for each in steps.tallies],
        } | ({"error": error} if error else {})


def _told(body: JsonObject, steps: Steps) -> JsonObject:
    message = output.shortened(output.printable(f"Step {steps.index + 1}: {body['message']}"), 1000)
    hint = {"next": body["next"]} if body.get("next") else {}
    return {"code": body["code"], "message": message, "step": steps.index, **hint}
