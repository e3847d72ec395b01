"""Bringing a deployment to this release's storage format, at start."""

from memorix_data.storage import driver, secrets
from memorix_data.storage.driver import Client
from memorix_data.storage.failures import patiently
from memorix_data.storage.layout import STORAGE_FORMAT, Tenant
from memorix_data.storage.orgs import org_names
from memorix_data.storage.writing import fences


async def upgrade(client: Client) -> None:
    """All that format 1 stored is valid in format 2, so only the marks that keep older releases out change.

    The deployment's mark comes last, so a start that is cut short is finished by the next.
    """
    marks, older = secrets.collection(client), {"_id": "cursors", "format": {"$lt": STORAGE_FORMAT}}
    if await driver.find(marks, older):
        for org in await org_names(client):
            await fences.mark_format(Tenant(client, org))
        async with patiently():
            await marks.update_one(older, {"$set": {"format": STORAGE_FORMAT}})
