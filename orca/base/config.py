"""The user's config file: gateways, providers and prices. It is never read from a project."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, ValidationError

from orca.base.dirs import config_dir, write_private
from orca.base.errors import OrcaError, UsageError

_Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]*$")]
_Key = Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^[ -~]+$")]
_Dollars = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)


class GatewayConfig(BaseModel):
    """One server for every model."""

    model_config = ConfigDict(extra="allow", defer_build=True)  # OrcaReplay keeps more keys here

    url: str
    api_key: _Key | None = Field(default=None, repr=False)
    api_key_env: str | None = None


class ProviderConfig(GatewayConfig):
    """A named server. `NAME/model` is routed to it, and so is any model that matches `models`."""

    model_config = ConfigDict(extra="forbid")

    api: Literal[
        "anthropic", "openai", "openai-responses", "azure", "gemini", "bedrock", "mantle", "vertex", "foundry"
    ] = "openai"
    models: list[str] = []


class Price(_Section):
    """US dollars for a million tokens. A cache price that is left out is the input price."""

    input: _Dollars
    output: _Dollars
    cache_read: _Dollars | None = None
    cache_write: _Dollars | None = None


class Config(_Section):
    """The contents of config.json."""

    gateway: GatewayConfig | None = None
    providers: dict[_Name, ProviderConfig] = {}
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
        hint = "correct it, or remove it and run `orca setup`"
        raise OrcaError(f"{path}: {_explain(error)}", hint) from None


def checked_config(draft: dict[str, Any]) -> Config:
    """Validate the config that `orca setup` is about to save."""
    try:
        return Config.model_validate(draft)
    except ValidationError as error:
        raise UsageError(_explain(error), "see `orca help setup`") from None


def _explain(error: ValidationError) -> str:
    """Describe a validation error without quoting the value, which may be an API key."""
    first = error.errors()[0]
    where, said = ".".join(str(part) for part in first["loc"] if part != "[key]"), first["msg"]
    if first["type"] == "string_pattern_mismatch":
        is_name = first["loc"][-1] == "[key]"
        said = "a name has only letters, digits and _.-" if is_name else "a key is one line of plain ASCII"
    elif first["type"] == "extra_forbidden":
        said = "there is no such key"
    return f"{where}: {said}" if where else said


def save_config(config: Config) -> None:
    """Write the config so that only the user can read it."""
    write_private(config_path(), config.model_dump_json(indent=2, exclude_defaults=True).encode() + b"\n")
