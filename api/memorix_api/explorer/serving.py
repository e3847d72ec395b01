"""Serving the explorer's files, under a policy that lets no record text become code."""

import hashlib
from functools import cache
from pathlib import Path

from memorix_api.calls import Call
from memorix_api.replies import Reply
from memorix_api.routing import Needs, Router
from memorix_data.errors import Code, MemorixError

router = Router("Explorer")

_FOLDER = Path(__file__).parent / "static"
_MEDIA_TYPES = {
    ".html": "text/html",
    ".js": "text/javascript",
    ".css": "text/css",
    ".svg": "image/svg+xml",
    ".txt": "text/plain",
}
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'self'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)


@router.route("GET /", Needs.NOTHING)
async def explorer_page(call: Call) -> Reply:
    return _reply(call, "index.html")


@router.route("GET /explorer/{name:path}", Needs.NOTHING)
async def explorer_file(call: Call) -> Reply:
    return _reply(call, call.path("name"))


def _reply(call: Call, name: str) -> Reply:
    reply = _files(call.asgi["app"].state.settings.root_path).get(name)
    if reply is None:
        raise MemorixError(Code.NOT_FOUND, "There is no such file.")
    return Reply(b"", 304, reply.headers) if call.header("if-none-match") == reply.headers["etag"] else reply


@cache
def _files(root_path: str) -> dict[str, Reply]:
    """A request only ever looks a name up here, so it cannot reach the file system."""
    paths = (path for path in _FOLDER.rglob("*") if path.suffix in _MEDIA_TYPES)
    return {path.relative_to(_FOLDER).as_posix(): _file(path, root_path) for path in paths}


def _file(path: Path, root_path: str) -> Reply:
    body = path.read_bytes()
    if root_path and path.suffix == ".html":
        # Every link is relative, and the page may have been asked for without its last slash.
        body = body.replace(b"<title>", f'<base href="{root_path}/">\n  <title>'.encode(), 1)
    headers = {
        "content-security-policy": _POLICY,
        # Revalidated on every load, so an upgrade never mixes old modules with new ones.
        "cache-control": "no-cache",
        "etag": f'"{hashlib.sha256(body).hexdigest()[:32]}"',
    }
    return Reply(body, headers=headers, media_type=f"{_MEDIA_TYPES[path.suffix]}; charset=utf-8")
