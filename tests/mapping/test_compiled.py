import pytest

from memorix_data.errors import Code, MemorixError
from memorix_data.format.values import MISSING
from memorix_data.mapping import compile_mapping, validate_mapping
from tests.shared import spec_examples

WHOLE = {"op": "path", "path": "$"}
MEGABYTE = "x" * 2**20


def path(text):
    return {"op": "path", "path": text}


def constant(value):
    return {"op": "constant", "value": value}


def each(items, item):
    return {"op": "array.map", "expr": items, "item": item}


def transform(name, *args):
    return {"op": "transform", "name": name, "version": 1, "args": list(args)}


def nested(depth, wrap):
    expr = WHOLE
    for _ in range(depth):
        expr = wrap(expr)
    return expr


TICKET = {
    "map": {
        "id": {"expr": path("id"), "required": True},
        "size": {"op": "cast", "to": "number", "expr": path("size")},
    },
    "reverse": {
        "size": {"expr": {"op": "cast", "to": "string", "expr": path("size")}, "targetPath": "data.s"}
    },
}


def test_a_missing_output_is_left_out_unless_it_is_required():
    mapping = compile_mapping(TICKET)
    assert mapping.outputs == ("id", "size")
    assert mapping.execute({"id": None}) == {"id": None}
    with pytest.raises(MemorixError, match="Output 'id': it is required"):
        mapping.execute({"size": "3"})


def test_one_output_runs_without_the_others():
    mapping = compile_mapping(TICKET)
    assert mapping.output("size", {"size": "3"}) == 3
    assert mapping.output("size", {}) is MISSING


def test_a_simulation_counts_every_output_past_a_failure():
    simulation = compile_mapping(TICKET).simulate(iter([{"id": 1}, {"size": "2"}, {"id": 3, "size": "big"}]))
    first, second, third = simulation.results
    assert first == {"id": 1}
    assert [second.details["outputPath"], third.details["outputPath"]] == ["id", "size"]
    assert simulation.coverage == {
        "id": {"present": 2, "missing": 0, "failed": 1},
        "size": {"present": 1, "missing": 1, "failed": 1},
    }


def test_reverse_plans_only_declared_properties():
    mapping = compile_mapping(TICKET)
    assert mapping.reversible == {"size"}
    assert mapping.reverse({"size": 4}) == {"data.s": "4"}
    with pytest.raises(MemorixError) as raised:
        mapping.reverse({"size": 4, "id": 1})
    assert raised.value.code is Code.PROPERTY_READ_ONLY


def test_an_unknown_key_is_a_warning_that_names_the_nearest():
    warnings = []
    declaration = {"map": {"o": {"op": "enum", "expr": WHOLE, "map": {}, "defualt": 1}}}
    assert validate_mapping(declaration, warnings=warnings) == []
    assert [(each.path, each.message) for each in warnings] == [
        ("/map/o/defualt", "unknown key; did you mean 'default'?")
    ]


def test_the_worked_example_maps_its_record():
    pack, record = spec_examples()
    assert [validate_mapping(declaration) for declaration in pack["mappings"]] == [[], []]
    mapped = compile_mapping(pack["mappings"][1]).execute(record | {"data": {"state": "closed"}})
    assert mapped == {"title": record["concept"]["title"], "status": "done"}


def test_depth_32_is_the_limit():
    def wrap(expr):
        return {"op": "cast", "to": "string", "expr": expr}

    assert validate_mapping({"map": {"o": nested(31, wrap)}}) == []
    assert [issue.path for issue in validate_mapping({"map": {"o": nested(5000, wrap)}})] == [
        "/map/o" + "/expr" * 32
    ]


def test_512_nodes_are_the_limit_of_a_whole_mapping():
    assert validate_mapping({"map": {f"o{n}": WHOLE for n in range(512)}}) == []
    assert [issue.path for issue in validate_mapping({"map": {f"o{n}": WHOLE for n in range(600)}})] == [
        "/map/o512"
    ]


def test_10000_items_are_the_limit_of_an_array():
    mapping = compile_mapping({"map": {"o": each(WHOLE, WHOLE)}})
    assert len(mapping.output("o", [0] * 10_000)) == 10_000
    with pytest.raises(MemorixError, match="10,001 items"):
        mapping.output("o", [0] * 10_001)


@pytest.mark.parametrize(
    ("outputs", "limit"),
    [
        ([nested(4, lambda item: each(constant([0] * 1000), item))], "steps"),
        ([each(constant([0] * 10_000), constant(MEGABYTE))], "characters"),
        (
            [each(constant([0] * 10_000), {"op": "enum", "expr": WHOLE, "map": {"0": [MEGABYTE]}})],
            "characters",
        ),
        (
            [nested(30, lambda inner: {"op": "template", "template": "{a}" * 9, "vars": {"a": inner}})],
            "characters",
        ),
        ([transform("join", constant([0] * 10_000), WHOLE)], "characters"),
        ([transform("split", WHOLE, constant(""))], "items"),
        ([transform("equals", WHOLE, WHOLE)] * 100, "characters"),
        ([WHOLE] * 100, "characters"),
    ],
    ids=["nested maps", "constants", "enum targets", "templates", "join", "split", "equals", "references"],
)
def test_a_small_mapping_cannot_do_unbounded_work(outputs, limit):
    declaration = {"map": {f"o{n}": expr for n, expr in enumerate(outputs)}}
    assert validate_mapping(declaration) == []
    with pytest.raises(MemorixError, match=limit):
        compile_mapping(declaration).execute(MEGABYTE)


def test_an_input_too_deep_to_measure_fails_as_a_mapping():
    with pytest.raises(MemorixError, match="nested too deeply"):
        compile_mapping({"map": {"o": WHOLE}}).execute(nested(20_000, lambda inner: [inner]))
