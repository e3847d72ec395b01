"""How far an incremental step has come."""

import hashlib
import json
import re
from decimal import Decimal

from memorix_cli.errors import CommandError
from memorix_data.format.paths import parse_path, value_at
from memorix_data.format.times import read_time
from memorix_data.format.values import Json, JsonObject, is_number
from memorix_data.metadata.pipelines.shapes import Incremental, Land

_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")


class Mark:
    """The greatest value at a path of the payloads, in the provider's own spelling."""

    def __init__(self, step: Land, incremental: Incremental, url: str, stored: JsonObject) -> None:
        # A step that asks another question starts from the beginning.
        asked = json.dumps(
            [url, step.params, step.items, incremental.param, incremental.path], sort_keys=True
        )
        self.key = f"{step.land}#{hashlib.sha256(asked.encode()).hexdigest()[:8]}"
        self.value: Json = stored.get(self.key)
        self.params = {} if self.value is None else {incremental.param: self.value}
        self._path = incremental.path

    def see(self, payloads: list[Json]) -> None:
        path = parse_path(self._path.removeprefix("$."))
        found = (value_at(each, path) for each in payloads)
        values = [each for each in found if _can_mark(each)]
        if payloads and not values:
            message = f"No payload of a page has text or a number at {self._path!r}, the incremental path."
            raise CommandError(message, None, "SOURCE_INCOMPLETE")
        values += [] if self.value is None else [self.value]
        ranks = list(map(_rank, values))
        if len({kind for kind, _ in ranks}) > 1:
            ranks = [("text", str(each)) for each in values]
        if values:
            self.value = values[ranks.index(max(ranks))]


def _can_mark(value: Json) -> bool:
    return Decimal(value).is_finite() if is_number(value) else isinstance(value, str) and value != ""


def _rank(value: Json) -> tuple[str, Json]:
    if is_number(value) or _NUMBER.fullmatch(value):
        return "number", Decimal(value)
    instant = read_time(value)
    return ("text", value) if instant is None else ("time", instant)
