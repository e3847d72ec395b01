"""A database out of reach, behind a loopback proxy that stops."""

import asyncio
from contextlib import suppress
from urllib.parse import urlsplit

import httpx
import pytest

from memorix_api.app import create_app
from memorix_api.routing import Needs
from memorix_data.services import catalogs
from memorix_data.settings import Settings
from tests.api.table import GUARDED, finding, name_of, send
from tests.service import Api
from tests.shared import shipped_pack

# The catalog alone answers these requests.
ANSWERED_WITHOUT_READING = (
    "/api/work/extend",
    "/api/work/fail",
    "/views/{id:path}",
    "/land",
    "/sweep",
    "/effective",
    "/topology",
    "/analytics/{id:path}",
    "/run",
)


class Proxy:
    def __init__(self, mongo_url):
        self.target = urlsplit(mongo_url)
        self.silent = False
        self.connections = []

    async def start(self):
        """The URL that leads through it."""
        self.server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        login, at, _ = self.target.netloc.rpartition("@")
        return self.target._replace(
            netloc=f"{login}{at}127.0.0.1:{self.server.sockets[0].getsockname()[1]}"
        ).geturl()

    def stop(self):
        self.server.close()
        for connection in self.connections:
            connection.transport.abort()

    async def _serve(self, requests, client):
        replies, database = await asyncio.open_connection(self.target.hostname, self.target.port)
        self.connections += [client, database]
        await asyncio.gather(self._copy(requests, database), self._copy(replies, client))

    async def _copy(self, source, sink):
        with suppress(ConnectionError):
            while data := await source.read(2**16):
                if not self.silent:
                    sink.write(data)


@pytest.mark.parametrize("outage", ["refuses", "falls silent"])
async def test_every_route_answers_503_with_retry_after(api, mongo_url, monkeypatch, outage):
    if "directConnection=true" not in mongo_url:
        pytest.skip("the driver would find its way round a proxy to a replica set")
    await api.ensure([shipped_pack(name) for name in ("projects", "risks", "market")])
    proxy = Proxy(mongo_url)
    app = create_app(Settings(mongo_url=await proxy.start(), admin_key=None, log_level="error"))
    async with (
        app.router.lifespan_context(app),
        httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost") as client,
    ):
        cut_off = Api(client, api.org)
        await cut_off.get("/api/metadata/effective")
        if outage == "refuses":
            proxy.stop()
            await catalogs.outlast_leases()
        else:
            # With the catalog still trusted, each route goes on to a database call of its own.
            monkeypatch.setattr(catalogs, "LEASE_SECONDS", 60)
            proxy.silent = True

        async def answer(endpoint):
            body = finding(endpoint, "market") if endpoint.needs is Needs.A_KEY else None
            return await send(cut_off, endpoint, body)

        try:
            async with asyncio.timeout(25):  # the driver's own patience with a silent socket is 30 s
                ready, *responses = await asyncio.gather(client.get("/ready"), *map(answer, GUARDED))
        finally:
            proxy.stop()
        assert (ready.status_code, (await client.get("/health")).status_code) == (503, 200)
    for endpoint, response in zip(GUARDED, responses, strict=True):
        if outage == "falls silent" and endpoint.path.endswith(ANSWERED_WITHOUT_READING):
            continue
        assert "STORAGE_UNAVAILABLE" in response.text, name_of(endpoint)
        assert endpoint.needs is Needs.A_KEY or (response.status_code, response.headers["retry-after"]) == (
            503,
            "2",
        )
