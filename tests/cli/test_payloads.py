import json
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from memorix_cli.errors import CommandError
from memorix_cli.files import open_text
from memorix_cli.payloads import Payloads
from memorix_data.format.values import same

pytestmark = pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
ROWS = [{"id": "é😀\u2028", "n": [1.0, 2**70, -0.0, 1e-7]}, {"id": "b", "n": None}]


def read(name, items=None, lines=False):
    with open_text(Path(name)) as text:
        return list(Payloads(text, Path(name), items, lines=lines))


def values(*arguments, **options):
    return [payload.value for payload in read(*arguments, **options)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_files_as_windows_saves_them_read_like_clean_ones(write, encoding, newline):
    document = json.dumps({"a": {"rows": ROWS}}, indent=2, ensure_ascii=False)
    lines = "\n" + "\n \n".join(json.dumps(row, ensure_ascii=False) for row in ROWS) + "\n\n"
    assert same(values(write("a.json", document.replace("\n", newline), encoding), "a.rows"), ROWS)
    assert same(values(write("a.JSONL", lines.replace("\n", newline), encoding)), ROWS)


any_json = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.sampled_from(["item", "", "\ud83d x", '"\\', "é\n"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["item", "a.b", ""]), inner),
    max_leaves=8,
)


@settings(derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(any_json, max_size=3))
def test_streaming_reads_what_json_loads_would(write, rows):
    assert same(values(write("any.json", rows)), rows)


def test_one_object_is_one_payload_unless_it_holds_a_list_of_objects(write):
    assert values(write("one.json", {"id": 1, "tags": ["a"], "none": []})) == [
        {"id": 1, "tags": ["a"], "none": []}
    ]
    with pytest.raises(CommandError) as raised:
        read(write("many.json", {"page": {"rows": ROWS}}))
    assert "--items page.rows" in raised.value.body["next"]
    assert values("many.json", "$") == [{"page": {"rows": ROWS}}]


def test_a_wrong_items_path_lists_the_arrays(write):
    with pytest.raises(CommandError, match="no array or object at 'row'") as raised:
        read(write("a.json", {"rows": ROWS}), "row")
    assert raised.value.body["next"] == "It has arrays at: rows."


@pytest.mark.parametrize(
    ("text", "line"),
    [('[\n{"a": 1},\n{"a": }\n]', 3), ('[\n{"a": 1},\n', 2), ('[\n"a\tb"]', 2), ("id,name\n", 1)],
)
def test_broken_json_is_refused_at_its_line(write, text, line):
    with pytest.raises(CommandError, match=f"a.json is not JSON at line {line}: "):
        read(write("a.json", text))


def test_a_broken_line_fails_alone(write):
    first, broken, last = read(write("a.txt", '{"a": 1}\n\n{"a": \n{"a": 3}'), lines=True)
    assert (first.value, last.value, last.line) == ({"a": 1}, {"a": 3}, 4)
    assert "line 3, column 7" in str(broken.fault)


def test_a_legacy_encoding_is_refused_rather_than_guessed(write):
    with pytest.raises(CommandError, match="is not utf-8 text"):
        read(write("a.json", '[{"a": "café"}]', "cp1252"))
