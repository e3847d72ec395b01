import random

import jsonschema
import pytest

from memorix_data.metadata.schemas import compile_schema, schema_faults

EMAIL = r"^(?!\.)(?!.*\.\.)[\w'+.-]*[\w+-]@([a-z\d][a-z\d-]*\.)+[a-z]{2,}$"
MEANINGS = [
    (r"^\p{L}{1,255}$", ["é", "字" * 255, "𐐀" * 255], ["", "a" * 256, "a1", "a\n"]),
    (r"^\p{Lu}[\p{L} -]{2,2000}$", ["Éva", "A" * 2001], ["Év", "éva", "A" * 2002]),
    (r"^\p{L}{1,60} \p{L}{1,60}$", ["a é"], ["a", "a " + "é" * 61]),
    (EMAIL, ["a.b@example.org"], [".a@example.org", "a..b@example.org", "é@example.org"]),
    (r"^(?=.*[a-z])(?=.*[A-Z])(?=.*\d).{8,}$", ["abcdefG1"], ["abcdeG1", "abcdefG٣", "abcdefg1"]),
    (r"^(?!a)b|c", ["b", "ac"], ["ab"]),
    (r"^(?=a|b).$", ["a", "b"], ["c"]),
    (r"^(?!.*x)", ["\rx", "\nx", "\u2028x"], ["ax"]),
    (r"^(?=a\b)", ["aé", "a"], ["ab"]),
    (r"^(?=[)|(])[^][\b\0]\<$", ["(\b<", "|\0<"], ["a\b<", "(b<"]),
    (r"^(?![])\${[\w-.]+}$", ["${a-b.c}"], ["${a,}"]),
]


@pytest.mark.parametrize(("pattern", "matching", "others"), MEANINGS)
def test_a_restated_pattern_means_what_ecma_262_says(pattern, matching, others):
    for schema, record in [
        ({"properties": {"a": {"pattern": pattern}}}, lambda text: {"a": text}),
        ({"propertyNames": {"pattern": pattern}}, lambda text: {text: 1}),
        ({"patternProperties": {pattern: {}}, "additionalProperties": False}, lambda text: {text: 1}),
    ]:
        assert schema_faults(schema) == []
        check = compile_schema(schema)
        assert [text for text in matching + others if not check(record(text))] == matching


def test_a_fault_quotes_the_pattern_as_it_was_written():
    check = compile_schema({"additionalProperties": {"pattern": EMAIL}})
    assert [(issue.path, issue.message) for issue in check({"a": "x", "b": 1, "c": ""})] == [
        ("/data/a", f'"x" does not match "{EMAIL}"'),
        ("/data/c", f'"" does not match "{EMAIL}"'),
    ]


def test_a_look_ahead_that_would_backtrack_refuses_a_long_text():
    [issue] = compile_schema({"pattern": r"^(?=(\w+ ?)+$)(?!(a*)*b)"})("a" * 1_000_000 + "!")
    assert "does not match" in issue.message


ATOMS = ["a", "b", ".", r"\.", r"\d", r"\W", "[ab]", "[^a]", "[)|]", r"\(", "]"]
REPEATS = ["", "", "", "*", "+", "?", "*?", "{2}", "{1,2}", "{0,}"]


def any_run(chance, depth=1):
    def atom():
        is_group = depth and chance.random() < 0.2
        return f"({any_run(chance, 0)}|{any_run(chance, 0)})" if is_group else chance.choice(ATOMS)

    atoms = (atom() + chance.choice(REPEATS) for _ in range(chance.randrange(3)))
    return "".join(atoms) + chance.choice(["", "", "$", "$", r"\b", "|a"])


def any_pattern(chance):
    aheads = (f"(?{chance.choice('=!')}{any_run(chance)})" for _ in range(chance.randint(1, 2)))
    return "^" + "".join(aheads) + any_run(chance)


def test_look_aheads_agree_with_an_independent_validator():
    chance, verdicts = random.Random(4), []
    for _ in range(300):
        schema = {"pattern": "|".join(any_pattern(chance) for _ in range(chance.randint(1, 2)))}
        check, oracle = compile_schema(schema), jsonschema.Draft202012Validator(schema)
        for text in ("".join(chance.choices("aab1.)]", k=chance.randrange(5))) for _ in range(30)):
            verdicts.append(oracle.is_valid(text))
            assert (not check(text)) == verdicts[-1], (schema, text)
    assert 0.2 < sum(verdicts) / len(verdicts) < 0.8
