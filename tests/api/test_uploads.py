"""Bodies as they come over the wire: offering an upgrade, compressed, or late."""

import asyncio
import gzip
import json
import re
import socket
from contextlib import asynccontextmanager

import pytest
import uvicorn

from memorix_api import protocol, uploads
from memorix_data.format.limits import Limit
from tests.service import CONTENT, Api, pack, record

QUERY, FIND = "/v1/query", b'{"find": "things"}'
GZIP = {"content-encoding": "gzip"}
H2C = "Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAEAAEAA\r\n"


@pytest.fixture(scope="module")
async def api(module_api):
    await module_api.ensure(pack())
    await module_api.write(record("first"))
    return module_api


@pytest.fixture(scope="module")
async def port(app, http):
    """The application behind the workers' protocol, in this process, so that a test can shorten a timeout."""
    config = uvicorn.Config(app, http=protocol.Protocol, ws="none", lifespan="off", log_config=None)
    server = uvicorn.Server(config)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        serving = asyncio.create_task(server.serve([listener]))
        yield listener.getsockname()[1]
        server.should_exit = True
        await serving


@asynccontextmanager
async def connected(port):
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    try:
        async with asyncio.timeout(20):
            yield reader, writer
    finally:
        writer.close()


def head(api, path, more):
    return f"POST {path} HTTP/1.1\r\nHost: localhost\r\nx-memorix-org-id: {api.org}\r\n{more}\r\n".encode()


async def reply(reader):
    headers = await reader.readuntil(b"\r\n\r\n")
    body = await reader.readexactly(int(re.search(rb"content-length: (\d+)", headers)[1]))
    return int(headers.split()[1]), json.loads(body)


def offering(api, name, chunked):
    body = json.dumps(record(name)).encode()
    if chunked:
        framed = b"%x\r\n%b\r\n0\r\n\r\n" % (len(body), body)
        return head(api, CONTENT, f"{H2C}Transfer-Encoding: chunked\r\n") + framed
    return head(api, CONTENT, f"{H2C}Content-Length: {len(body)}\r\n") + body


@pytest.mark.parametrize("step", [7, 10_000], ids=["in pieces", "at once"])
async def test_requests_that_offer_an_upgrade_keep_their_bodies_and_their_connection(api, server, step):
    names = [f"{step}-{number}" for number in range(4)]
    requests = [offering(api, name, number % 2) for number, name in enumerate(names)]
    answers = []
    async with connected(int(server.url.rpartition(":")[2])) as (reader, writer):
        for sent, count in [(requests[0], 1), (requests[1], 1), (requests[2] + requests[3], 2)]:
            for start in range(0, len(sent), step):
                writer.write(sent[start : start + step])
                await asyncio.sleep(0.001)
            answers += [await reply(reader) for _ in range(count)]
    assert [(status, body["record"]["concept"]["title"]) for status, body in answers] == [
        (201, n) for n in names
    ]


async def test_an_upgrade_may_be_offered_with_close_or_with_no_body(api, port):
    async with connected(port) as (reader, writer):
        writer.write(f"GET /health HTTP/1.1\r\nHost: localhost\r\n{H2C}\r\n".encode())
        assert await reply(reader) == (200, {"ok": True})
        writer.write(head(api, QUERY, f"{H2C}Connection: close\r\nContent-Length: {len(FIND)}\r\n") + FIND)
        assert (await reply(reader))[0] == 200
        assert await reader.read() == b""


@pytest.mark.parametrize(
    ("encoding", "body"),
    [
        ("gzip", gzip.compress(FIND)),
        ("X-GZIP, identity", gzip.compress(FIND[:5]) + gzip.compress(FIND[5:])),
        ("identity", FIND),
        ("UTF-8", FIND),
    ],
    ids=["gzip", "two members", "identity", "a charset"],
)
async def test_a_body_is_read_as_its_encoding_says(api, encoding, body):
    assert await api.ok("POST", QUERY, body, {"content-encoding": encoding}) == await api.post(QUERY, FIND)


