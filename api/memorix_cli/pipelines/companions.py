"""Source mappings that only describe a feed whose payloads another mapping lands."""

from memorix_data.format.values import JsonObject
from memorix_data.metadata.review import Node


def companions(effective: JsonObject) -> set[str]:
    """Those that a pipeline gives a whole reply, where it also lands a part of the same reply."""
    feeds = {each["id"]: (each.get("sourceId"), each.get("endpoint")) for each in effective["mappings"]}
    steps = [step for each in Node(effective).each("pipelines") for step in each.each("steps")]
    landed = [(step.text("land"), step.text("items") == "$") for step in steps if step.text("land") in feeds]
    in_parts = {feeds[name] for name, whole in landed if not whole}
    return {name for name, whole in landed if whole and feeds[name] in in_parts}
