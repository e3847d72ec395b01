"""The records of a large page, kept as JSON text. Decoded, small values take 25 times the memory."""

from collections.abc import Callable, Iterator, Mapping, MutableMapping, Sequence
from itertools import chain
from typing import Any

import orjson

from memorix_data.format.limits import MIB
from memorix_data.format.values import Json, JsonObject
from memorix_data.pacing import in_turns, paced

LARGE_BYTES = MIB
"""More than this is decoded in turn with other requests, and is packed if it has to wait for a reply."""


class Packed(dict[str, Json]):
    """A dict whose objects and arrays are stored as text, which orjson copies into a reply as it is.

    Each read of such a value decodes it anew: keys may be set and removed, but a change inside one is lost.
    """

    __slots__ = ("size",)

    def __init__(self, record: Mapping[str, Json]) -> None:
        super().__init__({key: as_text(value) for key, value in record.items()})
        self.size = len(orjson.dumps(self))
        """Its bytes as JSON, when it was packed."""

    def __getitem__(self, key: str) -> Json:
        return _as_value(super().__getitem__(key))

    def __iter__(self) -> Iterator[str]:
        # Without its own iterator, `dict(packed)` and `{**packed}` would copy the text past `__getitem__`.
        return super().__iter__()

    def __or__(self, other: JsonObject) -> "Packed":  # type: ignore[override]
        return Packed({**dict(super().items()), **other})

    def pop(self, key: str, /, *default: Json) -> Json:
        return _as_value(super().pop(key, *default))

    def __ne__(self, other: object) -> bool:
        return not self == other

    # dict's own versions of these would not go through `__getitem__`.
    __eq__ = Mapping.__eq__
    get = Mapping.get  # type: ignore[assignment]
    items = Mapping.items  # type: ignore[assignment]
    values = Mapping.values  # type: ignore[assignment]
    setdefault = MutableMapping.setdefault
    popitem = MutableMapping.popitem


def as_text(value: Json) -> Json:
    """An object or array as text that only orjson can use. Any other value stays as it is."""
    return orjson.Fragment(orjson.dumps(value)) if isinstance(value, dict | list) else value


def _as_value(text: Json) -> Json:
    return orjson.loads(orjson.dumps(text)) if isinstance(text, orjson.Fragment) else text


async def reshaped(
    shape: Callable[..., Json], *columns: Sequence[Json], pack: Callable[[Json], Json] = Packed
) -> list[Any]:
    """`map(shape, *columns)`. Packed records are opened a few at a time, and what they give is packed."""
    if Packed not in map(type, chain(*columns)):
        return await paced(map(shape, *columns))
    return await in_turns(pack(shape(*map(_opened, each))) for each in zip(*columns, strict=True))


def _opened(value: Json) -> Json:
    return dict(value) if isinstance(value, Packed) else value