@pytest.mark.parametrize(
    ("encoding", "body", "status", "words"),
    [
        ("br", FIND, 415, "'br'"),
        ("gzip, gzip", gzip.compress(gzip.compress(FIND)), 415, "'gzip, gzip'"),
        ("gzip", FIND, 400, "not valid gzip"),
        ("gzip", gzip.compress(FIND) + b"more", 400, "not valid gzip"),
        ("gzip", gzip.compress(FIND)[:-8] + bytes(8), 400, "not valid gzip"),
        ("gzip", gzip.compress(FIND)[:-1], 400, "ends before"),
    ],
    ids=["unknown", "twice", "plain", "followed", "altered", "cut"],
)
async def test_a_body_that_cannot_be_inflated_is_told_why(api, encoding, body, status, words):
    for path in (QUERY, "/graphql", "/mcp"):
        refusal = await api.refused("POST", path, body, {"content-encoding": encoding})
        assert refusal["status"] == status and words in refusal["message"]


async def test_the_body_limit_counts_inflated_bytes(api):
    await api.ok("POST", QUERY, gzip.compress(FIND.ljust(Limit.BODY.most), 1), GZIP)
    refusal = await api.refused("POST", QUERY, gzip.compress(FIND.ljust(Limit.BODY.most + 1), 1), GZIP)
    assert refusal["status"] == 413 and "body limit" in refusal["message"]


async def test_an_import_may_be_gzip_and_slow_but_neither_cut_nor_stalled(api, org, monkeypatch):
    monkeypatch.setattr(uploads, "_STALL_SECONDS", 0.3)
    export = gzip.compress((await api.send("GET", f"/api/orgs/{api.org}/export")).content)

    async def imported(body, pause=0):
        async def slowly():
            step = len(body) // 5 + 1
            for start in range(0, len(body), step):
                yield body[start : start + step]
                await asyncio.sleep(pause)

        return (await api.http.post(f"/api/orgs/{org}/import", content=slowly(), headers=GZIP)).json()

    assert (await imported(export[:-1]))["code"] == "BAD_ENCODING"
    assert (await imported(export, pause=60))["code"] == "REQUEST_TIMEOUT"
    assert (await imported(export, pause=0.1))["ok"]
    assert await Api(api.http, org).read(record("first")) == await api.read(record("first"))


async def drip(writer, data):
    while data and not writer.is_closing():
        writer.write(data)
        await asyncio.sleep(0.02)


@pytest.mark.parametrize("dripped", [b"", b" "], ids=["stalls", "trickles"])
async def test_a_late_body_is_refused(api, monkeypatch, dripped):
    monkeypatch.setattr(uploads, "_STALL_SECONDS", 0.2)

    async def late():
        yield b" " * 1_000_000
        while True:
            await asyncio.sleep(0.02 if dripped else 60)
            yield dripped

    async with asyncio.timeout(20):
        response = await api.http.post(QUERY, content=late())
    assert (response.status_code, response.json()["code"]) == (408, "REQUEST_TIMEOUT")
    assert response.headers["connection"] == "close"


@pytest.mark.parametrize(
    ("sent", "dripped"),
    [
        (b"", b""),
        (b"GET /health HTTP/1.1\r\nHost: loc", b""),
        (b"GET /health HTTP/1.1\r\nx: ", b"x"),
        (b"GET /health HTTP/1.1\r\n\r\n", b"\r\n"),
        (b"POST /absent HTTP/1.1\r\nContent-Length: 1000000\r\n\r\n", b" "),
    ],
    ids=["silent", "stalled head", "trickled head", "blank lines", "refused body"],
)
async def test_a_connection_that_brings_no_request_is_closed(port, monkeypatch, sent, dripped):
    monkeypatch.setattr(protocol, "_HEAD_SECONDS", 0.2)
    async with connected(port) as (reader, writer):
        writer.write(sent)
        dripping = asyncio.create_task(drip(writer, dripped))
        [rest] = await asyncio.gather(reader.read(), return_exceptions=True)
        dripping.cancel()
    assert isinstance(rest, bytes | ConnectionError)


async def test_the_heads_timeout_does_not_cut_a_request_under_way(api, port, monkeypatch):
    monkeypatch.setattr(protocol, "_HEAD_SECONDS", 0.3)
    async with connected(port) as (reader, writer):
        writer.write(head(api, QUERY, f"Content-Length: {len(FIND)}\r\n"))
        await asyncio.sleep(0.5)
        writer.write(FIND)
        assert (await reply(reader))[0] == 200


async def test_headers_are_bounded(port, monkeypatch):
    monkeypatch.setattr(protocol, "_HEAD_BYTES", 100)
    async with connected(port) as (reader, writer):
        writer.write(b"GET /health HTTP/1.1\r\nx: " + b"x" * 100)
        assert (await reader.read()).endswith(b"headers pass 100 bytes.")
