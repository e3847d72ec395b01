import json

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from memorix_data.errors import Code, MemorixError
from memorix_data.mapping import compile_mapping, validate_mapping
from memorix_data.mapping.transforms import TRANSFORMS

AWKWARD = [
    "",
    "a",
    "1",
    "1e999",
    "true",
    "2025-01-27",
    "9999-12-31T23:59:59-12:00",
    "\ud83d",
    "\0",
    "{a}",
    2**70,
]
scalars = (
    st.sampled_from(AWKWARD) | st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4)
)
keys = st.sampled_from(["a", "b", "0", "op"])
values = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3),
    max_leaves=6,
)


def node(op, optional=None, **required):
    return st.fixed_dictionaries({"op": st.just(op), **required}, optional=optional)


def around(expr):
    formats = st.sampled_from(["iso", "epoch-seconds", "epoch-millis", "%Y", "%Y-%m-%d%z"])
    return st.one_of(
        node("cast", expr=expr, to=st.sampled_from(["string", "number", "boolean"])),
        node("date", expr=expr, acceptedFormats=st.lists(formats, min_size=1, max_size=3)),
        node("enum", {"default": values}, expr=expr, map=st.dictionaries(keys, values, max_size=2)),
        node("coalesce", exprs=st.lists(expr, min_size=1, max_size=2)),
        node("conditional", {"else": expr}, when=expr, then=expr),
        node("template", template=st.just("{a}-${a}"), vars=st.fixed_dictionaries({"a": expr})),
        node("array.map", expr=expr, item=expr),
        node("array.filter", expr=expr, predicate=expr),
        *(
            node(
                "transform",
                name=st.just(name),
                version=st.just(1),
                args=st.lists(expr, min_size=versions[1].least_args, max_size=versions[1].most_args),
            )
            for name, versions in TRANSFORMS.items()
        ),
    )


leaves = node("path", path=st.sampled_from(["$", "$", "a", "0", "a.0", "$."])) | node(
    "constant", value=values
)
expressions = st.recursive(leaves, around, max_leaves=4)
thorough = settings(
    derandomize=True, max_examples=300, deadline=None, suppress_health_check=list(HealthCheck)
)


def run_on(declaration, sources):
    before = json.dumps([declaration, sources])
    for result in compile_mapping(declaration).simulate(sources).results:
        if isinstance(result, MemorixError):
            assert result.code is Code.MAPPING_FAILED
        else:
            json.dumps(result)  # raises if the marker for absence leaked into a value
    assert json.dumps([declaration, sources]) == before


@thorough
@given(expressions, values)
def test_a_well_formed_expression_validates_and_runs_on_any_input(expr, source):
    declaration = {"map": {"out": expr}}
    assert validate_mapping(declaration) == []
    run_on(declaration, [source, AWKWARD, *AWKWARD])


def containers(value):
    if isinstance(value, dict | list) and value:
        yield value
        for child in value.values() if isinstance(value, dict) else value:
            yield from containers(child)


@thorough
@given(expressions, values, st.data())
def test_a_damaged_expression_fails_validation_or_runs(expr, damage, data):
    declaration = json.loads(json.dumps({"map": {"out": {"expr": expr, "required": True}}}))
    holder = data.draw(st.sampled_from(list(containers(declaration))[::-1]))
    key = data.draw(st.sampled_from(list(holder) if isinstance(holder, dict) else range(len(holder))))
    if data.draw(st.booleans()):
        holder[key] = damage
    else:
        del holder[key]
    issues = validate_mapping(declaration)
    assert all(issue.path.startswith("/map") for issue in issues)
    if not issues:
        run_on(declaration, [damage, *AWKWARD])
