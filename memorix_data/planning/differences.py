"""Where two states of one record differ."""

from collections.abc import Iterator

from memorix_data.format.paths import Path, path_text
from memorix_data.format.values import MISSING, Json, JsonObject, same

_BOOKKEEPING = {
    ("revision",),
    *(("_system", key) for key in ("createdAt", "modifiedAt", "writtenAt")),
    *(("_system", "_datasource", key) for key in ("service", "ingress", "basis", "recordedAt")),
}
_PROVENANCE = ("_system", "provenance")


def changed_paths(before: JsonObject, after: JsonObject) -> list[str]:
    """The dotted paths whose content differs, as a write would judge it. Arrays are compared whole."""
    paths = (path for path in _differing(before, after, ()) if _is_content(path, before, after))
    return sorted(map(path_text, paths))


def _differing(before: Json, after: Json, path: Path) -> Iterator[Path]:
    if same(before, after):
        return
    if not (isinstance(before, dict) and isinstance(after, dict)):
        yield path
        return
    for key in before.keys() | after.keys():
        yield from _differing(before.get(key, MISSING), after.get(key, MISSING), (*path, key))


def _is_content(path: Path, before: JsonObject, after: JsonObject) -> bool:
    if path[:2] == _PROVENANCE:
        return path[2:3] == ("basedOn",)
    if path == ("_system", "observedAt"):
        return bool(after["dataCategory"] == "event")
    if path[0] == "_markdown":
        return any(record.get("_markdown", {}).get("source") != "json" for record in (before, after))
    return path not in _BOOKKEEPING
