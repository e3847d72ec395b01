import random
import socket

import jsonschema
import pytest

from memorix_data.metadata.schemas import Allowance, compile_schema, schema_faults
from memorix_data.metadata.schemas.loosening import only_loosens
from memorix_data.metadata.schemas.patterns import pattern_width
from memorix_data.metadata.schemas.running import LONGEST_MESSAGE, MOST_ISSUES

DRAFT_7 = "http://json-schema.org/draft-07/schema#"
DRAFT_2019 = "https://json-schema.org/draft/2019-09/schema"
METASCHEMAS = [
    "http://json-schema.org/draft-04/schema#",
    DRAFT_7,
    DRAFT_2019,
    "https://json-schema.org/draft/2020-12/schema",
]
SELF = {"$ref": "#"}
CLOSED = {"unevaluatedProperties": False}


def chain(length, link):
    definitions = {str(n): link({"$ref": f"#/$defs/{n + 1}"}) for n in range(length)}
    return {"$ref": "#/$defs/0", "$defs": definitions | {str(length): {"type": "object"}}}


def checked(schema, data):
    assert schema_faults(schema) == []
    return compile_schema(schema)(data)


def extended(anchor, reference, **root):
    """Harmless if the inner reference stayed in its own resource; it resolves to the root, which doubles."""
    inner = {"$id": "urn:inner", **anchor, "properties": {"a": reference}}
    return {"$id": "urn:outer", **root, **anchor, "allOf": [{"$ref": "urn:inner"}] * 2, "$defs": {"i": inner}}


REFUSED = {
    "an unknown type": ({"type": "text"}, "text"),
    "an unknown draft": ({"$schema": "urn:mine"}, "$schema"),
    "two drafts": ({"$defs": {"a": {"$id": "urn:a", "$schema": DRAFT_7}}}, "one draft"),
    "one id twice": ({"$defs": {"a": {"$id": "urn:a"}, "b": {"$id": "urn:a"}}}, "two subschemas"),
    "a dangling reference": ({"$ref": "#/$defs/a"}, "resolves neither"),
    "a dangling reference that is unused": ({"$defs": {"a": {"$ref": "urn:b"}}}, "resolves neither"),
    "a reference to a text": ({"title": "a", "$ref": "#/title"}, "not a schema"),
    "a reference to a faulty schema": ({"x": {"not": []}, "$ref": "#/x"}, "not a schema"),
    "a look-ahead that is not anchored": ({"pattern": "(?=a)"}, "backtracking"),
    "a look-ahead further on": ({"pattern": "^(?=a)a(?!b)"}, "backtracking"),
    "a look-ahead within another": ({"pattern": "^(?=(?!b)a)"}, "backtracking"),
    "a look-behind": ({"pattern": "^(?=a).(?<!b)"}, "backtracking"),
    "an optional look-ahead": ({"pattern": "^(?=a)?b"}, "malformed"),
    "an open look-ahead": ({"pattern": "^(?=a"}, "malformed"),
    "an open class": ({"pattern": "^(?=a)[a"}, "malformed"),
    "an anchor of another language": ({"pattern": r"^(?=a)a\Z"}, "malformed"),
    "a count that runs backwards": ({"pattern": "^a{3,2}$"}, "malformed"),
    "a pattern that is slow to read": ({"pattern": r"\d" * 20_000}, "too intricate"),
    "a pattern that is slow to fold": ({"pattern": "(?i)" + r"\p{Any}" * 5000}, "too intricate"),
    "a backreference in a key pattern": ({"patternProperties": {r"(a)\1": {}}}, "backtracking"),
    "a huge pattern": ({"pattern": "(a{1000}){1000}"}, "too large"),
    "a reference to itself": (SELF, "cycle"),
    "a cycle through not": ({"anyOf": [{"not": SELF}]}, "cycle"),
    "a dynamic cycle": ({"$dynamicAnchor": "n", "allOf": [{"$dynamicRef": "#n"}]}, "cycle"),
    "a long chain": (chain(40, lambda to: to), "chain"),
    "doubled alternatives": (chain(14, lambda to: {"anyOf": [to, dict(to)]}), "multiply"),
    "nested unevaluated": (chain(12, lambda to: {"allOf": [to], **CLOSED}), "multiply"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_an_unsafe_schema_is_refused_with_its_cause(name):
    schema, cause = REFUSED[name]
    [fault] = schema_faults(schema)
    assert fault.code == "META-SCHEMA"
    assert cause in fault.message


@pytest.mark.parametrize("keyword", ["$ref", "$dynamicRef", "$schema"])
def test_nothing_is_fetched(keyword, tmp_path):
    (tmp_path / "schema.json").write_text("{}")
    with socket.create_server(("127.0.0.1", 0)) as mock:
        mock.setblocking(False)
        for uri in (f"http://127.0.0.1:{mock.getsockname()[1]}/s.json", (tmp_path / "schema.json").as_uri()):
            assert schema_faults({keyword: uri})
        with pytest.raises(BlockingIOError):
            mock.accept()


def test_the_schemas_of_a_pack_share_one_allowance():
    allowance = Allowance(steps=1000)
    faults = [schema_faults({"type": "object"}, allowance) for _ in range(10)]
    assert faults[0] == []
    assert "too many" in faults[-1][0].message


@pytest.mark.parametrize("uri", METASCHEMAS)
def test_a_standard_metaschema_can_be_referred_to(uri):
    schema = {"properties": {"schema": {"$ref": uri}}}
    assert checked(schema, {"schema": {"type": "string"}}) == []
    assert checked(schema, {"schema": {"type": 3}})[0].path == "/data/schema/type"


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "object", "properties": {"a": SELF, "b": SELF}, "additionalProperties": SELF},
        {"anyOf": [{"type": "array", "items": SELF}, {"type": "object", "additionalProperties": SELF}]},
        {"allOf": [{"type": "object", "properties": {"a": SELF}}], **CLOSED},
        {"$dynamicAnchor": "n", "type": "object", "properties": {"a": {"$dynamicRef": "#n"}}},
    ],
)
def test_recursion_that_does_not_multiply_runs_to_the_nesting_limit(schema):
    good, bad = {}, 1
    for _ in range(62):
        good, bad = {"a": good}, {"a": bad}
    assert checked(schema, good) == []
    assert checked(schema, bad) != []


