"""What a release offers to programs, read as they would read it."""

import enum
import inspect
import json
import types
import typing

import graphql
import typer

import memorix_client
from memorix_cli.main import app as command_tree
from memorix_data.errors import Code
from memorix_data.settings import Settings

STEP = " > "
_PROSE = {"title", "description", "summary", "example", "examples", "tags"}
_PROTOCOLS = ("__enter__", "__exit__", "__aenter__", "__aexit__")


async def read_surface(api):
    """The parts, by the names of their files."""
    document = await api.get("/openapi.json")
    listed = await api.post("/mcp", {"jsonrpc": "2.0", "id": 1, "method": "tools/list"})
    introspected = await api.post("/graphql", {"query": graphql.get_introspection_query(descriptions=False)})
    routes = {
        f"{method.upper()} {path}": operation
        for path, operations in document["paths"].items()
        for method, operation in operations.items()
    }
    schemas = {
        f"#/components/schemas/{name}": each for name, each in document["components"]["schemas"].items()
    }
    settings = Settings.model_json_schema()["properties"]
    parts = {
        "openapi.json": _without_prose(routes | schemas),
        "mcp.json": _without_prose({tool["name"]: tool["inputSchema"] for tool in listed["result"]["tools"]}),
        "settings.json": _without_prose(
            {f"{Settings.model_config['env_prefix']}{name.upper()}": each for name, each in settings.items()}
        ),
        "cli.json": dict(_command("memorix", typer.main.get_command(command_tree))),
        "client.json": dict(_client()),
        "errors.json": {code.name: {"status": code.status} for code in Code},
        "schema.graphql": graphql.print_schema(graphql.build_client_schema(introspected["data"])) + "\n",
    }
    return json.loads(json.dumps(parts, default=repr))


def _without_prose(value, keys_are_names=True):
    if isinstance(value, list):
        return [_without_prose(each, False) for each in value]
    if not isinstance(value, dict):
        return value
    return {
        key: _without_prose(each, not keys_are_names and key in ("properties", "$defs"))
        for key, each in value.items()
        if keys_are_names or not (key in _PROSE or (key, each) == ("default", None))
    }


def _command(place, command):
    yield place, {}
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    for each in command.params:
        facts = {
            "required": each.required,
            "default": each.default,
            "variable": each.envvar,
            "repeats": each.multiple or each.nargs == -1,
            "choices": _listed(each.type_descriptor.annotation),
        }
        facts = {fact: value for fact, value in facts.items() if value is not None and value is not False}
        if each in arguments:
            yield f"{place}{STEP}argument {arguments.index(each) + 1}", {"name": each.name} | facts
            continue
        for spelling in (*each.opts, *each.secondary_opts):
            yield f"{place}{STEP}{spelling}", {"kind": "flag" if each.is_flag else "value"} | facts
    for name, below in getattr(command, "commands", {}).items():
        yield from _command(f"{place} {name}", below)


def _listed(hint):
    """The values that a type allows, if it lists them."""
    if typing.get_origin(hint) is typing.Literal:
        return list(typing.get_args(hint))
    if isinstance(hint, enum.EnumType):
        return [member.value for member in hint]
    if typing.get_origin(hint) in (typing.Union, types.UnionType):
        lists = [_listed(each) for each in typing.get_args(hint) if each is not types.NoneType]
        return [value for each in lists for value in each] if all(lists) else None
    return None


def _client():
    examples = {"Client": (), "AsyncClient": ()}
    examples |= dict.fromkeys(("ServiceError", "UnreachableError"), ({"code": "BUSY", "message": "Wait."},))
    for name in memorix_client.__all__:
        exported = getattr(memorix_client, name)
        if typing.is_typeddict(exported):
            yield name, {}
            for key, hint in typing.get_type_hints(exported).items():
                facts = {"always": key in exported.__required_keys__, "values": _listed(hint)}
                yield f"{name}{STEP}{key}", {fact: value for fact, value in facts.items() if value}
            continue
        bases = [each.__name__ for each in getattr(exported, "__mro__", ())[1:]]
        yield (
            name,
            {"bases": [each for each in bases if each in (*memorix_client.__all__, "Exception", "tuple")]},
        )
        yield from _parameters(name, exported)
        # Only an instance shows the attributes that its constructor sets.
        yield from _members(name, exported(*examples[name]) if name in examples else exported)


def _members(name, owner):
    inherited = () if name.endswith("Client") else {*dir(Exception), *dir(tuple)}
    for member in dir(owner):
        if member in _PROTOCOLS or not (member.startswith("_") or member in inherited):
            found = getattr(owner, member)
            yield f"{name}.{member}", {"kind": "method" if callable(found) else "attribute"}
            if callable(found) and member not in _PROTOCOLS:
                yield from _parameters(f"{name}.{member}", found)


def _parameters(place, function):
    for position, each in enumerate(inspect.signature(function).parameters.values(), 1):
        if typing.get_origin(each.annotation) is typing.Unpack:
            [options] = typing.get_args(each.annotation)
            for key in typing.get_type_hints(options):
                needed = {"required": True} if key in options.__required_keys__ else {}
                yield f"{place}{STEP}{key}", {"byName": True} | needed
        elif each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            yield f"{place}{STEP}{'*' if each.kind is each.VAR_POSITIONAL else '**'}", {}
        else:
            facts = {
                "position": None if each.kind is each.KEYWORD_ONLY else position,
                "byName": None if each.kind is each.POSITIONAL_ONLY else True,
                "choices": _listed(each.annotation),
            } | ({"required": True} if each.default is each.empty else {"default": each.default})
            yield (
                f"{place}{STEP}{each.name}",
                {fact: value for fact, value in facts.items() if value is not None},
            )
