"""A record's `data` as markdown."""

import json
import re
from functools import lru_cache

from memorix_data.format.values import Json, JsonObject

# Indentation is paid on every line, so deeper values go on one line and the output stays linear.
_DEEPEST_INDENT = "  " * 5
_SHORT = 64
_CUT_SHORT = "\n\n*(cut short)*"

# An underscore between letters or digits is never emphasis; the other characters can be markup anywhere.
_MARKS = "\\`*[]<>&~|"
_EMPHASIS = re.compile(r"_(?<![^\W_]_(?=[^\W_]))")
_CONTROL = re.compile(r"[\x00-\x1f]")
_MARKUP = re.compile(rf"[{re.escape(_MARKS)}\x00-\x1f_](?<![^\W_]_(?=[^\W_]))")
_UNMARKED = bytes(each for each in range(256) if not _MARKUP.match(chr(each)))
# What could open a heading, a list or a rule, where text starts a list item.
_BLOCK_START = re.compile(r"[0-9]{1,9}(?=[.)](?: |$))|(?=[#+=-])")


def render_markdown(data: JsonObject) -> str:
    """A nested list that shows every key and value as text under CommonMark. Never empty."""
    lines: list[str] = []
    _add_items(data, "", lines)
    return "\n".join(lines) or "*(empty)*"


def shortened(markdown: str, excess: int) -> str:
    """Rendered markdown without `excess` bytes or more: whole lines, then a note that some are missing."""
    text = markdown.encode()
    end = text.rfind(b"\n", 0, max(len(text) - excess - len(_CUT_SHORT), 0))
    return text[: max(end, 0)].decode() + _CUT_SHORT


def _add_items(container: JsonObject | list[Json], indent: str, lines: list[str]) -> None:
    is_object, label = isinstance(container, dict), ""
    for key, value in container.items() if isinstance(container, dict) else enumerate(container, start=1):
        if isinstance(key, str):
            label = _short_label(key) if len(key) <= _SHORT else _label(key)
        if isinstance(value, str):
            lines.append(f"{indent}- {label}{_text(value) if is_object else _leading_text(value)}")
        elif not isinstance(value, (dict, list)):
            lines.append(f"{indent}- {label}{'null' if value is None else str(value).lower()}")
        elif value and indent != _DEEPEST_INDENT:
            lines.append(f"{indent}- {label[:-1] or f'*{key}*'}")
            _add_items(value, indent + "  ", lines)
        else:
            lines.append(f"{indent}- {label}{_text(json.dumps(value, ensure_ascii=False))}")


def _label(key: str) -> str:
    return f"**{_text(key)}**: "


_short_label = lru_cache(maxsize=4096)(_label)  # a type's records share their keys


def _text(text: str) -> str:
    # In a long text, looking for the marks alone is five times quicker than the pattern.
    if (len(text) <= _SHORT or text.encode().translate(None, _UNMARKED)) and _MARKUP.search(text):
        # A pass for each mark: a call for each match would take seconds on megabytes of markup.
        for mark in _MARKS:
            if mark in text:
                text = text.replace(mark, "\\" + mark)
        text = _CONTROL.sub(" ", "\\_".join(_EMPHASIS.split(text)))
    return text.strip() or '""'


def _leading_text(text: str) -> str:
    escaped = _text(text)
    start = _BLOCK_START.match(escaped)
    return f"{start[0]}\\{escaped[start.end() :]}" if start else escaped
