"""Importing a transport at its first request, so that a worker that serves only REST never pays for it."""

import asyncio
from importlib import import_module

_imported: set[str] = set()


async def import_aside(module: str) -> None:
    """Import in a thread, so that other requests go on meanwhile."""
    if module not in _imported:
        await asyncio.to_thread(import_module, module)
        _imported.add(module)
