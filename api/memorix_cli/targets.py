"""The mapping that files land through, and what its pack says of reading and naming their payloads."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

from memorix_cli import output
from memorix_cli.errors import CommandError
from memorix_cli.keyed import takes_entries
from memorix_cli.naming import mappings_for
from memorix_cli.pipelines.companions import companions
from memorix_cli.sources.declared import declared_data, declared_payloads
from memorix_cli.sources.finding import format_of
from memorix_cli.sources.options import Reading
from memorix_cli.sources.source import Source
from memorix_client import Client, ServiceError
from memorix_client.replies import Record

_NAMING_OUTPUTS = {"recordId", "concept.identifiers.primary", "concept.identifiers.primary.value"}


@dataclass(frozen=True)
class Target:
    client: Client
    mapping_id: str
    catalog: dict[str, Any]
    """Empty for a key that may only write, which can still land."""
    mapping: dict[str, Any] | None

    @classmethod
    def of(cls, client: Client, named: str | None, file: Path, items: str | None) -> "Target":
        try:
            catalog = client.effective()
        except ServiceError as error:
            if not named or error.code != "FORBIDDEN":
                raise
            catalog = {}
        aside = set() if named or items == "$" else companions(catalog)
        mappings = (each for each in catalog.get("mappings", ()) if each["id"] not in aside)
        sources = {each["id"]: each for each in mappings if each["purpose"] == "source"}
        chosen = named or _default_mapping(list(sources), file, items)
        return cls(client, chosen, catalog, sources.get(chosen))

    def source(self, files: list[Path], reading: Reading) -> Source:
        if self.mapping is None:
            if not self.catalog and any(not format_of(each, reading).startswith("json") for each in files):
                output.note("Warning: this key cannot read the pack, so samples decide the types.", "yellow")
            return Source(files, replace(reading, keyed=bool(reading.keyed)), stored=self._unreadable)
        keyed = takes_entries(self.mapping) if reading.keyed is None else reading.keyed
        declared = declared_payloads(self.catalog, self.mapping), declared_data(self.catalog, self.mapping)
        records = _Records(self.client, self.mapping["objectType"], self.mapping["contentType"])
        earlier = (lambda _: ()) if reading.overwrite else records.earlier
        return Source(files, replace(reading, keyed=keyed), *declared, records.stored, earlier)

    def naming(self, reading: Reading) -> dict[str, Any]:
        """The options that name a payload: the user's, or else those that the mapping's source notes."""
        mapping, paths = self.mapping or {}, reading.key_paths
        noted: dict[str, Any] = next(
            (each for each in self.catalog.get("sources", ()) if each["id"] == mapping.get("sourceId")), {}
        )
        if (paths[1:] or reading.identity_hash) and _NAMING_OUTPUTS & mapping.get("map", {}).keys():
            message = f"The mapping {self.mapping_id} names its records itself."
            raise CommandError(
                message, "Leave out --identity-paths and --identity-hash, or use another type."
            )
        if not (paths or reading.identity_hash):
            path, hashed = noted.get("identityPath"), noted.get("identityHash")
        else:
            path, hashed = paths if paths[1:] else next(iter(paths), None), reading.identity_hash or None
        return {"identity_path": path, "identity_hash": hashed, "title_path": reading.title_path}

    def _unreadable(self, _: list[str]) -> NoReturn:
        message = f"An exported table needs the records and the source mapping {self.mapping_id} to be read."
        raise CommandError(message, "Check --mapping, and that the key has the scope `read`.")


@dataclass
class _Records:
    """Those that an exported table's rows are compared with, a batch at a time."""

    client: Client
    object_type: str
    content_type: str
    _batch: dict[str, list[Record]] = field(default_factory=dict)

    def stored(self, record_ids: list[str]) -> dict[str, list[dict[str, Any]]]:
        find = f"{self.object_type}/{self.content_type}"
        query = {"find": find, "where": {"recordId": {"$in": record_ids}}, "limit": 1000}
        self._batch = {}
        for page in self.client.query_pages(query) if record_ids else ():
            for record in page["records"]:
                self._batch.setdefault(record["recordId"], []).append(record)
        return {key: [each.get("data") or {} for each in found] for key, found in self._batch.items()}

    def earlier(self, record_id: str) -> Iterable[dict[str, Any]]:
        found = self._batch.get(record_id)
        if found[0]["revision"] > 1 if found else record_id in self._deleted:
            return self.client.history(self.object_type, self.content_type, record_id)
        return ()

    @cached_property
    def _deleted(self) -> set[str]:
        deleted = self.client.records(self.object_type, self.content_type, state="deleted")
        return {each["recordId"] for each in deleted}


def _default_mapping(sources: list[str], file: Path, items: str | None) -> str:
    """The org's only one, or else the one that `pack infer` names after this file."""
    if not sources:
        raise CommandError(
            "This org has no source mapping.", "Run `memorix load`, or `pack infer` and `ensure`."
        )
    if len(sources) == 1:
        return sources[0]
    inferred = next((each for each in mappings_for(file, items) if each in sources), None)
    if inferred is None:
        raise CommandError("This org has several source mappings.", f"Pass --mapping: {', '.join(sources)}.")
    output.note(f"Landing through the mapping {inferred}.")
    return inferred
