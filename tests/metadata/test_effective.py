from memorix_data.metadata.effective import effective_metadata
from memorix_data.metadata.merge import build_catalog
from memorix_data.metadata.visible import Visible
from tests.metadata.packs import analysis, edited, skill

INTERFACES = ["Entity", "Event", "Knowledge"]


def ids(declarations):
    return [each["id"] for each in declarations]


def test_an_empty_org_has_only_the_platform_interfaces():
    effective = effective_metadata(Visible(build_catalog([])))
    assert (effective["agentIds"], effective["objectTypes"], effective["views"]) == ([], [], [])
    assert ids(effective["abstractTypes"]) == INTERFACES


def test_defaults_are_filled_in_and_unknown_keys_kept():
    kept = {
        "/objectTypes/1/colour": "red",
        "/services": [{"id": "s", "url": None}],
        "/extensions": {"k": [{"id": "a"}]},
    }
    effective = effective_metadata(Visible(build_catalog([edited({"set": kept})])))
    loans = effective["objectTypes"][1]
    assert (loans["implements"], loans["colour"], loans["fields"][0]["path"]) == (
        ["Event"],
        "red",
        "data.bookId",
    )
    assert loans["contentTypes"][0]["profile"]["deletion"] == {"mode": "tracked", "keepBody": False}
    assert (effective["services"], effective["extensions"]) == (kept["/services"], kept["/extensions"])


def test_members_show_every_binding_that_applies():
    item = effective_metadata(Visible(build_catalog([edited()])))["abstractTypes"][-1]
    assert item["members"][0]["properties"] == [
        {"abstractProperty": "state", "contentType": "snapshots", "propertyPath": "data.state"},
        {"abstractProperty": "size", "contentType": "snapshots", "mappingId": "project"},
    ]


def test_a_caller_sees_its_own_types_under_the_whole_orgs_rules():
    packs = [edited(), skill("one", analysis(writer={"a": "x"})), skill("two", analysis(writer={"b": "y"}))]
    effective = effective_metadata(Visible(build_catalog(packs), ("two",)))
    [books] = effective["objectTypes"]
    [seen] = books["contentTypes"]
    assert (seen["id"], seen["writer"], seen["leading"]) == ("analysis", {"a": "x", "b": "y"}, True)
    assert [field["path"] for field in books["fields"]] == ["data.state"]
    assert (effective["agentIds"], effective["mappings"], effective["sources"]) == (["two"], [], [])
    assert ids(effective["abstractTypes"]) == INTERFACES
