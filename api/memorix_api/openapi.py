"""The OpenAPI document, made from the routes' declarations."""

import inspect
import re
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import orjson
from pydantic import TypeAdapter

from memorix_api.routing import Described, Endpoint, Needs
from memorix_data.format.values import JsonObject
from memorix_data.services.replies import ItemError

_SCOPE_HEADERS = {
    "x-memorix-org-id": "The tenant. By default the key's org, else `default`.",
    "x-memorix-caller": "Who is acting. By default the key's caller, else `anonymous`.",
    "x-memorix-agent-ids": "A comma list of the agents whose types the caller sees. By default, all.",
}
_STATUSES = {200: "Done.", 201: "Created.", 202: "Started, or queued.", 304: "Not modified."}


class Error(ItemError):
    request_id: str


def openapi_document(all_endpoints: Sequence[Endpoint]) -> JsonObject:
    endpoints = [each for each in all_endpoints if each.docs.reply is not None]
    shapes = {Error, *(each.docs.reply for each in endpoints), *map(_body_shape, endpoints)} - {None}
    adapters: list[Any] = [(shape, "validation", TypeAdapter(shape)) for shape in sorted(shapes, key=repr)]
    keyed, definitions = TypeAdapter.json_schemas(adapters, ref_template="#/components/schemas/{model}")
    schemas = {shape: schema for (shape, _), schema in keyed.items()}
    paths: dict[str, JsonObject] = {}
    for endpoint in endpoints:
        paths.setdefault(endpoint.path.replace(":path}", "}"), {})[endpoint.method.lower()] = _operation(
            endpoint, schemas
        )
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "Memorix data service",
            "version": version("memorix-data"),
            "description": "Declare types in a pack, write records under its rules, and read them back. "
            "The examples are for `memorix serve --demo`, and take nothing away from it.",
        },
        "paths": paths,
        "components": {
            "schemas": {name: _without_defaults(each) for name, each in definitions["$defs"].items()},
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
        },
    }


def _without_defaults(schema: JsonObject) -> JsonObject:
    """Generators such as openapi-typescript take a key with a `default` for one that is always there."""
    for declared in schema.get("properties", {}).values():
        if (default := declared.pop("default", None)) is not None:
            declared["x-default"] = default
            said = f"By default, `{orjson.dumps(default).decode()}`."
            declared["description"] = f"{declared.get('description', '')} {said}".lstrip()
    return schema


def _body_shape(endpoint: Endpoint) -> Any:
    return endpoint.body.shape if isinstance(endpoint.body, Described) else endpoint.body


def _operation(endpoint: Endpoint, schemas: dict[Any, JsonObject]) -> JsonObject:
    docs = endpoint.docs
    summary, _, description = inspect.cleandoc(endpoint.handler.__doc__ or "").partition("\n\n")
    reply: JsonObject = {"content": {docs.media_type: {"schema": schemas[docs.reply]}}}
    if docs.also_text:
        reply["content"]["text/plain"] = {"schema": {"type": "string"}}
    if docs.etag:
        reply["headers"] = {"ETag": {"description": docs.etag, "schema": {"type": "string"}}}
    responses = {
        str(status): {"description": _STATUSES[status]} | ({} if status == 304 else reply)
        for status in docs.statuses
    }
    refusal = {
        "description": "A refusal; `code` says which.",
        "content": {"application/json": {"schema": schemas[Error]}},
    }
    operation = {
        "operationId": endpoint.handler.__name__,
        "tags": [endpoint.tag],
        "summary": summary,
        "description": description,
        "parameters": _parameters(endpoint),
        "responses": responses | {"4XX": refusal, "503": refusal},
    }
    if endpoint.needs is not Needs.NOTHING:
        operation["security"] = [{"key": []}, {}]
    if isinstance(endpoint.needs, str):
        operation["description"] = f"{description}\n\nWith keys on, this needs `{endpoint.needs}`.".strip()
    if docs.after:
        first = f"To try the example, first try that of `{docs.after}`."
        operation["description"] = f"{operation['description']}\n\n{first}".strip()
    if endpoint.body:
        content = {"schema": schemas[_body_shape(endpoint)], "example": docs.example}
        operation["requestBody"] = {
            "required": not docs.optional_body,
            "content": {"application/json": content},
        }
    elif docs.body_media_type:
        operation["requestBody"] = {
            "required": True,
            "content": {docs.body_media_type: {"schema": {"type": "string"}}},
        }
    return operation


def _parameters(endpoint: Endpoint) -> list[JsonObject]:
    text = {"type": "string"}
    parameters: list[JsonObject] = [
        {"name": name, "in": "path", "required": True, "schema": text}
        for name in re.findall(r"{(\w+)", endpoint.path)
    ]
    if endpoint.query:
        schema = endpoint.query.model_json_schema()
        for name, declared in schema["properties"].items():
            # A query string has no null: leaving the parameter out says that.
            shape = next(each for each in declared.get("anyOf", [declared]) if each.get("type") != "null")
            required, description = name in schema.get("required", ()), declared.get("description", "")
            parameters.append(
                {
                    "name": name,
                    "in": "query",
                    "required": required,
                    "description": description,
                    "schema": shape,
                }
            )
    examples = endpoint.docs.parameters
    parameters = [
        each | {"example": examples[each["name"]]} if each["name"] in examples else each
        for each in parameters
    ]
    headers = {**endpoint.docs.headers, **({} if endpoint.needs is Needs.NOTHING else _SCOPE_HEADERS)}
    return parameters + [
        {"name": name, "in": "header", "description": meaning, "schema": text}
        for name, meaning in headers.items()
    ]
