"""Whether a MongoDB deployment can hold the service's data."""

import os
import re
import ssl
import uuid
import warnings
from typing import Any
from urllib.parse import unquote_plus

import structlog
from bson import Binary
from pymongo import MongoClient
from pymongo.errors import ConfigurationError, ConnectionFailure, OperationFailure
from pymongo.uri_parser import split_options

from memorix_data.errors import StartupError
from memorix_data.storage.driver import SYSTEM_DATABASE
from memorix_data.storage.refusals import UNAUTHORIZED

OLDEST_VERSION = 7
_WAIT_MS = 10_000
_SECRET_OPTIONS = re.compile("password|properties", re.IGNORECASE)
_BAD_URL = (ConfigurationError, ValueError, TypeError, OSError, UserWarning)
_NOT_INITIATED = "The replica set at --mongo-url is not initiated: run rs.initiate() once in mongosh."

log = structlog.get_logger()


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
            _warn_of_a_shared_tier(client)
        except ConnectionFailure:
            raise StartupError(_why_unreachable(client)) from None
        except ConfigurationError:
            raise StartupError(
                f"MongoDB cannot be used at this --mongo-url: check its host names, and that the server "
                f"is version {OLDEST_VERSION} or later."
            ) from None
        except OperationFailure as error:
            if error.code == UNAUTHORIZED:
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
    with warnings.catch_warnings(
        action="error", category=UserWarning
    ):  # the driver only warns of a bad option
        try:
            if not url.startswith(("mongodb://", "mongodb+srv://")):  # the driver would take it for a host
                raise ValueError
            if "serverselectiontimeoutms=" in url.lower():
                return MongoClient(url)
            return MongoClient(url, serverSelectionTimeoutMS=_WAIT_MS)
        except ssl.SSLError:
            raise StartupError(
                "A TLS file in --mongo-url cannot be loaded: check that tlsCAFile, tlsCRLFile and "
                "tlsCertificateKeyFile are in PEM form, and the key's tlsCertificateKeyFilePassword."
            ) from None
        except _BAD_URL:
            raise StartupError(
                _bad_option(url)
                or "--mongo-url is not a valid MongoDB URL: write "
                "mongodb://user:password@host:port/?option=value, with the user and password percent-encoded."
            ) from None


def _bad_option(url: str) -> str | None:
    """What is wrong with the first option that the driver refuses. It quotes no value but a file's name."""
    # Whatever comes before an `@` may be part of a password that was not percent-encoded.
    before, _, after = url.rpartition("@")
    query = after.partition("?")[2]
    if not query or _SECRET_OPTIONS.search(before.partition("?")[2]):
        return None
    options = re.split("[&;]", query)
    for n, option in enumerate(options):
        name, _, value = option.partition("=")
        try:
            split_options("&".join(options[: n + 1]))
        except OSError as error:
            cause = os.strerror(error.errno or 0)
            return f"The {name} in --mongo-url, {unquote_plus(value)!r}, cannot be read ({cause})."
        except _BAD_URL as error:
            unknown = "Unknown option" in str(error) or "=" not in option
            if unknown and _SECRET_OPTIONS.search("&".join(options[:n])):  # it may be the rest of that secret
                return (
                    f"Option {n + 1} in --mongo-url is unknown: correct it, or percent-encode the one before."
                )
            if unknown:
                name = re.split(r"\W", name)[0]
                return (
                    f"The option {name!r} in --mongo-url is unknown, or lacks its =value: check its spelling."
                )
            return f"The option {name!r} in --mongo-url has a wrong value, or repeats or contradicts another."
    return None


def _warn_of_a_shared_tier(client: MongoClient[dict[str, Any]]) -> None:
    try:
        # Any user may end its own sessions, and this one does not exist.
        client.admin.command("killSessions", [{"id": Binary.from_uuid(uuid.uuid4())}])
    except OperationFailure:
        log.warning(
            "MongoDB refuses killSessions, as Atlas's free and Flex clusters do",
            effect="The records of a killed worker stay locked until MongoDB expires its transactions.",
            free_cluster="An org's name may have 18 characters, and all orgs together 500 collections.",
        )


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
