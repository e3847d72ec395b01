"""The shapes in which a source, a pipeline and a schedule run."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, ConfigDict, Discriminator, Field, Tag, model_validator

from memorix_data.format.shapes import Shape, Text
from memorix_data.format.values import Json
from memorix_data.metadata.pipelines.cron import checked_line, checked_zone
from memorix_data.metadata.pipelines.origins import origin_of

SECRET_NAME = re.compile(r"[A-Za-z0-9_]{1,100}")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


def _url(text: str) -> str:
    origin_of(text)
    return text


def _base_url(text: str) -> str:
    if "?" in text or "#" in text:
        raise ValueError("a base URL has no query; give a step `params`")
    return _url(text)


def _secret_name(text: str) -> str:
    if not SECRET_NAME.fullmatch(text):
        raise ValueError("a secret's name is 1 to 100 letters, digits and '_'")
    return text


def _header_name(text: str) -> str:
    if not _HEADER_NAME.fullmatch(text) or text.lower() == "host":
        raise ValueError("expected the name of a header, other than Host")
    return text


def _header_value(value: "str | Secret") -> "str | Secret":
    if isinstance(value, str) and not (value.isascii() and value.isprintable()):
        raise ValueError("a header holds only printable ASCII")
    return value


def _parameter(value: Json) -> Json:
    if any(isinstance(each, dict | list) for each in (value if isinstance(value, list) else [value])):
        raise ValueError("expected text, a number, a boolean or an array of them; a secret goes in `auth`")
    return value


class _Part(Shape):
    model_config = ConfigDict(defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, value: Json) -> Json:
        return {k: each for k, each in value.items() if each is not None} if type(value) is dict else value


class _Entry(_Part):
    id: Any = None
    name: Any = None
    description: Any = None
    notes: Any = None


class Secret(_Part):
    secret: Annotated[str, AfterValidator(_secret_name)]

    @model_validator(mode="before")
    @classmethod
    def _is_named(cls, value: Json) -> Json:
        if not isinstance(value, dict):
            raise ValueError('expected {"secret": "NAME"}: a pack holds no secret\'s value')
        return value


TextOrSecret = Annotated[
    Annotated[str, Tag("Text")] | Annotated[Secret, Tag("Secret")],
    Discriminator(lambda value: "Secret" if isinstance(value, dict) else "Text"),
]
HeaderName = Annotated[str, AfterValidator(_header_name)]


class Bearer(_Part):
    type: Literal["bearer"]
    token: Secret


class Basic(_Part):
    type: Literal["basic"]
    username: TextOrSecret
    password: Secret | None = None


class ApiKey(_Part):
    type: Literal["api-key"]
    api_key: Secret
    name: HeaderName = "Authorization"
    location: Literal["header", "query"] = "header"


class OAuth2(_Part):
    """The client credentials grant."""

    type: Literal["oauth2"]
    access_token_url: Annotated[str, AfterValidator(_url)]
    client_id: TextOrSecret
    client_secret: Secret
    scope: Text | None = None


Auth = Bearer | Basic | ApiKey | OAuth2


class Source(_Entry):
    # A source also describes a provider to other tools, whether or not anything fetches from it.
    model_config = ConfigDict(extra="ignore")
    base_url: Annotated[str, AfterValidator(_base_url)]
    headers: dict[HeaderName, Annotated[TextOrSecret, AfterValidator(_header_value)]] = Field({})
    auth: Annotated[Auth, Field(discriminator="type")] | None = None


class SinglePage(_Part):
    type: Literal["single_page"]


class HeaderLink(_Part):
    type: Literal["header_link"]


class JsonLink(_Part):
    type: Literal["json_link"]
    next_url_path: Text = "next"


class Cursor(_Part):
    type: Literal["cursor"]
    cursor_path: Text
    cursor_param: Text = "cursor"
    has_more_path: Text | None = None
    stop_after_empty_page: bool = False


class Offset(_Part):
    type: Literal["offset"]
    limit: Annotated[int, Field(ge=1)] = 100
    offset_param: Text = "offset"
    limit_param: Text = "limit"
    total_path: Text | None = None
    has_more_path: Text | None = None


class PageNumber(_Part):
    type: Literal["page_number"]
    base_page: Annotated[int, Field(ge=0)] = 1
    page_param: Text = "page"
    total_path: Text | None = None
    has_more_path: Text | None = None


Paginate = SinglePage | HeaderLink | JsonLink | Cursor | Offset | PageNumber


class Incremental(_Part):
    param: Text
    path: Text


class Sync(_Part):
    max_deletes: Annotated[int, Field(ge=0)]


class Land(_Entry):
    land: Text
    items: Text | None = None
    identity_path: Text | Annotated[list[Text], Field(min_length=1, max_length=32)] | None = None
    title_path: Text | None = None
    paginate: Annotated[Paginate, Field(discriminator="type")] | None = None
    params: dict[Text, Annotated[Any, AfterValidator(_parameter)]] = Field({})
    observed_at_path: Text | None = None
    incremental: Incremental | None = None
    sync: Sync | None = None


class Complete(_Entry):
    complete: Text


class Discover(_Entry):
    discover: Text


class Analytics(_Entry):
    analytics: Text


Step = Land | Complete | Discover | Analytics
STEPS: dict[str, type[Step]] = {
    "land": Land,
    "complete": Complete,
    "discover": Discover,
    "analytics": Analytics,
}


def verb_of(step: Json) -> str | None:
    """The key that says what a step does."""
    return next((verb for verb in STEPS if isinstance(step, dict) and step.get(verb) is not None), None)


class Pipeline(_Entry):
    model_config = ConfigDict(extra="ignore")
    steps: list[Any] = Field(min_length=1, max_length=100)


class Schedule(_Entry):
    pipeline_id: Text
    cron: Annotated[str, Field(max_length=500), AfterValidator(checked_line)]
    time_zone: Annotated[str, AfterValidator(checked_zone)] = "UTC"
