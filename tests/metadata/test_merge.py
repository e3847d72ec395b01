import pytest

from memorix_data.errors import Code, MemorixError
from memorix_data.format.profiles import DeletionPolicy
from memorix_data.metadata.catalog import DiscoveryRule
from memorix_data.metadata.merge import build_catalog
from tests.metadata.packs import analysis, cases, edited, skill
from tests.shared import spec_examples


@cases("conflicts")
def test_packs_that_disagree_on_a_rule_conflict_in_either_order(case):
    packs = [edited(case["first"], "one"), edited(case["second"], "two")]
    for order in (packs, packs[::-1]):
        with pytest.raises(MemorixError) as refusal:
            build_catalog(order)
        assert refusal.value.code is Code.CATALOG_CONFLICT
        assert all(word in refusal.value.message for word in ("'one'", "'two'", case["names"]))


def test_other_spellings_of_the_same_rules_do_not_conflict():
    respelled = {
        "/objectTypes/0/name": "Volume",
        "/objectTypes/0/contentTypes/0/profile/deletion": {"mode": "tracked"},
        "/objectTypes/0/contentTypes/1/discriminator": {"path": "template", "required": False},
        "/objectTypes/0/fields/0": {"path": "state", "valueType": "string", "enum": ["out", "in"]},
        "/relationshipDefinitions/0/discoveryRules/0/sourceEndpoint": "from",
        "/mappings/0/notes": "Mine.",
    }
    books = build_catalog([edited(), edited({"set": respelled}, "copy")]).object_types["books"]
    assert (books.name, books.agents) == ("Book", {"library", "copy"})


def test_skills_add_content_types_variants_and_fields():
    one = skill("one", analysis(schema={"a": False}, writer={"a": "x"}, leading=True))
    two = skill(
        "two", analysis(schema={"b": True}, writer={"b": "y"}), fields=[{"path": "n", "valueType": "number"}]
    )
    books = build_catalog([edited(), one, two]).object_types["books"]
    merged = books.content_types["analysis"]
    assert (books.leading, list(books.content_types)) == ("snapshots", ["snapshots", "story", "analysis"])
    assert (merged.writer, merged.agents) == ({"a": "x", "b": "y"}, {"one", "two"})
    assert [bool(check({})) for check in merged.schemas.values()] == [True, False]
    assert [field.path for field in merged.fields] == [("data", "state"), ("data", "n")]


def test_a_rule_that_one_pack_gives_binds_a_pack_that_is_silent():
    guarded = skill("two", analysis(writer="x", owner="step", privateMetadata=["k"]))
    merged = (
        build_catalog([skill("one", analysis()), guarded]).object_types["books"].content_types["analysis"]
    )
    assert (merged.writer, merged.owned, merged.private_keys) == ("x", True, {"k"})


def test_a_collection_name_may_repeat_in_another_database():
    one, two = (
        skill("one", analysis(id="a-b")),
        skill("two", analysis(id="b"), id="books-a", dataCategory="event"),
    )
    assert list(build_catalog([one, two]).object_types) == ["books", "books-a"]


def test_the_sole_variant_has_one_spelling():
    at = "/objectTypes/0/contentTypes/0"
    pack = edited({"set": {f"{at}/schema": {"default": True}, f"{at}/writer": {"": "x"}}})
    snapshots = build_catalog([pack]).content_types()[0]
    assert (list(snapshots.schemas), snapshots.writer) == ([""], "x")
    assert snapshots.profile.deletion == DeletionPolicy("tracked", keep_body=False)


def test_a_stored_pack_without_a_descriptor_still_builds():
    catalog = build_catalog([edited({"remove": ["/objectTypes/0/contentTypes/0/profile"]})], "t")
    assert (catalog.token, catalog.content_types()[0].profile) == ("t", None)


def test_only_fields_that_mongodb_can_name_are_indexed_up_to_the_cap():
    odd = ["$a", r"a\.b", "a..b", "a.0.b", "data"]
    fields = [{"path": path, "valueType": "string"} for path in (*odd, *(f"f{n}" for n in range(20)))]
    pack = skill("one", analysis(), fields=[{"path": "o", "valueType": "object"}, *fields])
    assert build_catalog([pack]).content_types()[0].indexed == tuple(("data", f"f{n}") for n in range(16))


def test_a_field_for_one_content_type_refines_the_field_for_all():
    own = {"path": "state", "valueType": "string", "contentType": "story", "enum": ["in"]}
    snapshots, story, _ = build_catalog([edited({"set": {"/objectTypes/0/fields/2": own}})]).content_types()
    assert (snapshots.fields[0].enum, story.fields[0].enum) == (("in", "out"), ("in",))


def test_a_binding_of_its_own_comes_before_the_abstract_mapping():
    status = (
        build_catalog([spec_examples()[0]]).abstracts["WorkItem"].members["work-items"].bindings["status"]
    )
    assert (status.path, status.reverse_path, status.mapping) == (
        ("data", "status"),
        ("data", "status"),
        None,
    )


def test_an_abstract_mapping_supplies_the_unbound_properties():
    size = build_catalog([edited()]).abstracts["Item"].members["books"].bindings["size"]
    assert size.mapping.output("size", {"data": {"pages": 9}}) == 9
    assert size.reverse_mapping is None


def test_members_come_from_legacy_bindings_and_from_object_types():
    bound = {"abstractProperty": "size", "propertyPath": "minutes"}
    legacy = {"abstractType": "Item", "objectType": "films", "properties": [bound]}
    films = skill("films", analysis(), id="films") | {"abstractBindings": [legacy]}
    maps = skill("maps", analysis(), id="maps", abstractTypes=["Item"])
    catalog = build_catalog([films, edited(), maps])
    assert catalog.abstracts["Item"].members["films"].bindings["size"].path == ("data", "minutes")
    assert catalog.relationships["LENDS"].ends == {"from": {"loans"}, "to": {"books", "films", "maps"}}


def test_what_an_uninstall_leaves_dangling_is_left_out():
    embedding = {"id": "e", "objectType": "books", "contentType": "story", "model": "m", "paths": ["a"]}
    catalog = build_catalog(
        [edited({"set": {"/extensions": {"embeddings": [embedding]}}, "remove": ["/objectTypes/0"]})]
    )
    assert (catalog.abstracts["Item"].members, catalog.embeddings) == ({}, ())


def test_interface_bindings_override_the_default_paths():
    own = [{"interfaceId": "Event", "property": "occurredAt", "propertyPath": "data.at"}]
    event = build_catalog([edited({"set": {"/objectTypes/1/interfaceBindings": own}})]).abstracts["Event"]
    paths = {name: binding.path for name, binding in event.members["loans"].bindings.items()}
    assert paths == {"title": ("concept", "title"), "occurredAt": ("data", "at")}


@pytest.mark.parametrize(
    ("given", "side", "holders"),
    [
        ({}, "from", ["loans/snapshots", "loans/raw"]),
        ({"contentType": "raw"}, "from", ["loans/raw"]),
        ({"sourceEndpoint": "to"}, "to", ["books/snapshots"]),
    ],
)
def test_a_discovery_rule_sits_on_the_content_types_that_it_scans(given, side, holders):
    pack = edited({"set": {"/objectTypes/1/contentTypes/1": analysis(id="raw")}})
    pack["relationshipDefinitions"][0]["discoveryRules"][0] |= given
    placed = {
        f"{c.object_type}/{c.id}": c.discovery for c in build_catalog([pack]).content_types() if c.discovery
    }
    assert placed == dict.fromkeys(holders, (DiscoveryRule("LENDS", "book", ("data", "bookId"), side),))
