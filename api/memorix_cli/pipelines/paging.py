"""Where a reply has its payloads, and which of dlt's paginators leads to the next."""

import re
from collections.abc import Iterator
from typing import Any, assert_never

from dlt.sources.helpers.rest_client import paginators
from dlt.sources.helpers.rest_client.detector import RECORD_KEY_PATTERNS
from requests import Response

from memorix_data.format.paths import Path, parse_path, path_text
from memorix_data.format.values import Json
from memorix_data.metadata.pipelines import shapes

_NOT_PAYLOADS = re.compile(r"(?i)errors?|warnings|messages|links|meta(data)?|paging|pagination")
# These are matched in lower case, and with letters only.
_NEXT = re.compile(r"(odata)?next(page)?(token|cursor|link|url|uri|href|offset|after)?$")
_PAGES = re.compile(r"(total|num)?pages|pagecount|lastpage")
_PAGE = re.compile(r"(current)?page(number)?|number")
_TOTAL = re.compile(r"total(count|results|items)?")
_OFFSETS = ("offset", "skip", "startAt")
_LIMITS = ("limit", "maxResults")


def path_in(text: str) -> Path:
    return () if text == "$" else parse_path(text.removeprefix("$."))


def lists_in(page: Json) -> list[Path]:
    """The arrays that could hold the payloads. Those with a usual name for that put the others out."""
    found = [
        path
        for path, value in _leaves(page)
        if isinstance(value, list) and not any(map(_NOT_PAYLOADS.fullmatch, path))
    ]
    return [path for path in found if path and path[-1] in RECORD_KEY_PATTERNS] or found


def detected(response: Response, page: Json, payloads: int) -> tuple[paginators.BasePaginator, bool]:
    """The paginator that goes on from this first reply, and whether it may fetch that page again.

    dlt's own detection counts pages from 0, and so loses the last of a provider that counts from 1.
    """
    leaves = {path: value for path, value in _leaves(page) if path}
    numbers = {path: value for path, value in leaves.items() if type(value) is int}
    if "next" in response.links:
        return paginator(shapes.HeaderLink(type="header_link")), False
    for path, value in leaves.items():
        if value and type(value) in (str, int) and (found := _NEXT.search(_letters("".join(path[-2:])))):
            if str(value).startswith(("http://", "https://", "/", "?")):
                return paginators.JSONLinkPaginator(_json_path(path_text(path))), False
            # `nextPageToken` goes back as `pageToken`.
            name = re.sub(r"(?i)^next[_-]?", "", path[-1]) if found[0] != "next" else "cursor"
            name = name[:1].lower() + name[1:]
            return paginators.JSONResponseCursorPaginator(_json_path(path_text(path)), name), False
    if (pages := _named(numbers, _PAGES)) and numbers[pages] > 1:
        first = numbers.get(_named(numbers, _PAGE))
        # Unless the reply says which page it is, page 1 may be this one or the next.
        return paginators.PageNumberPaginator(
            base_page=0 if first == 0 else 1,
            page=first or 0,
            total_path=_json_path(path_text(pages)),
            stop_after_empty_page=first is None,
        ), first is None
    offset, limit = (
        next((path for path in numbers if path[-1] in names), ()) for names in (_OFFSETS, _LIMITS)
    )
    if offset and payloads:
        total = _named(numbers, _TOTAL)
        keys = {"limit": max(numbers.get(limit, 0), payloads), "offsetParam": offset[-1]}
        keys |= {"limitParam": limit[-1] if limit else None, "totalPath": path_text(total) or None}
        return paginator(shapes.Offset.model_validate({"type": "offset", **keys})), False
    return paginators.SinglePagePaginator(), False


def more_than(response: Response, page: Json, pages: int, payloads: int, *, empty: bool) -> str | None:
    """What the last reply's headers, or its count of pages, say of more than was fetched."""
    if response.links.get("next", {}).get("url") and not empty:  # some give every page a next one
        return "the last reply's Link header has a next page"
    for name, value in response.headers.items():
        counted = _letters(name).removeprefix("x").removeprefix("wp").removeprefix("pagination")
        if re.fullmatch("[0-9]{1,18}", value) and (
            (_TOTAL.fullmatch(counted) and int(value) > payloads)
            or (_PAGES.fullmatch(counted) and int(value) > pages)
        ):
            return f"the last reply has {name}: {value}"
    numbers = {path: value for path, value in _leaves(page) if path and type(value) is int}
    path = _named(numbers, _PAGES)
    # On its own, `pages` may as well be the length of a book.
    if path and numbers[path] > pages and (_letters(path[-1]) != "pages" or _named(numbers, _PAGE)):
        return f"the last reply has {path_text(path)[:100]}: {numbers[path]}"
    return None


def paginator(declared: shapes.Paginate) -> paginators.BasePaginator:
    match declared:
        case shapes.SinglePage():
            return paginators.SinglePagePaginator()
        case shapes.HeaderLink():
            return paginators.HeaderLinkPaginator()
        case shapes.JsonLink():
            return paginators.JSONLinkPaginator(_json_path(declared.next_url_path))
        case shapes.Cursor():
            return paginators.JSONResponseCursorPaginator(
                _json_path(declared.cursor_path),
                declared.cursor_param,
                stop_after_empty_page=declared.stop_after_empty_page,
                has_more_path=_json_path(declared.has_more_path),
            )
        case shapes.Offset():
            return _Offsets(
                declared.limit,
                offset_param=declared.offset_param,
                limit_param=declared.limit_param,
                **_ending(declared),
            )
        case shapes.PageNumber():
            return paginators.PageNumberPaginator(
                declared.base_page, page_param=declared.page_param, **_ending(declared)
            )
    assert_never(declared)


class _Offsets(paginators.OffsetPaginator):
    """Moves on by what came, since a provider may give fewer than were asked for."""

    def update_state(self, response: Response, data: list[Any] | None = None) -> None:
        self.value_step = len(data or ())
        super().update_state(response, data)


def _ending(declared: shapes.Offset | shapes.PageNumber) -> dict[str, Any]:
    """An empty page is the end only where the provider has no way of saying so."""
    return {
        "total_path": _json_path(declared.total_path),
        "has_more_path": _json_path(declared.has_more_path),
        "stop_after_empty_page": not (declared.total_path or declared.has_more_path),
    }


def _json_path(text: str | None) -> Any:
    """A dotted path as dlt reads it."""
    if text is None:
        return None
    escaped = (re.sub(r"(['\\])", r"\\\1", each) for each in path_in(text))
    return "$" + "".join(f"[{each}]" if re.fullmatch("[0-9]+", each) else f".'{each}'" for each in escaped)


def _leaves(value: Json, path: Path = ()) -> Iterator[tuple[Path, Json]]:
    """What is reached through objects alone."""
    if isinstance(value, dict):
        for key, child in value.items():
            yield from _leaves(child, (*path, key))
    else:
        yield path, value


def _named(numbers: dict[Path, int], name: re.Pattern[str]) -> Path:
    return next((path for path in numbers if name.fullmatch(_letters(path[-1]))), ())


def _letters(key: str) -> str:
    return re.sub("[^a-z]", "", key.lower())
