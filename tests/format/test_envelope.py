import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memorix_data.format.envelope import ROOTS, validate_record, validate_storable_record
from memorix_data.format.paths import parse_path, with_value, without_values
from memorix_data.format.profiles import Discriminator, Profile
from tests.shared import spec_examples

CASES = json.loads((Path(__file__).parent / "cases" / "envelopes.json").read_bytes())
RECORD = {
    "format": "memorix-record/2",
    "recordId": "desk/note/1",
    "revision": 1,
    "objectType": "notes",
    "contentType": "snapshots",
    "dataCategory": "knowledge",
    "concept": {"title": "A note", "identifiers": {"primary": {"kind": "note", "value": "1"}}},
    "data": {"text": "hello"},
    "_system": {"state": "active", "createdAt": "2025-01-01T00:00:00Z", "modifiedAt": "2025-01-01T00:00:00Z"},
}


def changed(values, removed=()):
    record = RECORD
    for path, value in values.items():
        record = with_value(record, parse_path(path), value)
    for path in removed:
        record = without_values(record, [parse_path(path)])
    return record


def places(issues):
    return sorted((issue.path, issue.code) for issue in issues)


@pytest.mark.parametrize("case", CASES, ids=[case["name"] for case in CASES])
def test_an_envelope_has_the_faults_that_its_case_lists(case):
    validation = validate_record(changed(case.get("set", {}), case.get("remove", ())))
    assert places(validation.issues) == sorted(case["issues"].items())
    assert places(validation.warnings) == sorted(case.get("warnings", {}).items())
    assert validation.ok == (not case["issues"])


def test_the_worked_record_is_valid_as_a_snapshot_only():
    _, record = spec_examples()
    assert validate_storable_record(record).ok
    assert places(validate_record(record | {"contentType": "analysis"}).issues) == [
        ("/insights", "V2-BUCKET")
    ]


def test_a_given_profile_replaces_the_built_in_one():
    record = changed({"contentType": "analysis", "insights": {"a": 1}, "legacy": 1})
    validation = validate_record(record, Profile("analysis", True, extra_roots=frozenset({"legacy"})))
    assert (validation.issues, validation.warnings) == ([], [])


@pytest.mark.parametrize(
    ("rule", "data", "valid"),
    [
        ({"required": True}, {}, False),
        ({"required": True, "default": "risk"}, {}, True),
        ({}, {}, True),
        ({}, {"kind": 1}, False),
        ({"allowed": ("risk",)}, {"kind": "risk"}, True),
        ({"allowed": ("risk",)}, {"kind": "cost"}, False),
    ],
)
def test_a_discriminator_follows_its_rule(rule, data, valid):
    profile = Profile("snapshots", discriminator=Discriminator(("data", "kind"), **rule))
    issues = validate_record(changed({"data": data}), profile).issues
    assert places(issues) == ([] if valid else [("/data/kind", "V2-DISCRIMINATOR")])


def test_only_the_storable_check_looks_inside_data():
    record = changed(
        {"contentType": "analysis", "recordId": "a\0b", "data": {"n": 2**63, "analysisType": "é" * 129}}
    )
    assert validate_record(record).ok
    assert places(validate_storable_record(record).issues) == [
        (path, "V2-STORABLE") for path in ("/data/analysisType", "/data/n", "/recordId")
    ]


def test_a_title_cut_inside_a_character_is_reported_once():
    issues = validate_storable_record(changed({"concept.title": "cut \ud83d"})).issues
    assert [issue.path for issue in issues] == ["/concept/title"]
    assert "surrogate" in issues[0].message


names = st.sampled_from([*sorted(ROOTS), "associatedX", "private", "state", "identifiers", "\ud83d"])
values = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | names,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(names, inner, max_size=2),
    max_leaves=5,
)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(values | st.dictionaries(names, values, max_size=3).map(lambda roots: RECORD | roots))
def test_any_json_gets_a_verdict_that_can_be_sent(record):
    issues = validate_storable_record(record).issues
    assert all(issue.code.startswith("V2-") for issue in issues)
    json.dumps([issue.to_json() for issue in issues], ensure_ascii=False).encode()
