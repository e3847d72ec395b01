from urllib.parse import quote

import pytest

from memorix_data.errors import Code, MemorixError
from memorix_data.planning.cursors import Cursors

CURSORS = Cursors(b"one secret")
POSITION = ["é\0?", 2**63 - 1, 1.0, True, None]


def assert_refused(cursors, cursor, *bound_to):
    with pytest.raises(MemorixError, match=r"^/cursor") as refusal:
        cursors.open(cursor, *bound_to)
    assert refusal.value.code is Code.BAD_CURSOR


def test_a_cursor_opens_in_another_process_to_the_exact_position():
    cursor = CURSORS.seal(POSITION, "acme", {"a": 1, "b": 2})
    assert repr(Cursors(b"one secret").open(cursor, "acme", {"b": 2, "a": 1})) == repr(POSITION)
    assert quote(cursor) == cursor


def test_a_cursor_is_refused_with_another_secret_or_binding():
    cursor = CURSORS.seal(POSITION, "acme", 1)
    assert_refused(Cursors(b"another"), cursor, "acme", 1)
    assert_refused(CURSORS, cursor, "other", 1)
    assert_refused(CURSORS, cursor, "acme", True)


def test_a_change_to_any_character_is_refused():
    cursor = CURSORS.seal(POSITION)
    for at, character in enumerate(cursor):
        assert_refused(CURSORS, cursor[:at] + chr(ord(character) ^ 1) + cursor[at + 1 :])


@pytest.mark.parametrize("cursor", ["", "opaque", "é" * 40, "\ud800" * 40])
def test_text_that_is_no_cursor_is_refused(cursor):
    assert_refused(CURSORS, cursor)
