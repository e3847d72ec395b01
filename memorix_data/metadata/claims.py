"""What several packs say about one thing, and the three ways in which that becomes one declaration."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import orjson

from memorix_data.errors import Code, MemorixError
from memorix_data.format.values import Json, JsonObject

WORDING = frozenset({"name", "label", "title", "meaning", "description", "notes"})
"""Keys that are no rule: the first pack's stands."""


class Claim(NamedTuple):
    agent: str
    declaration: JsonObject


def canonical(value: Json) -> bytes:
    """Equal for equal JSON values, whatever their key order."""
    return orjson.dumps(value, option=orjson.OPT_SORT_KEYS)


def as_set(values: list[Json]) -> list[str]:
    return sorted({canonical(value).decode() for value in values})


def excerpt(value: Json) -> str:
    text = "none" if value is None else orjson.dumps(value).decode()
    return text if len(text) <= 120 else text[:119] + "…"


@dataclass(frozen=True, slots=True)
class Claims:
    """The declarations of one thing, in order of first install. A null reads as an omitted key."""

    what: str
    claims: tuple[Claim, ...]

    @property
    def agents(self) -> frozenset[str]:
        return frozenset(claim.agent for claim in self.claims)

    def given(self, key: str) -> list[Json]:
        return [value for _, each in self.claims if (value := each.get(key)) is not None]

    def first(self) -> JsonObject:
        """Every key, from the first pack that gives it."""
        merged: JsonObject = {}
        for _, declaration in self.claims:
            for key, value in declaration.items():
                if value is not None:
                    merged.setdefault(key, value)
        return merged

    def agree(self, *keys: str, compared: Callable[[Json], Json] = lambda value: value) -> None:
        """Refuse two packs that give one of these keys differently. Omitting a key gives no rule."""
        for key in keys:
            given = [(agent, each[key]) for agent, each in self.claims if each.get(key) is not None]
            self._require_equal(repr(key), given, compared)

    def agree_on(self, rule: str, read: Callable[[JsonObject], Json]) -> None:
        """Refuse two packs for which `read` differs. For rules that an omission also states."""
        self._require_equal(rule, [(agent, read(each)) for agent, each in self.claims], lambda value: value)

    def whole(self) -> JsonObject:
        """The one declaration that every pack must give alike, wording aside."""
        if len(self.claims) > 1:
            for key in self.first():
                if key not in WORDING:
                    given = [(agent, each.get(key)) for agent, each in self.claims]
                    self._require_equal(repr(key), given, lambda value: value)
        return self.first() | self.claims[0].declaration

    def part(self, key: str) -> "Claims":
        """The objects at `key`."""
        parts = tuple(Claim(agent, each[key]) for agent, each in self.claims if each.get(key) is not None)
        return Claims(f"the {key} of {self.what}", parts)

    def grouped(self, key: str, by: str = "id") -> dict[str, "Claims"]:
        """The entries of the arrays at `key`, added up by id."""
        entries = (Claim(agent, entry) for agent, each in self.claims for entry in each.get(key) or ())
        return self.group(key, entries, lambda entry: entry[by])

    def group(
        self, kind: str, entries: Iterable[Claim], name: Callable[[JsonObject], str]
    ) -> dict[str, "Claims"]:
        groups: dict[str, list[Claim]] = {}
        for claim in entries:
            groups.setdefault(name(claim.declaration), []).append(claim)
        within = f" of {self.what}" if self.what else ""
        return {each: Claims(f"{kind} {each!r}{within}", tuple(group)) for each, group in groups.items()}

    def _require_equal(
        self, rule: str, given: list[tuple[str, Json]], compared: Callable[[Json], Json]
    ) -> None:
        by_agent: dict[str, Json] = {}
        for agent, value in given:
            by_agent.setdefault(agent, value)
        if len(by_agent) < 2:
            return
        (first, expected), *others = by_agent.items()
        for agent, value in others:
            if canonical(compared(value)) != canonical(compared(expected)):
                raise MemorixError(
                    Code.CATALOG_CONFLICT,
                    f"Agents {first!r} and {agent!r} disagree on {rule} in {self.what}: "
                    f"{excerpt(expected)} against {excerpt(value)}.",
                    agentIds=[first, agent],
                )
