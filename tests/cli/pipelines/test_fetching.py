"""Providers that page in every way, and that fail in every way."""

import gzip
import json
import time

import pytest

from memorix_cli.pipelines import sessions
from tests.provider import Reply

IDS = list(range(1, 8))
SYNC = {"sync": {"maxDeletes": 100}}


def part(start, size=3):
    return [{"id": each} for each in IDS[start : start + size]]


def after(asked, name):
    start = asked.number(name)
    return part(start), start + 3 if start + 3 < len(IDS) else None


def by_header(asked):
    items, start = after(asked, "from")
    return Reply(items, headers={"link": f'</v1/things?from={start}>; rel="next"'} if start else {})


def by_link(asked, key="next", end=None):
    items, start = after(asked, "from")
    return {"errors": [], "results": items, key: f"?from={start}" if start else end}


def by_token(asked):
    items, start = after(asked, "pageToken")
    return {"things": items, "paging": {"nextPageToken": start and str(start)}}


def by_offset(asked):
    """It gives three at most, whatever is asked for."""
    return {"data": part(asked.number("offset")), "offset": asked.number("offset"), "total": len(IDS)}


def by_page(base, says_which=True):
    def answer(asked):
        page = asked.number("page", base)
        return {"data": part((page - base) * 3), "total_pages": 3} | ({"page": page} if says_which else {})

    return answer


PAGING = {
    "one page": (lambda _: part(0, 7), {"type": "single_page"}),
    "header": (by_header, {"type": "header_link"}),
    "link": (by_link, {"type": "json_link"}),
    "link that ends empty": (lambda asked: by_link(asked, end=""), {"type": "json_link"}),
    "odata": (
        lambda asked: by_link(asked, "@odata.nextLink"),
        {"type": "json_link", "nextUrlPath": r"@odata\.nextLink"},
    ),
    "cursor": (
        by_token,
        {"type": "cursor", "cursorPath": "paging.nextPageToken", "cursorParam": "pageToken"},
    ),
    "offset": (by_offset, {"type": "offset", "limit": 5}),
    "pages from 1": (by_page(1), {"type": "page_number", "totalPath": "total_pages"}),
    "pages from 0": (by_page(0), {"type": "page_number", "basePage": 0}),
    "unnumbered from 1": (by_page(1, says_which=False), {"type": "page_number"}),
    "unnumbered from 0": (by_page(0, says_which=False), {"type": "page_number", "basePage": 0}),
}


@pytest.mark.parametrize("name", PAGING)
def test_each_way_of_paging_gives_every_payload_once_whether_found_or_declared(feed, provider, name):
    provider.answer, declared = PAGING[name]
    assert feed.declare(**SYNC) == []
    feed.hold("gone")
    counts = feed.run()["steps"][0]["counts"]
    assert (counts["created"], counts["deleted"], counts.get("unchanged")) == (7, 1, None)
    assert feed.ids() == set(IDS)
    assert feed.declare(paginate=declared, **SYNC) == []
    counts = feed.run()["steps"][0]["counts"]
    assert (counts["unchanged"], counts.get("deleted")) == (7, None)


def test_429_is_retried_when_retry_after_says_and_5xx_too(feed, provider):
    times = []

    def answer(_):
        times.append(time.monotonic())
        if times[-1] < times[0] + 1:
            return Reply({}, 429, {"retry-after": 1})
        return Reply({}, 503) if len(times) == 2 else part(0)

    provider.answer = answer
    feed.declare()
    feed.run()
    assert (len(times), feed.ids()) == (3, {1, 2, 3})


def on_page_three(reply):
    return lambda asked: reply if asked.number("from") == 6 else by_link(asked)


BREAKS = {
    "429 for ever": (Reply({}, 429), "FETCH_FAILED", "answered 429, after 5 attempts"),
    "404": (Reply({"results": []}, 404), "FETCH_FAILED", "answered 404."),
    "html": (b"<html>Down for maintenance</html>", "BAD_JSON", "HTML"),
    "half of the json": (b'{"results": [{"id": 7}', "BAD_JSON", "Not JSON at line 1"),
    "cut": (Reply({"results": part(6)}, cut=True), "FETCH_FAILED", "connection was cut"),
    "loop": ({"results": [], "next": "?from=3"}, "PAGING_LOOP", "page 2 again"),
    "same payloads": ({"results": part(3), "next": "?from=9"}, "PAGING_LOOP", "page 2 again"),
    "redirect loop": (Reply({}, 302, {"location": "?from=6"}), "FETCH_FAILED", "redirects in a loop"),
    "no payloads": ({"message": "Quota used up"}, "SOURCE_INCOMPLETE", "no payloads at 'results'"),
    "null": ({"results": None}, "SOURCE_INCOMPLETE", "no payloads at 'results'"),
    "error": ({"results": [], "errors": [{"why": "slow"}]}, "SOURCE_INCOMPLETE", "page 3 has errors"),
    "short": ({"results": [], "total": 7}, "SOURCE_INCOMPLETE", "total: 7, but the fetch has 6"),
    "more": ({"results": [], "has_more": True}, "SOURCE_INCOMPLETE", "has_more"),
    "link of another type": ({"results": [], "next": {"page": 4}}, "FETCH_FAILED", "where the next page is"),
    "bad payload": ({"results": [{"name": "no id"}]}, "RECORDS_FAILED", "1 of its records failed"),
}


