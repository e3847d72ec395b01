import re

import pytest

from memorix_data.metadata.merge import build_catalog
from memorix_data.metadata.validation import validate_pack
from tests.metadata.packs import CASES, SHIPPED
from tests.shared import KEV_DATES, ROOT, attack, kev, shipped_pack


@pytest.mark.parametrize("name", SHIPPED)
def test_a_shipped_pack_has_no_warnings_alone_or_beside_the_others(name):
    for others in ([], map(shipped_pack, SHIPPED)):
        validation = validate_pack(shipped_pack(name), others)
        assert (validation.issues, validation.warnings) == ([], [])


def test_the_shipped_packs_install_together():
    catalog = build_catalog([shipped_pack(path.stem) for path in sorted((ROOT / "packs").glob("*.json"))])
    assert set(catalog.packs) == {shipped_pack(name)["agentId"] for name in SHIPPED}
    assert catalog.object_types["vulnerabilities"].leading == "snapshots"


def mapped(name, mapping_id, payloads):
    """The record ids of the payloads, each of which must fit the schema."""
    catalog = build_catalog([shipped_pack(name)])
    outputs = [catalog.mappings[mapping_id].compiled.execute(payload) for payload in payloads]
    check = catalog.content_types()[0].schemas[""]
    assert [issue for each in outputs for issue in check(each["data"])] == []
    assert all(each["concept.title"] for each in outputs)
    parts = [f"concept.identifiers.primary.{part}" for part in ("issuer", "kind", "value")]
    return ["/".join(each[part] for part in parts) for each in outputs]


@pytest.mark.parametrize("date", KEV_DATES)
def test_every_kev_entry_maps_and_fits(date):
    entries = kev(date)["vulnerabilities"]
    assert mapped("kev", "kev-entries", entries) == [f"cisa/cve/{entry['cveID']}" for entry in entries]


@pytest.mark.parametrize("version", ["17.1", "18.1"])
def test_every_stix_object_maps_and_every_kind_of_relationship_is_defined(version):
    objects = attack(version)
    assert mapped("attack", "attack-objects", objects) == [f"mitre/stix/{each['id']}" for each in objects]
    kinds = {each["relationship_type"] for each in objects if each["type"] == "relationship"}
    assert kinds < set(build_catalog([shipped_pack("attack")]).relationships)


def test_every_code_has_a_case():
    def codes(paths):
        return {code for path in paths for code in re.findall(r"META-[A-Z-]*[A-Z]", path.read_text("utf-8"))}

    raised = codes((ROOT / "memorix_data").rglob("*.py"))
    assert raised - {"META-MIGRATION-DUE"} == codes(CASES.glob("*.json")), (
        "only that one needs stored records"
    )
