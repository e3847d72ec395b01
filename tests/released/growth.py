"""The ways in which a later surface may not differ from a released one.

Each part but GraphQL is a table from a *place*, such as a parameter or a reply's key, to its facts.
"""

import json

import graphql

from tests.released.surface import STEP

_CEILINGS = ("maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties")
_FLOORS = ("minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties")


def breaks(part, released, today):
    """What a program that was written against `released` would miss in `today`."""
    if part == "schema.graphql":
        return list(_graphql_breaks(graphql.build_schema(released), graphql.build_schema(today)))
    places = {"openapi.json": _routes, "mcp.json": _tools, "settings.json": _variables}.get(part, dict.items)
    before, after = dict(places(released)), dict(places(today))
    texts = now_text(released, today) if part == "mcp.json" else ()
    found = [
        f"{place}: {how}"
        for place in before
        if place in after
        for how in _changes(_as_text(before[place]) if place in texts else before[place], after[place])
    ]
    found += [f"{place}: removed" for place in _outermost(before, after)]
    found += [
        f"{place}: new, and required"
        for place in _outermost(after, before)
        # An object in a place that took none is a new form, which may need what it likes.
        if after[place].get("required")
        and "object" in before.get(place.rpartition(STEP)[0], {}).get("takes", ["object"])
    ]
    return found + list(_moved_arguments(before, after))


def now_text(released, today):
    """The tools' free-form objects now described as JSON text. Only a call shows that they still work."""
    before, after = dict(_tools(released)), dict(_tools(today))
    return {
        place
        for place, facts in before.items()
        if set(facts.get("takes", ())) - {"null"} == {"object"}
        and "string" in after.get(place, {}).get("takes", ())
        and not any(other.startswith(place + STEP) for other in before)
    }


def _as_text(facts):
    """An empty object as a default says only that the argument is optional."""
    takes = ["string" if each == "object" else each for each in facts["takes"]]
    return {fact: value for fact, value in facts.items() if value != {}} | {"takes": takes}


def _outermost(these, others):
    """The places that `others` lacks, though it has what holds them."""
    return [
        place
        for place in these
        if place not in others and (STEP not in place or place.rpartition(STEP)[0] in others)
    ]


def _changes(before, after):
    if after.get("required") and not before.get("required"):
        yield "now required"
    for fact in ("default", "status", "operationId", "kind"):
        if json.dumps(before.get(fact)) != json.dumps(after.get(fact)):
            yield f"{fact} was {before.get(fact)!r}, and is {after.get(fact)!r}"
    for fact in ("always", "position", "byName", "repeats", "variable"):
        if fact in before and before[fact] != after.get(fact):
            yield f"{fact} was {before[fact]!r}, and is {after.get(fact)!r}"
    # An absent list allows anything.
    for fact in ("takes", "choices"):
        if fact in after and (
            lost := [each for each in before.get(fact, ["any"]) if each not in after[fact]]
        ):
            yield f"no longer takes {lost}"
    for fact in ("bases", "values"):
        if fact in after and (lost := [each for each in before.get(fact, []) if each not in after[fact]]):
            yield f"lost the {fact} {lost}"
    if "gives" in before and (
        new := [each for each in after.get("gives", ["any"]) if each not in before["gives"]]
    ):
        yield f"now also gives {new}"
    for bounds, loosest in ((_CEILINGS, max), (_FLOORS, min)):
        for bound in bounds:
            if bound in after and (
                bound not in before or loosest(before[bound], after[bound]) != after[bound]
            ):
                yield f"{bound} is now {after[bound]}"


def _moved_arguments(before, after):
    """A command's argument is known by its position, so it may be renamed, but not moved."""
    now = {
        (place.rpartition(STEP)[0], facts["name"]): place for place, facts in after.items() if "name" in facts
    }
    for place, facts in before.items():
        if now.get((place.rpartition(STEP)[0], facts.get("name")), place) != place:
            yield f"{place}: {facts['name']} has moved"


def _graphql_breaks(released, today):
    yield from (change.description for change in graphql.find_breaking_changes(released, today))
    for change in graphql.find_dangerous_changes(released, today):
        if change.type is graphql.DangerousChangeType.ARG_DEFAULT_VALUE_CHANGE:
            yield change.description


def _routes(document):
    for route, operation in document.items():
        if route.startswith("#"):
            continue
        yield route, {"operationId": operation["operationId"]}
        for each in operation["parameters"]:
            place = f"{route}{STEP}{each['in']} {each['name']}"
            yield from _schema(place, [each["schema"]], document, each.get("required"))
        body = operation.get("requestBody", {})
        for media_type, content in body.get("content", {}).items():
            yield from _schema(
                f"{route}{STEP}{media_type}", [content["schema"]], document, body.get("required")
            )
        for status, reply in operation["responses"].items():
            yield f"{route}{STEP}{status}", {}
            for media_type, content in reply.get("content", {}).items():
                place = STEP.join((route, status, media_type))
                yield from _schema(place, [content["schema"]], document, is_reply=True)


def _tools(tools):
    for name, schema in tools.items():
        named = {f"#/$defs/{key}": each for key, each in schema.get("$defs", {}).items()}
        yield from _schema(name, [schema], named)


def _variables(settings):
    for name, schema in settings.items():
        yield from _schema(name, [schema], {})


def _schema(place, schemas, named, needed=False, is_reply=False, within=()):
    """The places of a value that fits any of `schemas`. The names that references use play no part."""
    forms, references = [], []
    waiting = list(schemas)
    while waiting:
        form = waiting.pop()
        if "$ref" in form:
            if form["$ref"] not in references:
                references.append(form["$ref"])
                waiting.append(named[form["$ref"]])
        elif alternatives := form.get("anyOf") or form.get("oneOf"):
            waiting += alternatives
        elif isinstance(form.get("type"), list):
            waiting += [{"type": each} if each == "null" else form | {"type": each} for each in form["type"]]
        else:
            forms.append(form)
    facts = _facts(forms, is_reply)
    if needed:
        facts["always" if is_reply else "required"] = True
    if not is_reply:
        facts["default"] = schemas[0].get("default", schemas[0].get("x-default"))
    yield place, facts
    if set(references) & set(within):
        return
    objects = [form for form in forms if form.get("type") == "object"]
    parts = {}
    for form in forms:
        others = {"[]": form.get("items"), "*": form.get("additionalProperties")}
        for key, part in (form.get("properties", {}) | others).items():
            if isinstance(part, dict) and (part or key not in others):
                parts.setdefault(key, []).append(part)
    for key, part in parts.items():
        # A request may pick the form that lacks a key. A reply keeps its promise in each form that has it.
        holders = [form for form in objects if not is_reply or key in form.get("properties", ())]
        in_all = bool(holders) and all(key in form.get("required", ()) for form in holders)
        yield from _schema(f"{place}{STEP}{key}", part, named, in_all, is_reply, (*within, *references))


def _facts(forms, is_reply):
    facts = {}
    if all("type" in form for form in forms):
        types = {form["type"] for form in forms}
        facts["gives" if is_reply else "takes"] = sorted(
            types | ({"integer"} if "number" in types else set())
        )
    forms = [form for form in forms if form.get("type") != "null"]
    if forms and all("enum" in form or "const" in form for form in forms):
        listed = [each for form in forms for each in form.get("enum") or [form["const"]]]
        facts["values" if is_reply else "choices"] = listed
    for bounds, loosest in ((_CEILINGS, max), (_FLOORS, min)):
        for bound in bounds:
            if forms and not is_reply and all(bound in form for form in forms):
                facts[bound] = loosest(form[bound] for form in forms)
    return facts
