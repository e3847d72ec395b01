"""Whether a MongoDB deployment can hold the service's data."""

import warnings
from typing import Any

from pymongo import MongoClient
from pymongo.errors import ConfigurationError, ConnectionFailure, OperationFailure

from memorix_data.errors import StartupError
from memorix_data.storage.driver import SYSTEM_DATABASE

OLDEST_VERSION = 7
_WAIT_MS = 10_000
_UNAUTHORIZED = 13
_NOT_INITIATED = "The replica set at --mongo-url is not initiated: run rs.initiate() once in mongosh."


def check_deployment(url: str) -> None:
    """Raise `StartupError` unless this is a replica set or sharded cluster that lets the service in.

    The driver's messages may quote the URL, so none is passed on.
    """
    with _client(url) as client:
        try:
            hello = client.admin.command("hello")
            check_version(client.server_info()["version"])
            _check_topology(hello)
            client[SYSTEM_DATABASE].list_collection_names()
        except ConnectionFailure:
            raise StartupError(_why_unreachable(client)) from None
        except ConfigurationError:
            raise StartupError(
                f"MongoDB cannot be used at this --mongo-url: check its host names, and that the server "
                f"is version {OLDEST_VERSION} or later."
            ) from None
        except OperationFailure as error:
            if error.code == _UNAUTHORIZED:
                raise StartupError(
                    "MongoDB does not let this user in: put a user in --mongo-url that has the roles "
                    "listed in docs/operating.md."
                ) from None
            raise StartupError(
                "MongoDB refused the credentials in --mongo-url: check the user, password and authSource."
            ) from None


def check_version(version: str) -> None:
    if int(version.partition(".")[0]) < OLDEST_VERSION:
        raise StartupError(f"MongoDB {version} is too old: the service needs {OLDEST_VERSION}.0 or later.")


def _client(url: str) -> MongoClient[dict[str, Any]]:
    try:
        if not url.startswith(("mongodb://", "mongodb+srv://")):  # the driver would take it for a host
            raise ValueError
        with warnings.catch_warnings(action="error", category=UserWarning):  # as it does a bad option
            if "serverselectiontimeoutms=" in url.lower():
                return MongoClient(url)
            return MongoClient(url, serverSelectionTimeoutMS=_WAIT_MS)
    except (ConfigurationError, ValueError, OSError, UserWarning):
        raise StartupError(
            "--mongo-url is not a valid MongoDB URL: write mongodb://user:password@host:port/?option=value, "
            "with the user and password percent-encoded."
        ) from None


def _check_topology(hello: dict[str, Any]) -> None:
    if hello.get("msg") == "isdbgrid" or (hello.get("isWritablePrimary") and "setName" in hello):
        return
    if "setName" in hello:
        raise StartupError(
            "The MongoDB at --mongo-url is not its replica set's primary: list the members in the URL, "
            "without directConnection."
        )
    if hello.get("isreplicaset"):
        raise StartupError(_NOT_INITIATED)
    raise StartupError(
        "The MongoDB at --mongo-url is a standalone server, which has no transactions: make it a replica "
        "set by starting mongod with --replSet rs0 and running rs.initiate() once in mongosh."
    )


def _why_unreachable(client: MongoClient[dict[str, Any]]) -> str:
    servers = client.topology_description.server_descriptions()
    kinds = {server.server_type_name for server in servers.values()}
    if "RSGhost" in kinds:
        return _NOT_INITIATED
    if not servers:
        return "No server at --mongo-url belongs to the replica set that it names: check replicaSet."
    hosts = ", ".join(f"{host}:{port}" for host, port in sorted(servers))
    if kinds != {"Unknown"}:
        return f"The replica set at {hosts} has no primary: start a majority of its members."
    return f"MongoDB does not answer at {hosts}: start it, or check the hosts and TLS options in --mongo-url."
