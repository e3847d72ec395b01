"""What the service says of a query, in the words of the command line that built it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

_ADVICE = {
    r'test its elements with \{"(.*)": \{"\$any": \{"(.*)": \.\.\.\}\}\}$': r"write \1[].\2",
    r'^((.*) is an array, .*; )groups read its elements with "unwind": .*, and filters with \$any$': (
        r"\1--where, --group-by and measures reach its elements as \2[]"
    ),
    r"\$any tests an array's elements, and unwind groups by them$": "[] after the path reaches the elements",
    r'a path in groupBy, or like \{"measure": "count"\}$': "a grouped path, count, or a measure such as sum",
    r"this key needs records, and groupBy gives": "this needs records, and --group-by and measures give",
    r"this key needs groupBy or measures(.*)\$any$": r"this needs --group-by or a measure\1--any",
}


@dataclass(frozen=True)
class Wording:
    find: object
    flags: dict[str, str] = field(default_factory=dict)
    """By its pointer, the option that gave a part of the request."""

    def issue(self, issue: Mapping[str, Any]) -> dict[str, Any]:
        """A part that the user wrote as JSON keeps its pointer, and the advice in JSON."""
        around = [at for at in self.flags if f"{issue['path']}/".startswith(f"{at}/")]
        message = issue["message"].replace("GET /api/data/paths", f"`memorix paths {self.find}`")
        for said, meant in _ADVICE.items() if around else ():
            message = re.sub(said, meant, message)
        path = self.flags[max(around, key=len)] if around else issue["path"]
        return {**issue, "path": path, "message": message}

    def refusal(self, body: dict[str, Any]) -> dict[str, Any]:
        issues = [self.issue(each) for each in body.get("issues", ())]
        if not issues or issues[0]["path"] == body["issues"][0]["path"]:
            return body
        message = f"{issues[0]['path']}: {issues[0]['message']}"
        return body | {"message": message, "issues": issues, "next": None}
