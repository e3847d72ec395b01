"""Writing an abstract's properties through to the records behind them."""

from collections import defaultdict

from memorix_data.errors import Code, MemorixError, pointer
from memorix_data.format.envelope import UNSTORABLE
from memorix_data.format.paths import Path, path_text
from memorix_data.format.shapes import suggestion
from memorix_data.format.values import Json, check_storable
from memorix_data.metadata.catalog import Abstract, Member
from memorix_data.metadata.visible import Visible
from memorix_data.rules.checks import Author, enum_issues
from memorix_data.rules.deleting import Delete
from memorix_data.rules.mutations import address_in, patch_or_delete, writable_route
from memorix_data.rules.patching import Patch, writable_path
from memorix_data.rules.requests import AbstractPatchRequest


def plan_write_through(
    visible: Visible, caller: str, name: str, request: AbstractPatchRequest
) -> list[Patch | Delete]:
    """One patch for each content type that the properties reach."""
    abstract = visible.abstract(name)
    member = abstract.members.get(visible.object_type(request.object_type).id)
    if member is None:
        raise MemorixError.at(
            Code.BAD_REQUEST, "/objectType", f"{request.object_type} is not a member of {name}"
        )
    check_storable(request.set, Code.RECORD_INVALID, UNSTORABLE, "/set")
    values: defaultdict[str, dict[Path, Json]] = defaultdict(dict)
    for key in request.set:
        content_type, targets = _reversed(abstract, member, key, request)
        values[content_type] |= {writable_path(text, pointer("set", key)): v for text, v in targets.items()}
    patches = []
    for content_type_id, changes in values.items():
        route = writable_route(visible, member.object_type, content_type_id)
        # One number cannot guard several rows: it guards the member's own, or the only one written.
        guarded = len(values) == 1 or content_type_id == member.content_type
        options = request if guarded else request.model_copy(update={"expected_revision": None})
        author = Author(caller, options, "abstract")
        patches.append(patch_or_delete(Patch(route, address_in(route, request.record_id), author, changes)))
    if request.expected_revision is not None and len(values) > 1 and member.content_type not in values:
        message = "these properties are in several records, which one revision cannot guard"
        raise MemorixError.at(Code.BAD_REQUEST, "/expectedRevision", message)
    return patches


def _reversed(
    abstract: Abstract, member: Member, key: str, request: AbstractPatchRequest
) -> tuple[str, dict[str, Json]]:
    """The content type that a property is written to, and the values for its paths."""
    at, value = pointer("set", key), request.set[key]
    if key not in abstract.properties:
        message = f"{abstract.id} has no such property{suggestion(key, abstract.properties)}"
        raise MemorixError.at(Code.BAD_REQUEST, at, message)
    binding = member.bindings.get(key)
    mapping = binding.reverse_mapping if binding else None
    if binding and mapping and key in mapping.reversible:
        _check_enum(abstract, key, value)
        return binding.content_type, mapping.reverse({key: value})
    if binding and binding.reverse_path:
        _check_enum(abstract, key, value)
        return binding.content_type, {path_text(binding.reverse_path): value}
    raise MemorixError.at(Code.PROPERTY_READ_ONLY, at, f"{member.object_type} gives this property no reverse")


def _check_enum(abstract: Abstract, key: str, value: Json) -> None:
    allowed = abstract.properties[key].enum
    if allowed is not None and (issues := enum_issues(value, allowed, pointer("set", key))):
        raise MemorixError.of(Code.WRITE_ENUM_INVALID, issues)
