"""`memorix search`, and through it the client's `search`."""


def test_search_shows_the_best_records_with_what_matched(tickets):
    first, *others = tickets("search", "T2").stdout.splitlines()
    assert first.startswith("3.00  tickets/") and first.endswith("Ticket 2") and "T2" in others[0]
    reply = tickets.json("search", "any", "tickets", "--in", "tickets", "-w", "id>T1", "-w", "id<T3")
    assert [each["data"]["id"] for each in reply["records"]] == ["T2"]
    assert len(tickets.json("search", "ticket", "--limit", 2, "--mode", "keyword")["records"]) == 2
    assert tickets("search", "ticket", "--at", "2001-01-01T00:00:00Z").stdout == "No records match.\n"
