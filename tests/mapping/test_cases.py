import copy
import json
from pathlib import Path

import pytest

from memorix_data.errors import Code, MemorixError
from memorix_data.format.values import same
from memorix_data.mapping import compile_mapping, validate_mapping

HERE = Path(__file__).parent


def cases(pattern):
    loaded = [case for path in sorted(HERE.glob(pattern)) for case in json.loads(path.read_bytes())]
    return pytest.mark.parametrize("case", loaded, ids=[case["name"] for case in loaded])


@cases("cases/*.json")
def test_an_expression_yields_what_its_case_says(case):
    declaration = {"map": {"data.out": case["expr"]}}
    assert validate_mapping(declaration) == []
    mapping = compile_mapping(declaration)
    for run in case["runs"]:
        source = copy.deepcopy(run["input"])
        if "fails" in run:
            with pytest.raises(MemorixError) as raised:
                mapping.execute(source)
            assert (raised.value.code, raised.value.details) == (
                Code.MAPPING_FAILED,
                {"outputPath": "data.out"},
            )
            assert "data.out" in raised.value.message
            assert run["fails"] in raised.value.message
        else:
            assert same(mapping.execute(source), {} if "missing" in run else {"data.out": run["yields"]}), run
        assert same(source, run["input"])


@cases("invalid.json")
def test_each_fault_is_reported_at_its_node(case):
    issues = validate_mapping(case["declaration"], "/mappings/3")
    assert sorted(issue.path for issue in issues) == sorted("/mappings/3" + path for path in case["faults"])
    for issue in issues:
        assert issue.code == "META-MAP-EXPR"
        assert case["faults"][issue.path.removeprefix("/mappings/3")] in issue.message
