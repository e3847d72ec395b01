"""Keeping schedules. A scheduler remembers nothing that matters: the service gives each tick to one run."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from threading import Event, Thread

from memorix_cli.pipelines.allowance import Allowance
from memorix_cli.pipelines.running import PipelineRun
from memorix_client import Client, ServiceError
from memorix_data.format.values import JsonObject
from memorix_data.metadata.pipelines.cron import Cron, tick_text

_LOOK_AGAIN = timedelta(seconds=10)


@dataclass
class Scheduler:
    """`log` takes an event, which has a `message`."""

    client: Client
    agents: Sequence[str]
    allowance: Allowance
    log: Callable[[JsonObject], None]
    stop: Event = field(default_factory=Event)
    _taken: dict[str, datetime] = field(default_factory=dict)
    """By pipeline: the latest tick that is known to have had its run."""
    _threads: dict[str, Thread] = field(default_factory=dict)
    _standing: set[str] = field(default_factory=set)

    def keep(self, clock: Callable[[], datetime]) -> None:
        """Until `stop` is set. It outlasts the service's outages, but not a refusal of its key."""
        while not self.stop.is_set():
            try:
                wake = self.look(clock())
            except ServiceError as error:
                if error.status in (400, 401, 403):
                    raise
                self._announce([f"{error.message} [{error.code}]"])
                wake = clock() + _LOOK_AGAIN
            self.stop.wait(min(wake - clock(), _LOOK_AGAIN).total_seconds())

    def look(self, now: datetime) -> datetime:
        """Start a run for each pipeline that has a tick due, and say when to look again."""
        schedules = [each for each in self.client.schedules() if {*each["agentIds"]} & {*self.agents}]
        wake, due, said = now + _LOOK_AGAIN, dict[str, datetime](), []
        for each in schedules:
            if "error" in each:
                said.append(each["error"]["message"])
                continue
            cron, name = Cron(each["cron"], each["timeZone"]), each["pipelineId"]
            said.append(f"Keeping {each['id']}: {name} at {cron.line!r}, {cron.zone}.")
            wake = min(wake, cron.after(now) or wake)
            # Only the latest counts, so ticks that were missed give one run.
            if (tick := cron.latest(now)) and tick > datetime.fromisoformat(each["since"]):
                due[name] = max(tick, due.get(name, tick))
        idle = [agent for agent in self.agents if not any(agent in each["agentIds"] for each in schedules)]
        said += [f"The agent {agent!r} has no schedule yet." for agent in idle]
        for name, tick in due.items():
            try:
                self._start(name, tick)
            except ServiceError as error:
                if error.status in (401, 403):
                    raise
                said.append(f"{name} did not start: {error.message} [{error.code}]")
        self._announce(said)
        return wake

    def wait(self, seconds: float) -> None:
        """For the runs that have been started to end."""
        deadline = time.monotonic() + seconds
        for thread in self._threads.values():
            thread.join(max(0, deadline - time.monotonic()))

    def _start(self, name: str, tick: datetime) -> None:
        """A tick that finds its pipeline running stays due."""
        busy = name in self._threads and self._threads[name].is_alive()
        if busy or (name in self._taken and self._taken[name] >= tick):
            return
        run = PipelineRun(self.client, name, self.allowance, tick_text(tick), self.stop)
        try:
            run.open()
        except ServiceError as error:
            if error.code != "RUN_EXISTS":
                raise
            if self.client.run(error.body["runId"]).get("tick") == run.tick:
                self._taken[name] = tick
            return
        self._taken[name] = tick
        self._threads[name] = Thread(target=self._carry_out, args=[run], daemon=True)
        self._threads[name].start()

    def _carry_out(self, run: PipelineRun) -> None:
        named = {"pipelineId": run.pipeline_id, "runId": run.run_id, "tick": run.tick}
        self.log(named | {"message": f"{run.pipeline_id} started for {run.tick}, as the run {run.run_id}."})
        report = run.carry_out()
        error = report.get("error")
        why = f" {error['message']} [{error['code']}] {error.get('next', '')}".rstrip() if error else ""
        message = f"The run {run.run_id} of {run.pipeline_id} ended: {report['state']}.{why}"
        # A step's failures and warnings may quote payloads, which a log does not keep.
        counts = [each["counts"] for each in report["steps"]]
        self.log(named | {"message": message, "state": report["state"], "counts": counts, "error": error})

    def _announce(self, standing: list[str]) -> None:
        """Say what has become true since the last look."""
        for message in standing:
            if message not in self._standing:
                self.log({"message": message})
        self._standing = set(standing)
