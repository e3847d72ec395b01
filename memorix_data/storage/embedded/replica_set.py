"""Turning a mongod that has just started into a primary that takes the service's credentials."""

from typing import Any

from pymongo import MongoClient
from pymongo.database import Database
from pymongo.errors import ConnectionFailure, OperationFailure

from memorix_data.storage.embedded.folder import LOOPBACK, USER, Server
from memorix_data.storage.embedded.process import REPLICA_SET, file_limit
from memorix_data.storage.open_files import LIMIT_TAG, tables

_ALREADY_INITIALIZED = 23
_OTHER_FILES = 40
"""The least that mongod opens beside its tables: its journal, its logs and a few connections."""


def try_set_up(server: Server, key: str) -> bool:
    """Take the steps that are still missing, and say whether the server is ready. Safe to repeat.

    It signs in as a member of the set, which works before any user exists, and while the node refuses
    reads because its stored configuration names another port.
    """
    client: MongoClient[dict[str, Any]] = MongoClient(
        LOOPBACK,
        server.port,
        username="__system",
        password=key,
        authSource="local",
        directConnection=True,
        serverSelectionTimeoutMS=100,
        socketTimeoutMS=30_000,
    )
    with client:
        try:
            _configure(client, server.address)
            if not client.admin.command("hello")["isWritablePrimary"]:
                return False
            _admit(client.admin, server.password)
        except (ConnectionFailure, OperationFailure):  # still starting, or in an election
            return False
    return True


def has_enough_files(server: Server) -> bool:
    """mongod opens a table on first use, so one that has started may still run out as it serves."""
    client: MongoClient[dict[str, Any]] = MongoClient(server.url)
    with client:
        return not 0 < file_limit() < tables(client.admin.command("serverStatus")) + _OTHER_FILES


def _configure(client: MongoClient[dict[str, Any]], address: str) -> None:
    tags = {LIMIT_TAG: str(file_limit())}
    wanted = {"_id": REPLICA_SET, "members": [{"_id": 0, "host": address, "tags": tags}]}
    hello = client.admin.command("hello")
    if (hello.get("me"), hello.get("tags")) == (address, tags):
        return
    try:
        client.admin.command("replSetInitiate", wanted)
    except OperationFailure as error:
        if error.code != _ALREADY_INITIALIZED:
            raise
        client.admin.command("replSetReconfig", wanted | {"version": 1}, force=True)


def _admit(admin: Database[dict[str, Any]], password: str) -> None:
    exists = admin.command("usersInfo", USER)["users"]
    admin.command(
        "updateUser" if exists else "createUser",
        USER,
        pwd=password,
        roles=["root"],
        mechanisms=["SCRAM-SHA-256"],
        writeConcern={"w": "majority"},
    )
