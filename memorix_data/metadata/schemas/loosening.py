"""Whether a new JSON Schema surely accepts all that an old one did."""

from memorix_data.format.values import Json, JsonObject, is_number
from memorix_data.metadata.claims import as_set, canonical

_ANNOTATIONS = frozenset({"title", "description", "$comment", "examples", "default", "deprecated", "format"})
_LOWER_BOUNDS = frozenset({"minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties"})
_UPPER_BOUNDS = frozenset({"maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties"})
_ASSERTIONS = (
    _LOWER_BOUNDS
    | _UPPER_BOUNDS
    | {"type", "enum", "const", "required", "pattern", "multipleOf", "uniqueItems"}
)
_ENTANGLING = (b'"$ref"', b'"$dynamicRef"', b'"$recursiveRef"', b'"unevaluated')
"""With these, a keyword's effect depends on the rest of the schema."""


def only_loosens(old: Json, new: Json) -> bool:
    """True only where that is certain: a doubt counts as a tightening. None stands for no schema."""
    text = canonical([old, new])
    return not any(keyword in text for keyword in _ENTANGLING) and _loosens(old, new)


def _loosens(old: Json, new: Json) -> bool:
    if new is None or new is True or old is False or canonical(old) == canonical(new):
        return True
    old = {} if old is None or old is True else old
    if not isinstance(old, dict) or not isinstance(new, dict):
        return False
    changed = (
        key
        for key in old | new
        if key not in old or key not in new or canonical(old[key]) != canonical(new[key])
    )
    return all(_keyword_loosens(key, old, new) for key in changed)


def _keyword_loosens(key: str, old: JsonObject, new: JsonObject) -> bool:
    before: Json = old.get(key)
    after: Json = new.get(key)
    if key in _ANNOTATIONS or (key in _ASSERTIONS and key not in new):
        return True
    match key:
        case "required":
            return _members(after) <= _members(before or [])
        case "type" | "enum":
            return key in old and _members(before) <= _members(after)
        case "items" | "additionalProperties":
            return _loosens(before, after)
        case "properties" if "patternProperties" not in old | new:
            before, after = before or {}, after or {}
            return all(
                _loosens(
                    before.get(name, old.get("additionalProperties")),
                    after.get(name, new.get("additionalProperties")),
                )
                for name in before | after
            )
    if not is_number(before) or not is_number(after):
        return False
    return (key in _LOWER_BOUNDS and after <= before) or (key in _UPPER_BOUNDS and after >= before)


def _members(value: Json) -> set[str]:
    return set(as_set(value if isinstance(value, list) else [value]))
