from memorix_data.metadata.diff import changes
from tests.metadata.packs import cases, edited


@cases("changes")
def test_each_change_is_named_by_id_and_judged(case):
    assert changes(edited(case.get("before")), edited(case["after"])) == case["changes"]


def test_a_first_install_adds_each_declaration_and_breaks_nothing():
    found = changes(None, edited())
    assert {(change["kind"], change["breaking"]) for change in found} == {("added", False)}
    assert {"/objectTypes/books", "/mappings/land"} < {change["path"] for change in found}


def test_reordering_is_no_change():
    pack = edited()
    for entries in (pack["objectTypes"][0]["contentTypes"], pack["objectTypes"], pack["mappings"]):
        entries.reverse()
    assert changes(edited(), pack) == []


def test_reordering_that_moves_the_leading_content_type_is_breaking():
    old, new = (edited({"remove": ["/objectTypes/0/contentTypes/0/leading"]}) for _ in range(2))
    new["objectTypes"][0]["contentTypes"].reverse()
    lost = {"kind": "removed", "path": "/objectTypes/books/contentTypes/snapshots/leading", "breaking": True}
    assert lost in changes(old, new)
