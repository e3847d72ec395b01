"""YAML 1.2, told as the events of JSON, so that --items and --keyed mean the same in both."""

from collections.abc import Iterator
from io import TextIOWrapper
from pathlib import Path
from typing import Any

from memorix_cli.errors import CommandError, needs_extra
from memorix_cli.pages import Pages
from memorix_cli.payloads import Event, Payloads
from memorix_cli.sources.declared import ELEMENTS, Declared, Steps
from memorix_cli.sources.figures import is_padded, read_figure
from memorix_cli.sources.unpacking import MIB

_LONGEST = 16 * MIB
_MOST_GROWTH = 50
_ALWAYS_EXPANDED = MIB
_NUMBERS = ("int", "float")


class YamlPayloads(Payloads):
    def __init__(
        self,
        text: TextIOWrapper,
        path: Path,
        items: str | None,
        keyed: bool | None,
        pages: Pages,
        declared: Declared,
    ) -> None:
        super().__init__(text, path, items, keyed=keyed, pages=pages)
        self._declared = declared
        self._root = tuple(self._inside.split(".")) if self._inside else ()
        self._texts: set[Steps] = set()
        """Where some value would lose something as a number, so that all stay text."""

    def _events(self) -> Iterator[Event]:
        documents = self._documents()
        for steps, kind, node in (each for document in documents for each in self._walk(document, ())):
            if kind == "scalar" and _tag(node) != "null" and _number_in(node) is None:
                self._texts.add(self._in_payload(steps))
        for steps, kind, node in (each for document in documents for each in self._walk(document, ())):
            prefix = ".".join("item" if each == ELEMENTS else each for each in steps)
            if not kind.startswith("end"):
                self._line = node.start_mark.line + 1
            if kind == "scalar":
                yield prefix, kind, self._value(node, self._in_payload(steps))
            else:
                yield prefix, kind, node.value if kind == "map_key" else None

    def _documents(self) -> list[Any]:
        with needs_extra("YAML"):
            from ruamel.yaml import YAML
            from ruamel.yaml.error import YAMLError

        text = self._text.read(_LONGEST + 1)
        if len(text) > _LONGEST:
            message = f"{self._path} is longer than the limit for YAML, 16 MiB."
            raise CommandError(message, "Split it, or convert it to JSON Lines.", "LIMIT_EXCEEDED")
        if not text.endswith("\n"):
            self.pages.suspect(f"the last line of {self._path} has no line end, as if it were cut")
        try:
            nodes = list(YAML(typ="safe", pure=True).compose_all(text))
        except (YAMLError, AssertionError) as error:  # it asserts the version that %YAML gives
            mark, cause = getattr(error, "problem_mark", None), getattr(error, "problem", None) or error
            where = f" at line {mark.line + 1}" if mark else ""
            raise CommandError(f"{self._path} is not YAML{where}: {str(cause)[:200]}.") from None
        sizes: dict[int, float] = {}
        if sum(_expanded(each, sizes) for each in nodes) > max(_ALWAYS_EXPANDED, _MOST_GROWTH * len(text)):
            message = f"The aliases of {self._path} make it more than {_MOST_GROWTH} times as long."
            raise CommandError(message, code="LIMIT_EXCEEDED")
        return [each for each in nodes if each.value != ""]

    def _walk(self, node: Any, steps: Steps) -> Iterator[tuple[Steps, str, Any]]:
        if node.id == "scalar":
            yield steps, "scalar", node
        elif node.id == "sequence":
            yield steps, "start_array", node
            for each in node.value:
                yield from self._walk(each, (*steps, ELEMENTS))
            yield steps, "end_array", node
        else:
            yield steps, "start_map", node
            for key, value in self._entries(node).values():
                yield steps, "map_key", key
                yield from self._walk(value, (*steps, key.value))
            yield steps, "end_map", node

    def _entries(self, mapping: Any) -> dict[str, tuple[Any, Any]]:
        """Its own, over those that `<<` merges in."""
        merged: dict[str, tuple[Any, Any]] = {}
        own: dict[str, tuple[Any, Any]] = {}
        for key, value in mapping.value:
            at = f"{self._path}, line {key.start_mark.line + 1}"
            if key.id != "scalar":
                raise CommandError(f"{at} has a key that is not text.", "Put {{ and [ in quotes.")
            if key.value in own:
                raise CommandError(f"{at} repeats the key {key.value!r}.", "Is a - or a --- missing?")
            others = value.value if value.id == "sequence" else [value]
            if _tag(key) == "merge" and all(each.id == "mapping" for each in others):
                for each in others:
                    merged = self._entries(each) | merged
            else:
                own[key.value] = key, value
        return merged | own

    def _in_payload(self, steps: Steps) -> Steps:
        if steps[: len(self._root)] != self._root:
            return (ELEMENTS, *steps)
        inside = steps[len(self._root) :]
        return inside[1:] if self._keyed or inside[:1] == (ELEMENTS,) else inside

    def _value(self, node: Any, steps: Steps) -> Any:
        tag, text, kinds = _tag(node), node.value, self._declared.kinds.get(steps, frozenset())
        if tag == "null":
            return None
        if kinds and kinds.isdisjoint(("number", "boolean")):
            return text
        if tag == "bool":
            return text.lower() in ("true", "yes", "y", "on")
        if kinds == {"number"} and tag in _NUMBERS and (number := read_figure(text, ".")) is not None:
            return number
        number = _number_in(node) if kinds or steps not in self._texts else None
        return text if number is None else number


def _tag(node: Any) -> str:
    return str(node.tag).removeprefix("tag:yaml.org,2002:")


def _number_in(node: Any) -> Any:
    is_number = _tag(node) in _NUMBERS and not is_padded(node.value)
    return read_figure(node.value, ".", exact=True) if is_number else None


def _expanded(node: Any, sizes: dict[int, float]) -> float:
    """About how many characters it has with every alias written out. One that holds itself has no end."""
    if node.id == "scalar":
        return len(node.value) + 2
    if id(node) not in sizes:
        sizes[id(node)] = float("inf")
        inside = node.value if node.id == "sequence" else [each for pair in node.value for each in pair]
        sizes[id(node)] = 2 + sum(_expanded(each, sizes) for each in inside)
    return sizes[id(node)]
