"""From a stored row to what a reply shows: an abstract's properties, and the paths selected."""

from memorix_data.errors import MemorixError
from memorix_data.format.paths import field_at, with_value
from memorix_data.format.values import MISSING, Json, JsonObject
from memorix_data.grammar.conditions import VARIANT
from memorix_data.grammar.predicates import PROPERTIES
from memorix_data.metadata.catalog import Binding, ContentType
from memorix_data.operators.casts import cast_to
from memorix_data.planning.plan import Projection, Source
from memorix_data.rules.visibility import public, shown

_ALWAYS_SELECTED = ("format", "recordId", "revision", "objectType", "contentType", "dataCategory")


def properties_of(projection: Projection, route: ContentType, row: JsonObject) -> JsonObject:
    """The properties that one of a subject's rows gives. One whose mapping fails is absent."""
    record = public(row)
    return {
        name: value
        for name, binding in projection.bindings.items()
        if binding.content_type == route.id and (value := _read(binding, name, record)) is not MISSING
    }


def _read(binding: Binding, name: str, record: JsonObject) -> Json:
    if binding.mapping is None:
        return field_at(record, binding.path) if binding.path else MISSING
    try:
        return binding.mapping.output(name, record)
    except MemorixError:
        return MISSING


def presented(source: Source, row: JsonObject, caller: str) -> JsonObject:
    record = shown(row, caller, markdown=source.markdown)
    if not source.select:
        return record
    selected: JsonObject = {root: record[root] for root in _ALWAYS_SELECTED} | {"data": {}}
    if source.projection:
        selected[PROPERTIES] = {}
    discriminator = source.content_type.discriminator  # its value is the address's variant
    for path in (*source.select, discriminator.path) if discriminator else source.select:
        if (value := field_at(record, path)) is not MISSING:
            selected = with_value(selected, path, value)
    if VARIANT in source.select:
        selected["variant"] = cast_to("variant", row["_id"])
    return selected
