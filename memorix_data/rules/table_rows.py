"""Landing the rows of an exported table, each of which is a record's id and its whole `data`."""

from contextlib import suppress
from dataclasses import replace

from memorix_data.errors import Code, MemorixError
from memorix_data.format.paths import parse_path, value_at
from memorix_data.format.values import MISSING, Json, JsonObject, same
from memorix_data.rules.landing import Land, Lander
from memorix_data.rules.sweeping import Tombstone


class RowLander(Lander):
    def plan(self, payload: Json) -> Land | Tombstone:
        """A row with no id is new, and the mapping takes its `data` as any payload."""
        if not isinstance(payload, dict) or not isinstance(data := payload.get("data"), dict):
            raise MemorixError(Code.MAPPING_FAILED, "A row has to be {recordId, data}.", outputPath="data")
        if payload.get("recordId") is None:
            return super().plan(data)
        command = self._command(data, self._derived(data) | {"recordId": payload["recordId"]}, ())
        assert isinstance(command, Land)  # only an output under `_system` deletes
        concept = [(path, value) for path, value in command.values if path[0] == "concept"]
        return replace(command, values=[(("data",), data), *concept], absent=[])

    def _derived(self, data: JsonObject) -> JsonObject:
        """The title and the like, if the mapping makes this `data` of itself and so can read it."""
        compiled = self.mapping.compiled
        paths = {name: parse_path(name) for name in compiled.outputs}
        with suppress(MemorixError):
            outputs = compiled.execute(data)
            copies = [
                (outputs.get(name, MISSING), value_at(data, path[1:]))
                for name, path in paths.items()
                if path[0] == "data"
            ]
            if copies and all(made is held or same(made, held) for made, held in copies):
                return {name: each for name, each in outputs.items() if paths[name][0] in ("data", "concept")}
        return {}
