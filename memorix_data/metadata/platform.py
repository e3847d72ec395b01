"""The three sealed interfaces. Every object type implements the one of its data category."""

from typing import NamedTuple


class InterfaceProperty(NamedTuple):
    value_type: str
    default_path: str


_TITLE = InterfaceProperty("string", "concept.title")

INTERFACES = {
    "Entity": {"title": _TITLE},
    "Event": {"title": _TITLE, "occurredAt": InterfaceProperty("datetime", "_system.observedAt")},
    "Knowledge": {"title": _TITLE},
}
INTERFACE_OF = {interface.lower(): interface for interface in INTERFACES}
"""By data category."""
