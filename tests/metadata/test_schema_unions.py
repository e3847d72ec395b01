import random
from typing import Annotated, Literal

import jsonschema
import pytest
from pydantic import Field, TypeAdapter, create_model

from memorix_data.metadata.schemas import compile_schema, running, schema_faults, stepwise
from tests.service import CONTENT, content_type, object_type, pack, record


def expressions(*, discriminated, defaulted):
    def model(op, **fields):
        return create_model(op.title(), op=(Literal[op], op if defaulted else ...), **fields)

    models = [*(model(op, left="Node", right="Node") for op in ("add", "mul")), model("leaf", value=int)]
    union = models[0] | models[1] | models[2]
    node = Annotated[union, Field(discriminator="op")] if discriminated else union
    for each in models:
        each.model_rebuild(_types_namespace={"Node": node})
    return TypeAdapter(node).json_schema()


def tree(innermost, depth=40):
    for level in range(depth):
        innermost = {"op": ("add", "mul")[level % 2], "left": innermost, "right": {"op": "leaf", "value": 1}}
    return innermost


@pytest.mark.parametrize("defaulted", [False, True])
@pytest.mark.parametrize("discriminated", [False, True])
def test_a_recursive_tagged_union_names_the_fault_at_the_bottom_of_a_deep_tree(discriminated, defaulted):
    schema = expressions(discriminated=discriminated, defaulted=defaulted)
    assert schema_faults(schema) == []
    check = compile_schema(schema)
    assert check(tree({"op": "leaf", "value": 1})) == []
    for innermost, place, words in [
        ({"op": "leaf", "value": "1"}, "/value", '"1" is not of type "integer"'),
        ({"op": "leaf"}, "", '"value" is a required property'),
        ({"op": "div"}, "/op", 'expected one of ["add","leaf","mul"]'),
        (None, "", "is of a type that no alternative"),
    ]:
        [issue] = check(tree(innermost))
        assert issue.path == "/data" + "/left" * 40 + place
        assert words in issue.message


async def test_an_installed_union_judges_writes(api):
    schema = expressions(discriminated=True, defaulted=False)
    await api.ensure(pack(object_type("things", content_type(schema={"": schema}))))
    assert (await api.write(record("good", tree({"op": "leaf", "value": 1}))))["status"] == "created"
    error = await api.refused("POST", CONTENT, record("bad", tree({"op": "div"})))
    assert (error["code"], error["issues"][0]["path"]) == ("CONTENT_INVALID", "/data" + "/left" * 40 + "/op")


def test_a_record_is_refused_once_it_has_taken_the_most_work(monkeypatch):
    monkeypatch.setattr(stepwise, "MOST_WORK", 50_000)
    check, leaf = compile_schema(expressions(discriminated=True, defaulted=False)), {"op": "leaf", "value": 1}
    assert check(tree(leaf, 5)) == []
    assert "bounded time" in check(tree(leaf, 60))[0].message


def any_schema(chance, draft, depth, *, entered=False):
    """Refers to the root only from within a property or an item, so that it never cycles in place."""
    if chance.random() < 0.1 and draft != "draft-04":
        return chance.random() < 0.7

    def same():
        return any_schema(chance, draft, depth - 1, entered=entered)

    def child():
        return any_schema(chance, draft, depth - 1, entered=True)

    def tagged():
        return [{"properties": {"a": {"enum": [tag]}, "b": child()}} for tag in chance.choices("ab", k=2)]

    keywords = {
        "type": lambda: chance.sample(["object", "array", "string", "integer"], 3),
        "required": lambda: [chance.choice("ab")],
        "enum": lambda: chance.sample([0, 1, "a", "b", None, {}, []], 5),
        "const": lambda: chance.choice("ab"),
        "minimum": lambda: 1,
        "maxItems": lambda: 2,
        "pattern": lambda: "^(?!b)",
    }
    if entered:
        keywords["$ref"] = lambda: "#"
    if depth:
        keywords |= dict.fromkeys(("not", "if", "then", "else"), same)
        keywords |= dict.fromkeys(("items", "contains", "additionalProperties", "propertyNames"), child)
        keywords |= dict.fromkeys(("allOf", "anyOf", "oneOf"), lambda: [same(), same()])
        keywords |= {
            chance.choice(["anyOf", "oneOf"]): tagged,
            "properties": lambda: {chance.choice("ab"): child()},
            "patternProperties": lambda: {chance.choice(["b", "^(?!a)"]): child()},
            "prefixItems": lambda: [child()],
            "dependentSchemas": lambda: {"a": same()},
        }
        if draft == "draft/2020-12":
            keywords |= dict.fromkeys(("unevaluatedProperties", "unevaluatedItems"), child)
            keywords |= dict.fromkeys(("minContains", "maxContains"), lambda: chance.randint(0, 2))
        else:
            keywords["items"] = chance.choice([child, lambda: [child()]])
        if draft == "draft-04":
            keywords["additionalItems"] = lambda: False
            keywords["dependencies"] = lambda: {"a": chance.choice([["b"], same()])}
    return {key: keywords[key]() for key in chance.sample(list(keywords), chance.randint(1, 3 + depth))}


def any_value(chance, depth=3):
    match chance.randrange(4) if depth else 0:
        case 0:
            return chance.choice([0, 1, "a", "b", "c", None])
        case 1:
            return [any_value(chance, depth - 1) for _ in range(chance.randrange(4))]
    return {
        key: any_value(chance, chance.randrange(depth)) for key in chance.sample("abc", chance.randrange(4))
    }


@pytest.mark.parametrize("draft", ["draft-04", "draft-07", "draft/2019-09", "draft/2020-12"])
def test_checking_step_by_step_agrees_with_an_independent_validator(draft, monkeypatch):
    monkeypatch.setattr(running, "positions", lambda *_: [])
    chance, verdicts = random.Random(3), []
    uri = (
        f"http://json-schema.org/{draft}/schema#"
        if "/" not in draft
        else f"https://json-schema.org/{draft}/schema"
    )
    for _ in range(150):
        schema = {"$schema": uri, "allOf": [any_schema(chance, draft, 2)]}
        check, oracle = compile_schema(schema), jsonschema.validators.validator_for(schema)(schema)
        for data in (any_value(chance) for _ in range(15)):
            verdicts.append(oracle.is_valid(data))
            assert (not check(data)) == verdicts[-1], (schema, data)
    assert 0.2 < sum(verdicts) / len(verdicts) < 0.8
