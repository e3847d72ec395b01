"""A content type's profile: the part of its descriptor that the envelope must obey."""

from dataclasses import dataclass
from typing import Literal

from memorix_data.format.paths import Path, parse_path
from memorix_data.format.values import Json, JsonObject

DeletionMode = Literal["logical", "tracked", "untracked"]


@dataclass(frozen=True, slots=True)
class DeletionPolicy:
    mode: DeletionMode = "tracked"
    keep_body: bool = False

    def to_json(self) -> JsonObject:
        return (
            {"mode": self.mode, "keepBody": self.keep_body} if self.mode == "tracked" else {"mode": self.mode}
        )


@dataclass(frozen=True, slots=True)
class Discriminator:
    path: Path
    """From the record's root, so it starts with `data`."""
    required: bool = False
    default: str | None = None
    allowed: tuple[str, ...] | None = None


@dataclass(frozen=True, slots=True)
class Profile:
    content_type: str
    allow_snapshot_buckets: bool = False
    discriminator: Discriminator | None = None
    deletion: DeletionPolicy = DeletionPolicy()
    extra_roots: frozenset[str] = frozenset()


_BUILTIN = {
    "snapshots": Profile("snapshots", allow_snapshot_buckets=True),
    "knowledge": Profile("knowledge", allow_snapshot_buckets=True),
    "discovery": Profile(
        "discovery", discriminator=Discriminator(("data", "discoveryType"), default="default")
    ),
    "analysis": Profile("analysis", discriminator=Discriminator(("data", "analysisType"), default="default")),
    "decisions": Profile(
        "decisions", discriminator=Discriminator(("data", "decisionType"), default="default")
    ),
}


def builtin_profile(content_type: str) -> Profile:
    """The profile that applies when no pack describes the content type."""
    return _BUILTIN.get(content_type) or Profile(content_type)


def parse_deletion(declared: Json) -> DeletionPolicy | None:
    """The declared policy, or None if it is malformed."""
    match declared:
        case {"mode": "logical" | "tracked" | "untracked" as mode, **rest} if not rest:
            return DeletionPolicy(mode)
        case {"mode": "tracked", "keepBody": bool(keep_body), **rest} if not rest:
            return DeletionPolicy("tracked", keep_body)
    return None


def data_path(text: str) -> Path:
    """A path inside `data`, written with or without its leading `data.`, from the record's root."""
    path = parse_path(text)
    return path if path[0] == "data" and len(path) > 1 else ("data", *path)


def profile_of(content_type: JsonObject) -> Profile | None:
    """The profile of a pack's content type, or None if it has no descriptor."""
    descriptor = content_type.get("profile")
    if not isinstance(descriptor, dict) or "allowSnapshotBuckets" not in descriptor:
        return None
    declared = content_type.get("discriminator") or {}
    discriminator = None
    if declared.get("path"):
        required, default = declared.get("required") is True, declared.get("defaultValue") or None
        discriminator = Discriminator(data_path(declared["path"]), required, default)
    deletion = parse_deletion(descriptor.get("deletion")) or DeletionPolicy()
    return Profile(content_type["id"], descriptor["allowSnapshotBuckets"], discriminator, deletion)