DOUBLING = {
    "alternatives": {"anyOf": [{"properties": {"a": SELF}}, {"additionalProperties": SELF}]},
    "a key pattern": {"properties": {"a": SELF}, "patternProperties": {"a": SELF}},
    "a dynamic reference": extended({"$dynamicAnchor": "n"}, {"$dynamicRef": "#n"}),
    "a recursive reference": extended(
        {"$recursiveAnchor": True}, {"$recursiveRef": "#"}, **{"$schema": DRAFT_2019}
    ),
    "unevaluated over alternatives": {"anyOf": [{"properties": {"a": SELF}}], **CLOSED},
}


@pytest.mark.parametrize("name", DOUBLING)
def test_recursion_that_would_double_at_each_level_runs_to_the_nesting_limit(name):
    schema, good, bad = DOUBLING[name] | {"type": "object"}, {}, 1
    for _ in range(62):
        good, bad = {"a": good}, {"a": bad}
    assert checked(schema, good) == []
    assert [issue.path for issue in checked(schema, bad)] == ["/data" + "/a" * 62]


def test_a_long_chain_through_properties_and_a_wide_union_install():
    assert checked(chain(1100, lambda to: {"type": "object", "properties": {"a": to}}), {"a": 1})
    kinds = {
        "oneOf": [{"properties": {"kind": {"const": str(n)}}, "required": [str(n)]} for n in range(1100)]
    }
    assert checked(kinds, {"kind": "7", "7": 1}) == []
    assert checked(kinds, {"kind": "7"})[0].message == '"7" is a required property'


@pytest.mark.parametrize(
    ("keywords", "bad"),
    [
        ({"properties": {"a": {}}, "additionalProperties": False}, {"b": 1}),
        ({"properties": {"a": {"items": [{}], "additionalItems": False}}}, {"a": [1, 2]}),
        ({"dependencies": {"b": {"required": ["a"]}, "c": ["a"]}}, {"c": 1}),
        (
            {
                "items": {"properties": {"id": {"type": "string"}}},
                "additionalProperties": {"$ref": "#/items/properties/id"},
            },
            {"b": 1},
        ),
        ({"properties": {key: {"id": "#/properties/a", "type": "string"} for key in "ab"}}, {"b": 1}),
        ({"definitions": {"Map<A,B>": {"required": ["a"]}}, "$ref": "#/definitions/Map<A,B>"}, {}),
        ({"patternProperties": {r"^[\w-.]{1}]?$": {}}, "additionalProperties": False}, {"bc": 1}),
    ],
)
def test_draft_4_installs_as_generators_write_it(keywords, bad):
    schema = {"$schema": METASCHEMAS[0], **keywords}
    assert checked(schema, {"a": "text"}) == []
    assert checked(schema, bad) != []


