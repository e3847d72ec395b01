import json
from decimal import Decimal

import httpx
import pytest

from memorix_cli.numbers import read_number
from memorix_cli.warnings import warn


def issue(path, message, code="ODD"):
    return {"path": path, "code": code, "message": message}


def test_warnings_that_are_alike_take_two_lines_and_others_are_each_told(capsys):
    alike = [issue(f"/payloads/{n}/id", f"'k{n}x' is there {n + 2} times") for n in range(10_000)]
    warn(
        [
            *alike,
            issue("/mappingId", "'a' has gone"),
            issue("/mappingId", "'b' has gone"),
            issue("", "no", "B"),
        ]
    )
    assert capsys.readouterr().err.splitlines() == [
        "Warning: /payloads/0/id: 'k0x' is there 2 times [ODD]",
        "  and 9,999 more like it, such as /payloads/9999/id: 'k9999x' is there 10001 times [ODD]",
        "Warning: /mappingId: 'a' has gone [ODD]",
        "Warning: /mappingId: 'b' has gone [ODD]",
        "Warning: no [B]",
    ]
    warn(issue(f"/{'k' * n}", "odd") for n in range(1000))
    assert len(capsys.readouterr().err.splitlines()) == 12


def test_warnings_that_replies_have_grouped_are_counted_in_full(capsys):
    warn([issue("/payloads/0", "odd (and 999 more)"), issue("/payloads/1000", "odd (and 1,000 more)")])
    assert "and 2,000 more like it" in capsys.readouterr().err


def test_a_landing_tells_the_warnings_of_each_reply_and_result_at_their_lines(offline, write, monkeypatch):
    ids = iter(range(1001))

    def answer(_, request):
        if request.method == "GET":
            return httpx.Response(403, json={"code": "FORBIDDEN", "message": "The key may only write."})
        payloads = json.loads(request.content).get("payloads", [])
        created = {"status": "created", "variant": "", "warnings": [issue("/a", "own")]}
        results = [created | {"recordId": str(next(ids))} for _ in payloads]
        warnings = [issue("/observedAt", "it is in 2052", "FUTURE")]
        warnings += [issue("/payloads/1/id", "twice")] if len(payloads) > 1 else []
        warnings += [] if payloads else [issue("/mappingId", "'old' has gone", "GONE")]
        counts = {"deleted": 0, "failed": 0}
        return httpx.Response(200, json={"results": results, "counts": counts, "warnings": warnings})

    monkeypatch.setattr(httpx.HTTPTransport, "handle_request", answer)
    done = offline("land", write("a.jsonl", "\n" + '{"id": 1}\n' * 1001), "-m", "m", "--sync", "--json")
    assert done.stderr.splitlines() == [
        "Warning: observedAt: it is in 2052 [FUTURE]",
        "Warning: line 3, id: twice [ODD]",
        "Warning: line 2, a: own [ODD]",
        "  and 1,000 more like it, such as line 1002, a: own [ODD]",
        "Warning: mappingId: 'old' has gone [GONE]",
    ]
    assert [each["count"] for each in json.loads(done.stdout)["warnings"]] == [1, 1, 1001, 1]


@pytest.mark.parametrize(
    "text", ["0.1", "19.990000000000000000", "0.10000000000000001", "0.30000000000000004", "1e22", "5e-324"]
)
def test_a_double_as_programs_print_it_is_not_rounded(text):
    assert type(read_number(text)) is float


@pytest.mark.parametrize("text", ["0.1234567890123456789012345", "9007199254740993.0", "1e-400"])
def test_digits_that_a_double_lacks_are_noticed(text):
    assert read_number(text) == Decimal(text)


def test_a_rounded_number_is_stored_with_a_warning_that_names_its_place(tickets, write):
    row = '{"id": "T1", "a": [0.5, 0.1234567890123456789012345]}'
    for name, text in {"a.json": f"[\n{row}]", "a.jsonl": f"\n{row}"}.items():
        told = tickets("land", write(name, text)).stderr
        assert "Warning: line 2, a.1: 0.1234567890123456789012345 is rounded to 0.12345678901234568;" in told
    assert tickets.json("get", "tickets", "desk/id/T1")["data"]["a"] == [0.5, 0.12345678901234568]
    assert "NUMBER_ROUNDED" in tickets("query", "tickets", "-w", "points=1.00000000000000000001").stderr
