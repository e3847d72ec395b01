"""Configuration. Each setting is also the environment variable `MEMORIX_<NAME>`."""

import re
from pathlib import Path
from typing import Annotated, Literal

from platformdirs import user_data_path
from pydantic import AfterValidator, BeforeValidator, Field, SecretStr
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

_KNOWN_MODELS = {"minilm": "Xenova/all-MiniLM-L6-v2"}
_DEFAULT_PORTS = {"http": ":80", "https": ":443"}


def _model_sources(value: object) -> object:
    """Reads `minilm,mine=owner/repository,local=/a/folder`."""
    if not isinstance(value, str):
        return value
    sources = {}
    for entry in value.split(","):
        name, _, source = map(str.strip, entry.partition("="))
        source = source or _KNOWN_MODELS.get(name, "")
        if not (name and source):
            raise ValueError(f"expected minilm, NAME=OWNER/REPOSITORY or NAME=/FOLDER, not {entry!r}")
        is_folder = source.startswith((".", "~")) or Path(source).is_absolute()
        sources[name] = str(Path(source).expanduser().absolute()) if is_folder else source
        if is_folder and not Path(sources[name]).is_dir():
            raise ValueError(f"there is no folder {source!r}")
    return sources


def _root_path(text: str) -> str:
    """`memorix`, `/memorix` and `/memorix/` are all `/memorix`. The root is empty."""
    path = f"/{text.strip('/')}".rstrip("/")
    if not re.fullmatch(r"(/(?!\.\.?(/|$))[A-Za-z0-9._~-]+)*", path):
        raise ValueError(f"expected a path like /memorix, of letters, digits and ._~-, not {text!r}")
    return path


def _origins(value: object) -> object:
    """Reads `https://a.example,http://localhost:6274`, and spells each as a browser does."""
    if not isinstance(value, str):
        return value
    origins = []
    for entry in map(str.strip, value.lower().split(",")):
        if not (found := re.fullmatch(r"([a-z][a-z0-9+.-]*)://([][a-z0-9._:-]+)/?", entry)):
            raise ValueError(f"expected an origin like https://app.example, not {entry!r}")
        scheme, host = found.groups()
        origins.append(f"{scheme}://{host.removesuffix(_DEFAULT_PORTS.get(scheme, ''))}")
    return origins


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="MEMORIX_", env_ignore_empty=True, frozen=True)

    host: str = "127.0.0.1"
    port: int = Field(default=8080, ge=1, le=65535)
    root_path: Annotated[str, AfterValidator(_root_path)] = ""
    """The path under which a proxy publishes the service."""
    grpc_port: int | None = Field(default=None, ge=1, le=65535)
    workers: int = Field(default=1, ge=1)
    demo: bool = False
    mongo_url: SecretStr | None = None
    data_dir: Path = Field(default_factory=lambda: user_data_path("memorix"))
    mongod: Path | None = None
    admin_key: SecretStr | None = None
    mcp_origins: Annotated[frozenset[str], NoDecode, BeforeValidator(_origins)] = frozenset()
    """With keys on, the origins beside the service's own whose pages may call `/mcp`."""
    log_level: Literal["info", "warning", "error"] = "info"
    queue_size: int = Field(default=20_000, ge=1)
    """The commands that one org may have waiting in one worker."""
    embedding_models: Annotated[dict[str, str], NoDecode, BeforeValidator(_model_sources)] = {}
    """The models that may load: by the name that packs use, a Hugging Face repository or a folder."""
    vector_cache_mib: int = Field(default=512, ge=0)
    """The memory that one worker may give to cached vectors."""
    keyword_cache_mib: int = Field(default=1024, ge=0)
    """The memory that one worker may give to keyword indexes."""
