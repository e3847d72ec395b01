"""A tool's arguments as every model's SDK can describe them, and as the service takes them.

The strictest SDKs close every object and require every key. So an object that may have any keys is described
as JSON text, and an optional argument as one that may be null.
"""

from contextlib import suppress
from typing import Any

from pydantic import TypeAdapter

from memorix_data.errors import Code, Issue, MemorixError, pointer
from memorix_data.format.decimals import parse_with_warnings
from memorix_data.format.values import Json, JsonObject

_TOLD = ("description", "default", "enum")
"""The service checks the rest, which would only lengthen every prompt."""


def schema_of(shape: Any) -> JsonObject:
    """What the shape takes, with each reference replaced by its target."""
    schema = TypeAdapter(shape).json_schema()
    named = schema.pop("$defs", {})

    def inlined(part: Json) -> Json:
        if isinstance(part, list):
            return [inlined(each) for each in part]
        if not isinstance(part, dict):
            return part
        target = inlined(named[part["$ref"].rpartition("/")[2]]) if "$ref" in part else {}
        target.pop("description", None)  # a class's docstring is for programmers
        return target | {key: inlined(each) for key, each in part.items()}

    whole: JsonObject = inlined(schema)
    whole.pop("description", None)
    return whole


def described(schema: JsonObject, *, optional: bool = False) -> JsonObject:
    """The schema in the words that the SDKs of OpenAI, Anthropic and Gemini share."""
    forms = _forms(schema)
    if _is_text(forms):
        if [form.get("type") for form in forms] == ["object"]:
            schema = schema | {"description": f"JSON. {schema.get('description', '')}".strip()}
        forms = [{"type": "string"}]
    facts = (forms[0] if len(forms) == 1 else {}) | schema
    told = {key: facts[key] for key in _TOLD if facts.get(key) not in (None, {}, [])}
    types = [form["type"] for form in forms]
    if "items" in forms[0]:
        told["items"] = described(forms[0]["items"])
    if "properties" in forms[0]:
        required = forms[0].get("required", [])
        told["properties"] = {
            name: described(each, optional=name not in required)
            for name, each in forms[0]["properties"].items()
        }
        told |= {"required": required} if required else {}
    if optional and "enum" in told:  # Gemini's enums hold only strings
        default = {"default": told.pop("default")} if "default" in told else {}
        return {"anyOf": [{"type": types[0], **told}, {"type": "null"}], **default}
    types += ["null"] * optional
    return {"type": types if len(types) > 1 else types[0], **told}


def as_meant(value: Json, schema: JsonObject, warnings: list[Issue], at: str = "") -> Json:
    """The value with its JSON texts read, and without the nulls that stand for absent arguments.

    What a free-form object holds is left as it is. Numbers that reading rounds are added to `warnings`.
    """
    forms = _forms(schema)
    by_type = {form.get("type"): form for form in forms}
    if isinstance(value, str):
        if by_type.keys() <= {"object", "array"}:
            value = _read(value, warnings, at)
        elif _is_text(forms) and value.lstrip().startswith("{"):
            with suppress(MemorixError):  # then it is a name
                value = _read(value, warnings, at)
    if isinstance(value, list) and "array" in by_type:
        items = by_type["array"].get("items", {})
        return [as_meant(each, items, warnings, at + pointer(n)) for n, each in enumerate(value)]
    if isinstance(value, dict) and (known := by_type.get("object", {}).get("properties")):
        optional = known.keys() - by_type["object"].get("required", ())
        return {
            key: as_meant(each, known[key], warnings, at + pointer(key)) if key in known else each
            for key, each in value.items()
            if each is not None or key not in optional
        }
    return value


def _forms(schema: JsonObject) -> list[JsonObject]:
    return [form for form in schema.get("anyOf", [schema]) if form.get("type") != "null"]


def _is_text(forms: list[JsonObject]) -> bool:
    """True of any value, of an object with any keys, and of an object that has an alternative."""
    objects = [form for form in forms if form.get("type", "object") == "object"]
    return bool(objects) and (len(forms) > 1 or "properties" not in objects[0])


def _read(text: str, warnings: list[Issue], at: str) -> Json:
    try:
        value, rounded = parse_with_warnings(text.encode(errors="surrogatepass"))
    except MemorixError as error:
        if error.code is not Code.BAD_JSON:
            raise
        message = f"expected an object or an array, or its JSON text. {error.message}"
        raise MemorixError.at(Code.BAD_REQUEST, at, message) from None
    warnings += (each.under(at) for each in rounded)
    return value