def test_the_draft_comes_from_the_schema_and_format_is_an_annotation():
    pair = {"properties": {"a": {"items": [{"type": "string", "format": "email"}]}}}
    assert schema_faults(pair)
    assert checked(pair | {"$schema": DRAFT_7}, {"a": ["no address", 1]}) == []
    assert checked(pair | {"$schema": DRAFT_7}, {"a": [1]})[0].path == "/data/a/0"


@pytest.mark.parametrize(
    ("uri", "keyword"),
    [
        ("https://json-schema.org/draft-07/schema#", "items"),
        ("https://json-schema.org/draft-04/schema", "items"),
        ("http://json-schema.org/draft/2020-12/schema", "prefixItems"),
        ("http://json-schema.org/schema#", "prefixItems"),
    ],
)
def test_a_draft_is_known_by_its_common_spellings(uri, keyword):
    schema = {"$schema": uri, "properties": {"a": {keyword: [{"type": "string"}]}}}
    assert [issue.path for issue in checked(schema, {"a": [1, 2]})] == ["/data/a/0"]


def test_a_pattern_that_would_backtrack_refuses_a_record():
    [issue] = checked({"properties": {"a/b": {"pattern": r"^(\w+ ?)+$"}}}, {"a/b": "a" * 40 + "!"})
    assert (issue.path, issue.code) == ("/data/a~1b", "CONTENT_INVALID")


@pytest.mark.parametrize(("pattern", "width"), [("abc", 3), (r"\d{4}[a-z]", 5), ("(a{10}b){2,10}", 110)])
def test_a_patterns_width_counts_its_repeats(pattern, width):
    assert pattern_width(pattern) == width


def test_only_the_text_that_a_heavy_pattern_reads_is_weighed():
    schema, text = {"properties": {"a": {"pattern": "a[ab]{5000}c"}}}, "ab" * 100_000
    assert checked(schema, {"b": text}) == []
    assert "bounded time" in checked(schema, {"a": text})[0].message


def test_the_faults_of_a_large_record_are_bounded():
    texts = {"additionalProperties": {"items": {"type": "string"}}}
    assert len(checked(texts, {"a": [1] * 1000})) == MOST_ISSUES
    assert [issue.path for issue in checked(texts, {"a": [1] * 100_000})] == ["/data/a/0"]
    assert [issue.path for issue in checked({"anyOf": [texts]}, {"a": [1] * 100_000})] == ["/data"]
    [issue] = checked(texts, {"k" * 5000: [["x" * 5000]]})
    assert (issue.path, len(issue.message)) == ("/data", LONGEST_MESSAGE)


def any_schema(chance, depth=2):
    if chance.random() < 0.1:
        return chance.random() < 0.7

    def inner():
        return any_schema(chance, depth - 1)

    keywords = {
        "type": lambda: chance.sample(["object", "array", "string", "number", "null"], 3),
        "required": lambda: chance.sample("ab", chance.randint(0, 2)),
        "enum": lambda: chance.sample([0, 1, True, "a", None, {}, []], 5),
        "minimum": lambda: chance.randint(0, 2),
        "maxLength": lambda: chance.randint(0, 2),
    }
    if depth:
        keywords |= dict.fromkeys(("items", "additionalProperties", "not"), inner)
        keywords |= {
            "properties": lambda: {chance.choice("ab"): inner()},
            "oneOf": lambda: [inner(), inner()],
        }
    return {key: keywords[key]() for key in chance.sample(list(keywords), chance.randint(0, 2))}


VALUES = [0, 1, 2.5, True, None, "", "a", "abc", [], {}, [1], ["a", None]]
SAMPLES = [*VALUES, *({key: value} for key in "ab" for value in VALUES), {"a": 1, "b": "a"}]


def test_checks_agree_with_an_independent_validator():
    chance = random.Random(1)
    for schema in (any_schema(chance) for _ in range(200)):
        oracle, check = jsonschema.Draft202012Validator(schema), compile_schema(schema)
        assert [not check(data) for data in SAMPLES] == list(map(oracle.is_valid, SAMPLES)), schema


def test_a_schema_that_only_loosens_accepts_all_that_the_old_one_did():
    chance = random.Random(2)
    schemas = [any_schema(chance) for _ in range(150)]
    accepted = [
        {n for n, data in enumerate(SAMPLES) if jsonschema.Draft202012Validator(each).is_valid(data)}
        for each in schemas
    ]
    looser = [
        (a, b) for a, old in enumerate(schemas) for b, new in enumerate(schemas) if only_loosens(old, new)
    ]
    assert [(schemas[a], schemas[b]) for a, b in looser if not accepted[a] <= accepted[b]] == []
    assert sum(accepted[a] < accepted[b] for a, b in looser) > 100
