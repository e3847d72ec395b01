import json
from pathlib import Path

import pytest

from memorix_cli.errors import CommandError
from memorix_cli.files import open_text
from memorix_cli.payloads import Payloads
from memorix_client import Client

PAGE = '{"items": [{"id": "T1"}]}'


def pages_of(name, items):
    with open_text(Path(name)) as text:
        source = Payloads(text, Path(name), items)
        list(source)
    return source.pages


def page(**beside):
    return json.dumps({"items": [{"id": "T1", "error": "its own", "next": "T2"}], **beside})


@pytest.mark.parametrize(
    "other",
    ['{"error": "rate limited"}', '{"items": null}', '{"items": "none"}', "{}", "[]", "null", '"busy"'],
)
def test_a_page_without_its_payloads_is_a_gap_wherever_it_stands(write, other):
    assert pages_of(write("a.json", f"{PAGE}\n{other}\n{PAGE}"), "items").gaps == [2]
    assert pages_of(write("a.json", f"{other}{PAGE}"), "items").gaps == [1]
    assert pages_of(write("a.json", f"[\n{PAGE},\n{other}]"), "item.items").gaps == [3]
    assert pages_of(write("a.json", f'{{"a": {PAGE}}}\n{{"a": {other}}}'), "a.items").gaps == [2]


@pytest.mark.parametrize("name", ["a.json", "a.jsonl"])
@pytest.mark.parametrize(
    ("pages", "doubt"),
    [
        ([page(errors=[{"message": "timeout"}]), PAGE], "line 1 has errors.item.message: 'timeout'"),
        ([PAGE, '{"items": [], "ok": false}'], "line 2 has ok: False"),
        ([PAGE, '{"items": {"id": "too_many_requests"}}'], "only some of its pages are arrays (see line 2)"),
        ([page(has_more=True), page(has_more=True)], "line 2 has has_more: True"),
        ([page(pageInfo={"hasNextPage": True})], "line 1 has pageInfo.hasNextPage: True"),
        ([page(**{"@odata.nextLink": "u"})], "line 1 has @odata.nextLink: 'u'"),
        ([page(paging={"next": {"after": "9"}})], "line 1 has paging.next.after: '9'"),
        ([page(total=3), page(total=3)], "line 2 has total: 3, but the file has 2"),
        ([page(has_more=False), page(has_more=True)], None),
        ([page(next="u"), page(next=None, total=2, errors=[], error=None, ok=True)], None),
        ([page(next="u"), '{"items": [], "next": "v"}'], None),
        ([page(next_cursor="c", has_more=False)], None),
        ([page(orders={"total": 9, "has_more": True})], None),
    ],
)
def test_pages_say_whether_their_source_has_more(write, name, pages, doubt):
    read = pages_of(write(name, "\n".join(pages)), "items")
    assert (read.doubt(), read.gaps) == (doubt, [])


def test_a_file_cut_anywhere_inside_a_page_is_refused(write):
    second = '{"items": [{"id": "T2", "n": [1.5, true]}], "s": "x"}'
    for length in range(1, len(second)):
        with pytest.raises(CommandError, match="not JSON"):
            pages_of(write("a.json", PAGE + second[:length]), "items")


def test_a_sync_deletes_nothing_from_a_file_that_is_not_the_whole_source(tickets, write):
    def sync(name, text, *options, status=1):
        return tickets("land", write(name, text), "--items", "items", "--sync", "-y", *options, status=status)

    for other in ('{"error": "rate limited"}', '{"items": null}'):
        assert "page at line 2" in sync("a.json", f"{PAGE}\n{other}", "--max-deletes", 9).stderr
        assert "some payloads failed" in sync("a.jsonl", f"{PAGE}\n{other}").stderr
    plain = tickets("land", "a.json", "--items", "items")
    assert "Warning: line 2: this page has no array or object at 'items'" in plain.stderr
    assert "has_more" in sync("a.json", page(has_more=True)).stderr
    assert len(tickets.json("query", "tickets")["records"]) == 3

    bounded = sync("a.json", page(has_more=True), "--max-deletes", 2, status=0)
    assert (bounded.stdout, bounded.stderr.count("SOURCE_INCOMPLETE")) == ("1 unchanged, 2 deleted\n", 1)


def test_a_sync_sweeps_as_of_its_landing_even_with_nothing_to_delete(tickets, write, monkeypatch):
    sweeps, sweep = [], Client.sweep

    def noted(client, *arguments, **options):
        sweeps.append((options["observed_at"], options.get("dry_run", False)))
        return sweep(client, *arguments, **options)

    monkeypatch.setattr(Client, "sweep", noted)
    march, february = "2025-03-01T00:00:00Z", "2025-02-01T00:00:00Z"
    rows = [{"id": f"T{n}"} for n in (1, 2, 3)]
    tickets("land", write("march.json", rows), "--sync", "--observed-at", march)
    assert sweeps == [(march, True), (march, False)]
    older = tickets(
        "land", write("feb.json", [{"id": "T1", "points": 7}]), "--sync", "--observed-at", february
    )
    assert "1 stale" in older.stdout
    assert len(tickets.json("query", "tickets")["records"]) == 3
