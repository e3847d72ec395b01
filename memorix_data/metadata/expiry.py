"""Reading a content type's `expires`."""

from memorix_data.format.times import parse_duration
from memorix_data.format.values import Json
from memorix_data.grammar.expiry import Expiry
from memorix_data.metadata.fields import field_path, reaches_private


def expiry_fault(declared: Json) -> str | None:
    """Why this `expires` does not act. Other tools' packs may use the key in a way of their own."""
    given = (
        {key: value for key, value in declared.items() if value is not None}
        if isinstance(declared, dict)
        else {}
    )
    if not given or not given.keys() <= {"after", "path"}:
        return 'expected an object with after, path or both, like {"after": "30d"}'
    if "after" in given and parse_duration(given["after"]) is None:
        return "after has to be a length of time, like 90s, 15m, 24h, 30d or 2w"
    path = given.get("path", "data")
    if not isinstance(path, str) or not path or "\0" in path or reaches_private(field_path(path)):
        return "path has to name a time in the record, like data.expiresAt"
    return None


def expiry_of(content_type: Json) -> Expiry | None:
    declared = content_type.get("expires")
    if declared is None or expiry_fault(declared):
        return None
    return Expiry(
        parse_duration(declared.get("after")), field_path(declared["path"]) if declared.get("path") else None
    )
