"""dlt's retrying session, with a gate below its redirects: every request that leaves passes it."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from io import BytesIO
from typing import Any
from urllib.parse import unquote_plus, urlsplit

from dlt.sources.helpers.requests import Client
from dlt.sources.helpers.rest_client import auth as dlt_auth
from requests import PreparedRequest, RequestException, Response, Session
from requests.adapters import HTTPAdapter

from memorix_cli.errors import CommandError
from memorix_cli.pipelines.allowance import Secrets, checked_origin, without_query
from memorix_data.format.limits import MIB
from memorix_data.metadata.pipelines.shapes import ApiKey, Basic, Bearer, OAuth2, Secret, Source

ATTEMPTS = 5
FIRST_PAUSE = 0.5
_LONGEST_PAUSE = 3600
_SILENCE = 60
PAGE_MIB = 256
Admit = Callable[[PreparedRequest], None]


class _Gate(HTTPAdapter):
    """`admit` refuses a request or adds its credentials. It gets a copy, so no redirect inherits them."""

    def __init__(self, admit: Admit) -> None:
        super().__init__()
        self._admit = admit

    def send(self, request: PreparedRequest, *arguments: Any, **options: Any) -> Response:
        outgoing = request.copy()
        self._admit(outgoing)
        # The session takes no cookie from this copy. One may stand for a secret, and cookies know no ports.
        response = Response()
        with super().send(outgoing, *arguments, **options) as received:
            response.status_code, response.headers = received.status_code, received.headers
            response.raw = _body(received)
        response.request, response.url = request, request.url or ""
        return response


def _body(response: Response) -> BytesIO:
    body = BytesIO()
    for chunk in response.iter_content(MIB):
        body.write(chunk)
        if body.tell() > PAGE_MIB * MIB:
            hint = "Ask the provider for smaller pages, or download it and use `memorix land`."
            raise CommandError(f"The reply has more than {PAGE_MIB} MiB.", hint, "FETCH_FAILED")
    body.seek(0)
    return body


@contextmanager
def session_for(source: Source, secrets: Secrets) -> Iterator[Session]:
    def admit_for_token(request: PreparedRequest) -> None:
        secrets.allowance.require(checked_origin(request.url or ""), secrets.of_auth)

    def admit(request: PreparedRequest) -> None:
        origin = secrets.check_url(request.url or "")
        for name, value in source.headers.items():
            if not isinstance(value, Secret) or secrets.allowance.lists(origin, [value.secret]):
                request.headers[name] = secrets.text(value)
        if sign and secrets.allowance.lists(origin, secrets.of_auth):
            sign(request)

    with ExitStack() as stack:
        sign = _signer(source, secrets, lambda: stack.enter_context(_session(admit_for_token)))
        yield stack.enter_context(_session(admit))


def _session(admit: Admit) -> Session:
    session: Session = Client(
        raise_for_status=False,
        request_timeout=_SILENCE,
        request_max_attempts=ATTEMPTS,
        request_backoff_factor=FIRST_PAUSE,
        request_max_retry_delay=_LONGEST_PAUSE,
    ).session
    # The environment could name a proxy, which is another host, and credentials in .netrc.
    session.trust_env, session.verify = False, os.environ.get("REQUESTS_CA_BUNDLE") or True
    session.headers.update({"User-Agent": "memorix", "Accept": "application/json, */*;q=0.1"})
    for scheme in ("http://", "https://"):
        session.mount(scheme, _Gate(admit))
    return session


def _signer(source: Source, secrets: Secrets, token_session: Callable[[], Session]) -> Any:
    text = secrets.text
    match auth := source.auth:
        case Bearer():
            return dlt_auth.BearerTokenAuth(text(auth.token))
        case Basic():
            return dlt_auth.HttpBasicAuth(text(auth.username), text(auth.password or ""))
        case ApiKey(location="header"):
            return dlt_auth.APIKeyAuth(auth.name, text(auth.api_key))
        case ApiKey():
            return _in_query(auth.name, text(auth.api_key))
        case OAuth2():
            return _with_token(auth, secrets, token_session())
    return None


def _in_query(name: str, key: str) -> Admit:
    def sign(request: PreparedRequest) -> None:
        """A provider's next link may hold the key already."""
        parts = urlsplit(request.url or "")
        if name not in (unquote_plus(each.partition("=")[0]) for each in parts.query.split("&")):
            dlt_auth.APIKeyAuth(name, key, "query")(request)

    return sign


def _with_token(auth: OAuth2, secrets: Secrets, session: Session) -> Admit:
    grant = dlt_auth.OAuth2ClientCredentials(
        access_token_url=auth.access_token_url,
        client_id=secrets.text(auth.client_id),
        client_secret=secrets.text(auth.client_secret),
        access_token_request_data={"scope": auth.scope} if auth.scope else {},
        session=session,
    )

    def sign(request: PreparedRequest) -> None:
        try:
            grant(request)
        except (RequestException, ValueError, TypeError, AttributeError) as error:
            response = getattr(error, "response", None)
            said = "gave no token" if response is None else f"answered {response.status_code}"
            message = f"The token URL {without_query(auth.access_token_url)} {said}."
            raise CommandError(message, None, "FETCH_FAILED") from None
        if grant.access_token:
            secrets.add_token(grant.access_token)

    return sign
