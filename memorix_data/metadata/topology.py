"""The object types that one caller sees, and the edges between them, as JSON and as a Mermaid diagram."""

import re
from collections.abc import Iterator
from itertools import islice, product

from typing_extensions import TypedDict

from memorix_data.errors import Code, MemorixError
from memorix_data.format.address import database_name
from memorix_data.format.paths import path_text
from memorix_data.format.values import JsonObject
from memorix_data.metadata.merge import SIDES
from memorix_data.metadata.visible import Visible

MOST_EDGES = 100_000
# Labels are Markdown, where an underscore is plain only inside a word.
_NOT_PLAIN = re.compile(r"[^A-Za-z0-9._-]|(?<![A-Za-z0-9])[._-]|_(?![A-Za-z0-9])")


class Topology(TypedDict):
    nodes: list[JsonObject]
    edges: list[JsonObject]


def topology(visible: Visible, org: str) -> Topology:
    """A relationship gives an edge for every pair of object types that its ends admit."""
    object_types = visible.only(visible.catalog.object_types)
    abstracts: dict[str, list[str]] = {name: [] for name in object_types}
    for name in visible.only(visible.catalog.abstracts):
        for member in visible.abstract(name).members:
            abstracts[member].append(name)
    nodes = [
        {
            "id": owner.id,
            "name": owner.name,
            "dataCategory": owner.category,
            "database": database_name(org, owner.category),
            "contentTypes": list(content_types := visible.only(owner.content_types)),
            "collections": [f"{owner.id}-{each}" for each in content_types],
            "abstracts": abstracts[owner.id],
        }
        for owner in object_types.values()
    ]
    edges = list(islice(_edges(visible), MOST_EDGES + 1))
    if len(edges) > MOST_EDGES:
        message = f"The topology has more than {MOST_EDGES:,} edges; name fewer agents."
        raise MemorixError(Code.QUERY_TOO_EXPENSIVE, message)
    return {"nodes": nodes, "edges": edges}


def _edges(visible: Visible) -> Iterator[JsonObject]:
    object_types = visible.only(visible.catalog.object_types)
    for each in visible.only(visible.catalog.relationships).values():
        sources, targets = (sorted(each.ends[side] & object_types.keys()) for side in SIDES)
        for source, target in product(sources, targets):
            yield {
                "from": source,
                "to": target,
                "kind": "relationship",
                "via": each.id,
                "directed": each.directed,
            }
    for owner in object_types.values():
        fields = (field for each in visible.only(owner.content_types).values() for field in each.fields)
        for path, referred in dict.fromkeys((field.path, field.refers_to) for field in fields):
            if referred in object_types:
                yield {
                    "from": owner.id,
                    "to": referred,
                    "kind": "reference",
                    "via": path_text(path),
                    "directed": True,
                }


def mermaid(topology: Topology) -> str:
    """A flowchart. Nodes get generated names and labels are escaped, so no name can become syntax."""
    names = {node["id"]: f"n{index}" for index, node in enumerate(topology["nodes"])}
    lines = ["flowchart LR", *(f"  {name}[{_label(object_type)}]" for object_type, name in names.items())]
    for edge in topology["edges"]:
        arrow = "-.->" if edge["kind"] == "reference" else "-->" if edge["directed"] else "---"
        lines.append(f"  {names[edge['from']]} {arrow}|{_label(edge['via'])}| {names[edge['to']]}")
    return "\n".join(lines) + "\n"


def _label(text: str) -> str:
    return '"' + _NOT_PLAIN.sub(lambda found: f"#{ord(found[0])};", text) + '"'
