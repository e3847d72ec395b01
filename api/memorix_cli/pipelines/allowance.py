"""The hosts that a runner may contact, and the secrets that each may see. No pack has a say in it."""

import os
from collections.abc import Iterable
from urllib.parse import quote, quote_plus, unquote, unquote_plus, urlsplit

from memorix_cli.errors import CommandError
from memorix_data.metadata.pipelines.origins import origin_of
from memorix_data.metadata.pipelines.shapes import SECRET_NAME, OAuth2, Secret, Source

_PREFIX = "MEMORIX_SECRET_"


class Allowance:
    def __init__(self, allowed: Iterable[str]) -> None:
        """Each is `ORIGIN[=NAME,…]`."""
        self._names: dict[str, set[str]] = {}
        for each in allowed:
            url, _, listed = each.partition("=")
            names = listed.split(",") if listed else []
            try:
                origin, parts = origin_of(url), urlsplit(url)
                if parts.path.strip("/") or parts.query or parts.fragment:
                    raise ValueError(f"an origin has no path: write {origin}")
                if not all(map(SECRET_NAME.fullmatch, names)):
                    raise ValueError("after = come the names of secrets, with commas between")
            except ValueError as error:
                hint = "Write it like --allow https://api.example.com=TOKEN."
                raise CommandError(f"--allow: {error}.", hint) from None
            self._names.setdefault(origin, set()).update(names)

    def lists(self, origin: str, names: Iterable[str]) -> bool:
        return origin in self._names and self._names[origin].issuperset(names)

    def require(self, origin: str, names: Iterable[str] = ()) -> None:
        wanted = ",".join(names := sorted(names))
        if not self.lists(origin, names):
            hint = f"If you trust it, pass --allow {origin}{'=' if wanted else ''}{wanted}."
            if origin not in self._names:
                raise CommandError(f"{origin} is not an allowed origin.", hint, "ORIGIN_NOT_ALLOWED")
            unlisted = ", ".join(each for each in names if each not in self._names[origin])
            raise CommandError(f"{origin} may not see the secret {unlisted}.", hint, "SECRET_NOT_ALLOWED")


class Secrets:
    """One source's. Making it checks that all are set, and may go where the source would send them."""

    def __init__(self, source: Source, url: str, allowance: Allowance) -> None:
        self.allowance = allowance
        self.of_auth = {each.secret for _, each in source.auth or () if isinstance(each, Secret)}
        names = self.of_auth | {each.secret for each in source.headers.values() if isinstance(each, Secret)}
        allowance.require(checked_origin(url), names)
        if isinstance(source.auth, OAuth2):
            allowance.require(origin_of(source.auth.access_token_url), self.of_auth)
        self._values = {name: _read(name) for name in sorted(names)}
        self._needs = {value: {name} for name, value in self._values.items()}

    def text(self, declared: str | Secret) -> str:
        return declared if isinstance(declared, str) else self._values[declared.secret]

    def add_token(self, token: str) -> None:
        """What was got with the secrets of `auth` is kept as they are."""
        self._needs.setdefault(token, self.of_auth)

    def check_url(self, url: str) -> str:
        """The origin of a URL that may be requested. A provider's link may carry a secret back."""
        origin, rest = checked_origin(url), "?".join(urlsplit(url)[2:4])
        spellings = unquote(rest), unquote_plus(rest)
        carried = (names for value, names in self._needs.items() if any(value in each for each in spellings))
        self.allowance.require(origin, {name for names in carried for name in names})
        return origin

    def hidden(self, text: str) -> str:
        for value in sorted(self._needs, key=len, reverse=True):
            for spelling in (value, quote(value), quote_plus(value)):
                text = text.replace(spelling, "[secret]")
        return text


def checked_origin(url: str) -> str:
    try:
        return origin_of(url)
    except ValueError as error:
        raise CommandError(f"A link cannot be followed: {error}.", None, "ORIGIN_NOT_ALLOWED") from None


def without_query(url: str) -> str:
    return checked_origin(url) + urlsplit(url).path[:300]


def _read(name: str) -> str:
    value = os.environ.get(_PREFIX + name, "").strip()
    if not value or not value.isprintable():
        fault = "holds a control character" if value else "is not set"
        hint = f"Set {_PREFIX}{name} in the runner's environment."
        raise CommandError(f"The secret {name} {fault}.", hint, "SECRET_MISSING")
    return value
