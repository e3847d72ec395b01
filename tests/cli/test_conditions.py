import json
from pathlib import Path

ROWS = [
    {
        "id": "1",
        "name": "2024",
        "zip": "10115",
        "flag": "true",
        "n": 7,
        "on": True,
        "sizes": [5],
        "tags": ["5"],
    },
    {"id": "2", "name": "1.50", "zip": "20095", "flag": None, "n": 10, "on": False, "sizes": [], "tags": []},
]
MATCHES = {
    "zip=10115": ["1"],
    'zip="10115"': ["1"],
    "zip!=10115": ["2"],
    "zip>10115": ["2"],
    "zip<=10115": ["1"],
    "zip^=101": ["1"],
    "zip~=009": ["2"],
    "data.zip==20095": ["2"],
    "name=1.50": ["2"],
    "concept.title=2024": ["1"],
    "flag=true": ["1"],
    "flag=null": ["2"],
    "n=007": ["1"],
    "n>=+8": ["2"],
    "on=False": ["2"],
    "sizes~=5": ["1"],
    "tags~=5": ["1"],
}


def test_the_declared_type_reads_a_condition_s_value(memorix, write):
    memorix("pack", "infer", write("shops.json", ROWS), "-o", "pack.json")
    pack = json.loads(Path("pack.json").read_bytes())
    shops = pack["objectTypes"][0]
    shops["fields"] = [each for each in shops["fields"] if each["path"] != "data.name"]  # the schema has it
    binding = {"abstractProperty": "postcode", "propertyPath": "data.zip"}
    pack["abstractTypes"] = [
        {
            "id": "PLACE",
            "name": "Place",
            "meaning": "Somewhere with an address",
            "category": "entity",
            "properties": [{"id": "postcode", "valueType": "string"}],
            "members": [{"objectType": "shops", "properties": [binding]}],
        }
    ]
    memorix("pack", "ensure", write("pack.json", pack))
    memorix("land", "shops.json")

    def found(what, condition):
        return [each["data"]["id"] for each in memorix.json("query", what, "-w", condition)["records"]]

    def objects(where):
        memory = f"{memorix.env['MEMORIX_ORG']}::shops"
        return [
            each["n"] for each in memorix.json("object", "find", memory, "shops", "--where", where)["objects"]
        ]

    assert {condition: found("shops", condition) for condition in MATCHES} == MATCHES
    assert found("shops/snapshots", "zip=10115") == found('{"find": "shops"}', "zip=10115") == ["1"]
    assert (
        found("PLACE", "postcode=10115")
        == found("PLACE", "zip=10115")
        == found("Entity", "title=2024")
        == ["1"]
    )
    assert "compared as text" in memorix("query", "shops", "-w", "zip>9").stderr
    for joined, is_warned in {"zip=1 or zip=2": True, 'zip="1 or zip=2"': False, "zip=1 or 2": False}.items():
        assert ("read as one value" in memorix("query", "shops", "-w", joined).stderr) == is_warned
    assert objects("zip=10115") == objects("n<10") == objects('{"path": ["zip"], "eq": 10115}') == [7]
    assert objects('{"not": {"path": ["zip"], "in": [10115, 1]}}') == [10]
    assert objects('{"path": ["zip"], "as": "number", "gt": 9999}') == [7, 10]
