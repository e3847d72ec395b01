import re

from memorix_data.metadata.merge import build_catalog
from memorix_data.metadata.topology import mermaid, topology
from memorix_data.metadata.visible import Visible
from tests.metadata.packs import edited, skill


def test_nodes_name_their_storage_and_edges_join_object_types():
    graph = topology(Visible(build_catalog([edited()])), "acme.com")
    books = graph["nodes"][0]
    assert (books["database"], books["abstracts"]) == ("acme~com-memorix-entity", ["Entity", "Item"])
    assert books["collections"] == ["books-snapshots", "books-story"]
    assert [(edge["from"], edge["to"], edge["kind"], edge["via"]) for edge in graph["edges"]] == [
        ("loans", "books", "relationship", "LENDS"),
        ("loans", "books", "reference", "data.bookId"),
    ]
    assert mermaid(graph).splitlines() == [
        "flowchart LR",
        '  n0["books"]',
        '  n1["loans"]',
        '  n1 -->|"LENDS"| n0',
        '  n1 -.->|"data.bookId"| n0',
    ]


def test_no_edge_leads_to_a_type_that_the_caller_cannot_see():
    lending = edited({"remove": ["/objectTypes/0"]})
    books = skill("books", {"id": "snapshots", "profile": {"allowSnapshotBuckets": True}})
    catalog = build_catalog([lending, books])
    assert len(topology(Visible(catalog), "acme")["edges"]) == 2
    assert topology(Visible(catalog, ("library",)), "acme")["edges"] == []


def test_names_stay_text_in_a_diagram():
    name = 'a"| n0 %% <b>_x_</b> `y` #35; é'
    graph = topology(
        Visible(build_catalog([edited({"set": {"/relationshipDefinitions/0/id": name}})])), "acme"
    )
    label = re.fullmatch(r'  n1 -->\|"((?:[a-z0-9]|#\d+;)+)"\| n0', mermaid(graph).splitlines()[3])[1]
    assert re.sub(r"#(\d+);", lambda code: chr(int(code[1])), label) == name
