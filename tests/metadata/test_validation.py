import jsonschema
import pytest

from memorix_data.errors import Code, MemorixError
from memorix_data.metadata.review import MOST_FINDINGS
from memorix_data.metadata.shapes import Pack
from memorix_data.metadata.validation import validate_pack
from tests.metadata.packs import analysis, cases, edited, skill
from tests.shared import spec_examples


def found(issues):
    return [[issue.path, issue.code] for issue in issues]


@cases("invalid-packs")
def test_each_rule_is_reported_at_its_place_and_alone(case):
    assert found(validate_pack(edited(case)).issues) == case["errors"]


@cases("accepted-packs")
def test_what_is_only_doubtful_is_accepted(case):
    validation = validate_pack(edited(case))
    assert (validation.issues, found(validation.warnings)) == ([], case["warnings"])


def test_the_worked_example_passes_with_warnings_for_what_it_leaves_out():
    validation = validate_pack(spec_examples()[0])
    assert validation.ok
    assert [warning.code for warning in validation.warnings] == ["META-REF-OBJECT", "META-REF-SOURCE"]


def test_faults_of_shape_and_of_meaning_are_reported_together():
    edit = {
        "/objectTypes/0/name": 7,
        "/objectTypes/0/contentTypes/1/leading": True,
        "/mappings/0/map/data": 1,
    }
    issues = validate_pack(edited({"set": edit})).issues
    assert {issue.code for issue in issues} == {"META-TYPE", "META-LEADING", "META-MAP-EXPR"}


def test_an_unknown_key_names_the_nearest_known_one():
    [warning] = validate_pack(edited({"set": {"/objectTypes/0/contentTypes/0/shema": {}}})).warnings
    assert "did you mean 'schema'" in warning.message


@pytest.mark.parametrize("value", [None, 1, "pack", [], {"agentId": "\ud83d"}, {"a\0": float("nan")}])
def test_what_is_no_pack_is_an_issue_and_not_an_exception(value):
    assert {issue.code for issue in validate_pack(value).issues} == {"META-TYPE"}


def test_size_and_nesting_are_limits():
    deep = []
    for _ in range(64):
        deep = [deep]
    for notes in ("x" * 4 * 1024 * 1024, deep):
        with pytest.raises(MemorixError) as refusal:
            validate_pack(edited({"set": {"/notes": notes}}))
        assert refusal.value.code is Code.LIMIT_EXCEEDED


def test_findings_and_routes_are_bounded():
    assert len(validate_pack(edited({"set": {"/views": [{}] * 2000}})).issues) == MOST_FINDINGS
    assert found(validate_pack(edited({"set": {"/views": [{}] * 60_000}})).issues) == [["", "META-LIMIT"]]
    wide = skill("wide", *(analysis(id=f"c{n}") for n in range(1001)))
    assert found(validate_pack(wide).issues) == [["/objectTypes", "META-LIMIT"]]


def test_another_pack_satisfies_references_but_an_earlier_revision_does_not():
    pack = edited({"remove": ["/sources"]})
    assert validate_pack(pack, [edited(agent="lander")]).warnings == []
    assert found(validate_pack(pack, [edited()]).warnings) == [["/mappings/0/sourceId", "META-REF-SOURCE"]]


def test_a_skill_may_map_onto_the_content_type_of_an_installed_lander():
    completion = {
        "id": "m",
        "purpose": "completion",
        "objectType": "books",
        "contentType": "snapshots",
        "map": {},
    }
    pack = skill("skill", analysis()) | {"mappings": [completion]}
    assert validate_pack(pack, [edited()]).ok
    assert found(validate_pack(pack).issues) == [["/mappings/0/contentType", "META-REF-CONTENT"]]


def test_a_descriptor_that_differs_on_another_packs_object_type_is_a_warning():
    pack = skill("films", {"id": "story", "profile": {"allowSnapshotBuckets": True}}, id="films")
    validation = validate_pack(pack, [edited()])
    [warning] = validation.warnings
    assert validation.ok
    assert warning.code == "META-CT-PROFILE"
    assert "'library'" in warning.message


def test_the_published_shape_describes_a_pack():
    validator = jsonschema.Draft202012Validator(Pack.model_json_schema())
    assert validator.is_valid(edited())
    assert not validator.is_valid(edited({"remove": ["/objectTypes/0/contentTypes/0/profile"]}))
