import json

from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from memorix_data.format.markdown import render_markdown

READER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
LIST_BLOCKS = {"bullet_list", "list_item", "paragraph", "inline"}
PIECES = [*"\\`*_[]()<>&~|#+-=!.: \t\n\ra1é", "<b>", "&amp;", "[a](b)", "1. ", "---", "```", "    ", "\xa0"]
texts = st.lists(st.sampled_from(PIECES), max_size=6).map("".join)


def test_data_reads_as_a_nested_list():
    data = {"first_name": "Ada", "n": 1.0, "ok": True, "no": None, "tags": ["a", {"b": 2}], "none": {}}
    assert render_markdown(data).splitlines() == [
        "- **first_name**: Ada",
        "- **n**: 1.0",
        "- **ok**: true",
        "- **no**: null",
        "- **tags**:",
        "  - a",
        "  - *2*",
        "    - **b**: 2",
        "- **none**: {}",
    ]


def test_empty_data_still_has_markdown():
    assert render_markdown({}) == "*(empty)*"


@settings(derandomize=True, max_examples=400, deadline=None)
@given(texts | texts.map(("long " * 20 + "{}").format))
@example("<script>alert(1)</script> ![x](y)\n# heading")
def test_a_markdown_reader_sees_keys_and_values_as_text(text):
    blocks = READER.parse(render_markdown({text: text, "list": [text]}))
    assert {block.type.removesuffix("_open").removesuffix("_close") for block in blocks} == LIST_BLOCKS
    pair, _, item = (
        "".join(piece.content if piece.type == "text" else f"<{piece.type}>" for piece in block.children)
        for block in blocks
        if block.type == "inline"
    )
    shown = text.translate(dict.fromkeys(range(32), " ")).strip() or '""'
    assert (pair, item) == (f"<strong_open>{shown}<strong_close>: {shown}", shown)


def test_depth_does_not_multiply_the_size():
    data = {"a": [0] * 5000}
    for _ in range(60):
        data = {"a": data}
    assert len(render_markdown(data)) < 2 * len(json.dumps(data))
