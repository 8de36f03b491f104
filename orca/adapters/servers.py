"""The model servers that an agent's own settings name. Adapters describe them, and the host calls them."""

import io
import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from orca.base.dialling import Dialling
from orca.base.errors import OrcaError
from orca.redact.names import is_secret_name
from orca.redact.redactor import Redactor
from orca.workspace import nofollow
from orca.workspace.paths import part_inside

URL_VARIABLES = {
    "anthropic": ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE"),
    "openai": ("OPENAI_BASE_URL", "OPENAI_API_BASE"),
    "gemini": ("GOOGLE_GEMINI_BASE_URL", "GEMINI_API_BASE"),
}
"""By API family: where the vendor's SDK looks for a base URL, and where LiteLLM does."""
HEADER_VARIABLES = {
    "anthropic": "ANTHROPIC_CUSTOM_HEADERS",
    "openai": "OPENAI_CUSTOM_HEADERS",
    "gemini": "GEMINI_CLI_CUSTOM_HEADERS",
}
_ACCOUNT = {
    "openai-organization": ("OPENAI_ORGANIZATION", "OPENAI_ORG_ID"),
    "openai-project": ("OPENAI_PROJECT", "OPENAI_PROJECT_ID"),
}
_HEADER_NAME = re.compile(r"[a-z0-9!#$%&'*+.^_`|~-]+")
_MAX_DOTENV = 1 << 20


@dataclass(frozen=True, kw_only=True)
class Sources:
    """Where an adapter may look."""

    folder: Path | None
    """The user's settings folder for the agent."""
    project: Path
    env: Mapping[str, str]
    arguments: Sequence[str] = ()
    typed: bool = True
    """Whether the user typed the agent's `arguments`. Those of a suite count as the project's files."""

    def in_project(self, path: Path) -> bool:
        """Whether an agent could have written this file."""
        return part_inside(path, self.project) is not None


@dataclass(frozen=True, kw_only=True)
class KeyHelper:
    """A command that prints a key. The key is used for `seconds`, or until the server refuses it."""

    name: str
    """How messages name it."""
    argv: tuple[str, ...] = field(repr=False)
    seconds: float
    env: Mapping[str, str] = field(repr=False)
    cwd: str | None = None
    is_orcas: bool = False
    """Whether the command is part of orca, and so is trusted wherever orca is installed."""


@dataclass(frozen=True, kw_only=True)
class CloudSettings:
    """What Claude Code's settings say about Bedrock, Vertex and Foundry."""

    env: Mapping[str, str] = field(repr=False)
    """Its variables, with those of its settings."""
    aws_export: str | None = field(default=None, repr=False)
    aws_login: str | None = None
    enforced: bool = False
    """Whether the user's company chose the cloud."""
    unaccepted: OrcaError | None = None
    """Why not to start: the project's files choose a cloud, or a place in one, and the user has not."""


@dataclass(frozen=True, kw_only=True)
class Server:
    """How an agent would call one API family without orca. `url` is None if its settings name none."""

    family: str
    url: str | None = field(default=None, repr=False)
    source: str = ""
    """The setting that names `url`, in words."""
    unversioned: bool = False
    """Whether a call's path follows `url` with no /v1 between."""
    enforced: bool = False
    """Whether the user's company set `url`, so that no flag may replace it."""
    key: str | KeyHelper | None = field(default=None, repr=False)
    key_headers: tuple[str, ...] = ("authorization",)
    vendor_auth: bool = True
    """Whether it gets the vendor's key or the user's login, if it has no `key`."""
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    dialling: Dialling = field(default_factory=Dialling)
    cloud: CloudSettings | None = None
    unsupported: str | None = None
    """A setting that orca cannot follow. The run stops, unless orca was given a server of its own."""


@dataclass(frozen=True)
class ProjectUrl:
    """A base URL in the project's files. It never chooses a server: the user must name the same one."""

    family: str
    url: str = field(repr=False)
    source: str


Found = Server | ProjectUrl


def from_variables(family: str, env: Mapping[str, str]) -> Server:
    """The server that a vendor's SDK would call in this environment."""
    name = next(filter(env.get, URL_VARIABLES[family]), "")
    return Server(family=family, url=env.get(name), source=name, headers=headers_in(family, env))


def headers_in(family: str, env: Mapping[str, str]) -> dict[str, str]:
    """The custom headers that the variables give, one `Name: value` on each line."""
    name = HEADER_VARIABLES[family]
    between = r"[\r\n]+|,(?=\s*[\w-]+:)" if family == "gemini" else r"[\r\n]+"
    lines = [line.partition(":") for line in re.split(between, env.get(name, "")) if line.strip()]
    if not all(colon for _, colon, _ in lines):
        raise OrcaError(f"{name} has a line that is no header", "write each line as Name: value")
    return checked_headers({header: value for header, _, value in lines}, name)


def account_headers(env: Mapping[str, str]) -> dict[str, str]:
    """The organisation and project that go with the user's OpenAI key."""
    given = {header: next(filter(None, map(env.get, names)), "") for header, names in _ACCOUNT.items()}
    return checked_headers(given, "OPENAI_ORGANIZATION or OPENAI_PROJECT")


def checked_headers(headers: Mapping[str, object], source: str) -> dict[str, str]:
    """Headers by lower-case name, less the empty ones. An error quotes nothing, since one may be a key."""
    clean = {name.strip().lower(): str(value).strip() for name, value in headers.items()}
    if not all(_HEADER_NAME.fullmatch(name) and value.isprintable() for name, value in clean.items()):
        hint = "a name has only letters, digits and dashes, and a value is one line"
        raise OrcaError(f"{source} holds a header that cannot be sent", hint)
    return {name: value for name, value in clean.items() if value}


def secret_values(named: Mapping[str, str]) -> list[str]:
    """The credentials among headers or parameters, each without a scheme such as Bearer."""
    return [
        value.rpartition(" ")[2]
        for name, value in named.items()
        if not value.isdecimal() and (is_secret_name(name) or Redactor().text(value) != value)
        if name not in HEADER_VARIABLES.values()
    ]


def read_dotenv(path: Path) -> dict[str, str]:
    """The variables that a file such as `.env` sets, if it says anything of a model server."""
    path = Path(os.path.realpath(path))  # the packages of one repository often link to one such file
    data = nofollow.read_path(path.parent, os.fsencode(path.name), _MAX_DOTENV) or b""
    if not (b"BASE" in data or b"VERTEX" in data):
        return {}
    from dotenv import dotenv_values

    values = dotenv_values(stream=io.StringIO(data.decode("utf-8-sig", "replace"), newline=None))
    return {variable: value for variable, value in values.items() if value}


def dotenv_urls(
    sources: Sources, files: Sequence[str] = (".env",), families: Collection[str] = tuple(URL_VARIABLES)
) -> Iterator[Found]:
    """The base URLs in the project's `.env` files. orca's variables would hide them from the program."""
    for file in files:
        values = read_dotenv(sources.project / file)
        for family in families:
            names = URL_VARIABLES[family]
            name = next(filter(values.get, names), None)
            if name and not any(map(sources.env.get, names)):  # an exported variable wins without orca too
                yield ProjectUrl(family, values[name], f"{name} in {file}")
