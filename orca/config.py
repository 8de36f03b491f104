"""The user's own config file: gateways, providers and prices. A project has no say in it."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from orca.dirs import config_dir
from orca.errors import OrcaError
from orca.files import write_private


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)


class Gateway(BaseModel):
    """One server for every model."""

    model_config = ConfigDict(extra="allow", defer_build=True)  # OrcaReplay keeps more keys here

    url: str
    api_key: str | None = Field(default=None, repr=False)
    api_key_env: str | None = None


class Provider(Gateway):
    """A named server. `NAME/model` is routed to it, and so is any model that matches `models`."""

    model_config = ConfigDict(extra="forbid")

    api: Literal["anthropic", "openai", "openai-responses", "azure", "gemini"] = "openai"
    models: list[str] = []


class Price(_Section):
    """US dollars for a million tokens. A cache price that is left out is the input price."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cache_read: float | None = Field(default=None, ge=0)
    cache_write: float | None = Field(default=None, ge=0)


class Config(_Section):
    """config.json."""

    gateway: Gateway | None = None
    providers: dict[str, Provider] = {}
    models: list[str] = []
    """What `orca compare` uses without --models."""
    prices: dict[str, Price] = {}


def config_path() -> Path:
    """Where the file is, whether or not it exists."""
    return config_dir() / "config.json"


def load_config() -> Config:
    """The user's config; empty if there is none. A broken one is an error, never an empty config."""
    path = config_path()
    try:
        return Config.model_validate_json(path.read_text(encoding="utf-8-sig").strip() or "{}")
    except FileNotFoundError:
        return Config()
    except UnicodeDecodeError as error:
        raise OrcaError(f"{path} is not UTF-8", "save it as UTF-8") from error
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        cause = f"{where}: {first['msg']}" if where else first["msg"]
        raise OrcaError(f"{path}: {cause}", "correct it, or remove it and run `orca setup`") from None


def save_config(config: Config) -> None:
    """Write the config so that only the user can read it."""
    write_private(config_path(), config.model_dump_json(indent=2, exclude_defaults=True).encode() + b"\n")
