"""The packs' rollups."""

from urllib.parse import quote

from memorix_client.connection import Connection, Time, wire
from memorix_client.replies import BatchReply, JsonObject
from memorix_client.steps import Request, Steps, call


def _path(analytics_id: str) -> str:
    return f"/api/data/analytics/{quote(analytics_id, safe='')}"


class Analytics(Connection):
    @call
    def analytics(
        self,
        analytics_id: str,
        *,
        scope: str | None = None,
        at_valid_time: Time | None = None,
        at_tx_time: Time | None = None,
        page_size: int | None = None,
    ) -> Steps[JsonObject]:
        """`{id, at, items: [{scope, values}], warnings}`, with every scope, all from one snapshot."""
        asked = wire(scope=scope, at_valid_time=at_valid_time, at_tx_time=at_tx_time, limit=page_size)
        whole: JsonObject = yield from self._get(_path(analytics_id), **asked)
        while whole["nextCursor"]:
            page = yield from self._get(_path(analytics_id), **asked, cursor=whole["nextCursor"])
            whole["items"] += page["items"]
            whole["warnings"] += [each for each in page["warnings"] if each not in whole["warnings"]]
            whole["nextCursor"] = page["nextCursor"]
        return whole

    @call
    def run_analytics(
        self,
        analytics_id: str,
        *,
        scope: str | None = None,
        at_valid_time: Time | None = None,
        at_tx_time: Time | None = None,
        run_id: str | None = None,
    ) -> Steps[BatchReply]:
        """Patch each scope's values into the record that the rollup's `target` names."""
        asked = wire(scope=scope, at_valid_time=at_valid_time, at_tx_time=at_tx_time, run_id=run_id)
        return self._json(Request("POST", f"{_path(analytics_id)}/run", asked, repeatable=True))
