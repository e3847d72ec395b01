"""Configuration. Each setting is also the environment variable `MEMORIX_<NAME>`."""

from pathlib import Path
from typing import Literal

from platformdirs import user_data_path
from pydantic import Field, SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="MEMORIX_", env_ignore_empty=True, frozen=True)

    host: str = "127.0.0.1"
    port: int = Field(default=8080, ge=1, le=65535)
    workers: int = Field(default=1, ge=1)
    demo: bool = False
    mongo_url: SecretStr | None = None
    data_dir: Path = Field(default_factory=lambda: user_data_path("memorix"))
    mongod: Path | None = None
    admin_key: SecretStr | None = None
    log_level: Literal["info", "warning", "error"] = "info"
    queue_size: int = Field(default=10_000, ge=1)
    """The commands that one org may have waiting in one worker."""
