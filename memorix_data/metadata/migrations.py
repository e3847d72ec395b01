"""Reading `extensions.migrations`, and what an org remembers of those that it has applied."""

from collections.abc import Iterator
from dataclasses import dataclass

from memorix_data.errors import Issue, MemorixError, pointer
from memorix_data.format.envelope import is_root
from memorix_data.format.paths import Path, parse_path, path_text
from memorix_data.format.shapes import suggestion
from memorix_data.format.times import Instant
from memorix_data.format.values import Json, JsonObject
from memorix_data.grammar.evaluation import Matcher, matcher
from memorix_data.grammar.where import parse_where
from memorix_data.mapping import compile_mapping, paths_read, validate_mapping
from memorix_data.metadata.catalog import ContentType, Field, Migration
from memorix_data.metadata.claims import WORDING
from memorix_data.metadata.fields import FIXED_ROOTS, reaches_private
from memorix_data.metadata.resolution import TIMES, Resolver

UNDECLARED = "no pack declares its content type"
_RULES = ("objectType", "contentType", "where", "map", "remove")
_OUT_OF_REACH = FIXED_ROOTS | {"_system", "_markdown", "_history"}


@dataclass(frozen=True, slots=True)
class Applied:
    """A migration as the org has had it. It outlives its declaration, since old revisions still lack it."""

    id: str
    body: JsonObject
    times: dict[str, str]
    """The types of the route's fields that held times then, so that `where` keeps its meaning."""
    since: Instant
    """Content written before this lacks it."""
    run_id: str | None = None
    """The last run that was started for it."""

    @property
    def route(self) -> tuple[str, str]:
        return self.body["objectType"], self.body["contentType"]

    def compiled(self) -> Migration:
        mapping = compile_mapping({"map": self.body.get("map", {})})
        # Shorter paths first, so that `data` does not undo `data.name`.
        outputs = sorted(((parse_path(name), name) for name in mapping.outputs), key=lambda p: len(p[0]))
        removals = tuple(map(parse_path, self.body.get("remove", ())))
        passes = _matcher(self.body.get("where"), self.times)
        return Migration(self.id, self.since, passes, mapping, tuple(outputs), removals)


def migrations_in(pack: JsonObject) -> list[JsonObject]:
    return list((pack.get("extensions") or {}).get("migrations") or ())


def body_of(declared: JsonObject) -> JsonObject:
    """What decides its effect."""
    return {key: declared[key] for key in _RULES if declared.get(key) not in (None, {}, [])}


def times_of(route: ContentType) -> dict[str, str]:
    return {
        path_text(each.path): each.value_type
        for each in route.fields
        if each.value_type.removesuffix("[]") in TIMES
    }


def fault_of(declared: JsonObject) -> Issue | None:
    """Why it cannot run. Other tools' packs may have migrations of their own kind."""
    for at, cause in _faults(declared):
        return Issue(at, "META-NOT-RUN", f"this migration cannot run: {cause}")
    return None


def _faults(declared: JsonObject) -> Iterator[tuple[str, str]]:
    """Only the first is meant to be read."""
    body = body_of(declared)
    for key in ("objectType", "contentType"):
        if not isinstance(body.get(key), str):
            yield f"/{key}", f"it needs {key}, as text"
    for key in declared:
        if key not in (*_RULES, *WORDING, "id"):  # with a misspelt `where`, it would change every record
            yield pointer(key), f"unknown key{suggestion(key, _RULES)}"
    if "map" not in body and "remove" not in body:
        yield "", "it needs map or remove"
    for fault in validate_mapping({"map": body.get("map", {})}):
        yield fault.path, fault.message
    yield from misread_roots(body.get("map", {}))
    if not isinstance(body.get("remove", []), list):
        yield "/remove", "expected an array of paths"
    targets = [(pointer("map", name), name) for name in body.get("map", ())]
    targets += [(pointer("remove", n), text) for n, text in enumerate(body.get("remove", ()))]
    yield from ((at, cause) for at, text in targets if (cause := _target_fault(text)))
    try:
        _matcher(body.get("where"), {})
    except MemorixError as error:
        yield (error.issues[0].path, error.issues[0].message) if error.issues else ("/where", error.message)


def misread_roots(entries: JsonObject) -> Iterator[tuple[str, str]]:
    """Where a valid `map` reads what no record has. Unlike a filter, it needs the `data.` of `data.price`."""
    return ((at, cause) for at, path in paths_read(entries) if path and (cause := _root_fault(path)))


def _root_fault(path: Path) -> str | None:
    if is_root(path[0]):
        return None
    return f"a record has no such root; did you mean 'data.{path_text(path)[:100]}'?"


def _target_fault(text: Json) -> str | None:
    if not isinstance(text, str) or not text or "\0" in text:
        return "expected a path, like data.price"
    path = parse_path(text)
    if cause := _root_fault(path):
        return cause
    if path[0] in _OUT_OF_REACH or reaches_private(path):
        return f"a migration cannot change {text[:100]!r}"
    return None


def _matcher(where: Json, times: dict[str, str]) -> Matcher:
    fields = tuple(Field(parse_path(text), value_type) for text, value_type in times.items())
    return matcher(
        Resolver(ContentType("", "", "", None, fields=fields), typed=False).predicate(parse_where(where))
    )
