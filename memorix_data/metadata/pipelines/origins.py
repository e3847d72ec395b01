"""What a runner allows: a scheme, a host and a port."""

from urllib.parse import urlsplit

_PORTS = {"http": 80, "https": 443}


def origin_of(url: str) -> str:
    """In one spelling. Raises ValueError, which does not quote the URL."""
    try:
        parts = urlsplit(url)
        host, port = (parts.hostname or "").encode("idna").decode(), parts.port
    except ValueError:
        raise ValueError("the URL's host or port is malformed") from None
    if parts.scheme not in _PORTS or not host:
        raise ValueError("expected a URL that starts with http:// or https:// and a host")
    # Parsers disagree about where such a host ends.
    if "@" in parts.netloc or "\\" in parts.netloc:
        raise ValueError("a URL cannot hold a user or a password")
    host = f"[{host}]" if ":" in host else host
    return f"{parts.scheme}://{host}" + ("" if port in (None, _PORTS[parts.scheme]) else f":{port}")
