"""The catalog in few words, for a reader whose room is short."""

from memorix_data.format.values import JsonObject
from memorix_data.metadata.effective import effective_metadata
from memorix_data.metadata.visible import Visible


def outline(visible: Visible, org: str, object_type: str | None) -> JsonObject:
    """Everything in brief, or one object type's whole declaration."""
    metadata = effective_metadata(visible)
    memories = {agent: f"{org}::{agent}" for agent in metadata["agentIds"]}

    def memories_of(name: str) -> list[str]:
        agents = visible.route(name).agents
        return [memory for agent, memory in memories.items() if agent in agents]

    declared = {each["id"]: each | {"memories": memories_of(each["id"])} for each in metadata["objectTypes"]}
    if object_type:
        return {"objectTypes": [declared[visible.object_type(object_type).id]]}
    return {
        "memories": list(memories.values()),
        "objectTypes": [_brief(each) for each in declared.values()],
        "abstractTypes": [
            {"id": name, "properties": list(each.properties), "members": list(visible.abstract(name).members)}
            for name, each in visible.only(visible.catalog.abstracts).items()
        ],
        "relationshipDefinitions": metadata["relationshipDefinitions"],
        "analytics": [
            {key: each[key] for key in ("id", "name", "description", "abstractType", "scope") if key in each}
            for each in metadata["analytics"]
        ],
        "embeddings": metadata["extensions"].get("embeddings", []),
    }


def _brief(declared: JsonObject) -> JsonObject:
    kept = ("id", "name", "description", "dataCategory", "memories")
    return {key: declared[key] for key in kept if key in declared} | {
        "contentTypes": [{"id": each["id"], "leading": each["leading"]} for each in declared["contentTypes"]],
        "fields": {each["path"]: each.get("valueType") for each in declared["fields"]},
    }
