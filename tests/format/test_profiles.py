import pytest

from memorix_data.format.profiles import DeletionPolicy, Discriminator, Profile, parse_deletion, profile_of


def test_a_descriptor_becomes_a_profile():
    content_type = {
        "id": "analysis",
        "profile": {"allowSnapshotBuckets": True, "deletion": {"mode": "tracked", "keepBody": True}},
        "discriminator": {"path": "data.template", "defaultValue": "risk"},
    }
    discriminator = Discriminator(("data", "template"), required=False, default="risk")
    assert profile_of(content_type) == Profile(
        "analysis", True, discriminator, DeletionPolicy("tracked", True)
    )


def test_a_descriptor_drops_the_built_in_discriminator():
    assert profile_of({"id": "analysis", "profile": {"allowSnapshotBuckets": False}}) == Profile("analysis")


def test_no_descriptor_is_no_profile():
    assert profile_of({"id": "raw"}) is None


@pytest.mark.parametrize(
    "declared",
    [
        "logical",
        {},
        {"mode": "soft"},
        {"mode": "logical", "keepBody": False},
        {"mode": "tracked", "keepBody": 1},
        {"mode": "tracked", "ttl": 1},
    ],
)
def test_a_malformed_deletion_policy_is_none(declared):
    assert parse_deletion(declared) is None
