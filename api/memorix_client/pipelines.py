"""The packs' pipelines and schedules."""

from memorix_client.connection import Connection
from memorix_client.replies import JsonObject
from memorix_client.steps import Steps, call


class Pipelines(Connection):
    @call
    def pipeline_plan(self, pipeline_id: str) -> Steps[JsonObject]:
        """`{pipelineId, steps, mappings, sources}`. Raises `NOT_RUNNABLE` unless every step can run."""
        return self._get("/api/metadata/pipeline", pipeline_id=pipeline_id)

    @call
    def schedules(self) -> Steps[list[JsonObject]]:
        """Each with its `nextTick` and `lastRun`, or the `error` that keeps it from running."""
        return self._items("/api/schedules")