@pytest.mark.parametrize("name", BREAKS)
def test_a_fetch_that_breaks_off_sweeps_nothing_and_the_run_says_why(feed, provider, name):
    reply, code, words = BREAKS[name]
    provider.answer = on_page_three(reply)
    feed.declare(**SYNC)
    feed.hold(7)
    error = feed.failure()
    assert (error["code"], error["step"]) == (code, 0) and words in error["message"]
    assert "from=" not in json.dumps(error)
    assert feed.ids() == set(IDS)


def test_a_provider_that_is_down_fails_the_run(feed, provider):
    feed.declare(**SYNC)
    feed.hold(1)
    provider.shutdown()
    provider.server_close()
    error = feed.failure()
    assert (
        error["message"] == f"Step 1: Page 1 of {provider.url}/v1/things: The connection was refused or cut."
    )


@pytest.mark.parametrize(
    ("page", "words"),
    [({"error": "down"}, "no array"), ({"errors": [{"id": 1}]}, "no array"), ({"a": [], "b": []}, "a, b")],
)
def test_payloads_are_not_guessed_at(feed, provider, page, words):
    provider.answer = lambda _: page
    feed.declare(**SYNC)
    feed.hold(1)
    assert words in feed.failure()["message"]


def test_one_page_of_many_lands_if_it_is_asked_for_but_never_syncs(feed, provider):
    provider.answer = by_link
    feed.declare(paginate={"type": "single_page"})
    feed.hold(7)
    feed.run()
    feed.declare(paginate={"type": "single_page"}, **SYNC)
    assert feed.failure()["code"] == "SOURCE_INCOMPLETE"
    assert feed.ids() == {1, 2, 3, 7}


@pytest.mark.parametrize(
    ("reply", "paginate", "words"),
    [
        (Reply(part(0), headers={"X-Total-Count": 7}), None, "X-Total-Count: 7"),
        (Reply(part(0), headers={"X-WP-TotalPages": 3}), None, "X-WP-TotalPages: 3"),
        (Reply(part(0), headers={"link": '<?from=3>; rel="next"'}), {"type": "json_link"}, "Link header"),
        ({"data": part(0), "meta": {"total_pages": 3}}, {"type": "header_link"}, "meta.total_pages: 3"),
    ],
)
def test_nothing_is_swept_if_a_header_or_a_count_of_pages_tells_of_more(
    feed, provider, reply, paginate, words
):
    provider.answer = lambda _: reply
    feed.declare(paginate=paginate, **SYNC)
    feed.hold(7)
    error = feed.failure()
    assert error["code"] == "SOURCE_INCOMPLETE" and words in error["message"]


def test_headers_that_agree_with_the_fetch_let_it_sweep(feed, provider):
    headers = {"X-Total-Count": 7, "X-Total-Pages": 3, "link": '<?page=9>; rel="next"'}
    provider.answer = lambda asked: Reply(
        {"pages": 320, "chapters": part(3 * asked.number("page") - 3)}, headers=headers
    )
    feed.declare(paginate={"type": "page_number"}, **SYNC)
    feed.hold("gone")
    feed.run()
    assert feed.ids() == set(IDS)


def test_a_reply_is_weighed_once_it_is_decompressed(feed, provider, monkeypatch):
    def padded(size):
        return Reply(gzip.compress(b'[{"id": 1}]'.ljust(size)), headers={"content-encoding": "gzip"})

    monkeypatch.setattr(sessions, "PAGE_MIB", 1)
    feed.declare(**SYNC)
    provider.answer = lambda _: padded(2**20)
    feed.run()
    provider.answer = lambda _: padded(2**20 + 1)
    assert "more than 1 MiB" in feed.failure()["message"]
    assert (feed.ids(), len(provider.asked)) == ({1}, 2)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_text_and_numbers_arrive_as_they_were_sent_whatever_the_content_type(feed, provider, encoding):
    pages = {
        "": '{"data": [{"id": "Tromsø", "n": 0.12345678901234567890123}], "next_cursor": "å"}',
        "å": '{"data": [{"id": 9007199254740993}]}',
    }
    provider.answer = lambda asked: Reply(
        pages[asked.query.get("cursor", "")].encode(encoding), headers={"content-type": "text/plain"}
    )
    feed.declare(params={"all": True, "tag": ["a b", 2]})
    assert [each["code"] for each in feed.run()["steps"][0]["warnings"]] == ["NUMBER_ROUNDED"]
    assert feed.ids() == {"Tromsø", 9007199254740993}
    assert provider.asked[0].target == "/v1/things?all=true&tag=a+b&tag=2"
