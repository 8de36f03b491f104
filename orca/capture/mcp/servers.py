"""A server's entry in a config, in the spelling of Claude Code or of Codex. No I/O."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal
from urllib.parse import parse_qsl, urlsplit

from orca.base.errors import OrcaError
from orca.redact.placeholder import PLACEHOLDER
from orca.workspace.ignored.secrets import secrets_of

Transport = Literal["stdio", "http", "sse"]
TRANSPORTS: dict[str, Transport] = {
    "stdio": "stdio",
    "sse": "sse",
    **dict.fromkeys(("http", "streamable-http", "streamable_http", "streamableHttp"), "http"),
}
_LOGINS = ("headersHelper", "http_headers_helper", "oauth", "oauth_resource", "scopes", "auth")
_CONNECTION = (
    *("type", "command", "args", "env", "env_vars", "cwd", "url", "headers", "http_headers"),
    *("env_http_headers", "bearer_token", "bearer_token_env_var", *_LOGINS),
)
_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")
_SCHEME = re.compile(r"^(basic|bearer|token) +", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class ServerConfig:
    """How to reach one server. Only its `transport`, `source` and `settings` are ever written down."""

    transport: Transport
    source: str
    """The file or flag that it came from."""
    argv: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    cwd: str | None = None
    url: str = ""
    headers: dict[str, str] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    """The rest of its entry, which is for the agent: time-outs, lists of tools."""
    unset: list[str] = field(default_factory=list)
    """The variables that it asks for and did not get."""
    logs_in: bool = False

    @property
    def is_redacted(self) -> bool:
        """Whether it came from a recorded command line that has lost its secrets."""
        words = (*self.argv, *self.env.values(), self.url, *self.headers.values())
        return any(map(PLACEHOLDER.search, words))

    def secrets(self) -> Iterator[str]:
        """The values to keep out of the trace, should the server or a tool print them."""
        parts = urlsplit(self.url)
        options = zip(self.argv, self.argv[1:], strict=False)
        named = [
            *self.env.items(),
            *((name, _SCHEME.sub("", value)) for name, value in self.headers.items()),
            *parse_qsl(parts.query),
            *((flag, value) for flag, value in options if flag.startswith("--") and "=" not in flag),
            *(("", word) for word in self.argv if "://" in word),
            *((word.partition("=")[0], word.partition("=")[2]) for word in self.argv),
        ]
        for name, value in named:
            yield from secrets_of(name, value)


def read_server(
    name: str, entry: object, source: str, env: Mapping[str, str], *, expand: bool
) -> ServerConfig:
    """`env` holds the variables that the entry may name. With `expand`, `${NAME}` is one way to."""
    reader = _EntryReader(name, entry, source, env, expand)
    kind = reader.text("type") or ("http" if "url" in reader.table else "stdio")
    if kind not in TRANSPORTS:
        raise reader.error(f"has the type {kind}, and orca records stdio, http and sse")
    command, url = reader.text("command"), reader.text("url")
    if not (command if kind == "stdio" else url):
        raise reader.error(f"has no {'command' if kind == 'stdio' else 'url'}")
    try:
        urlsplit(url)
    except ValueError:
        raise reader.error("has a url that is not well-formed") from None
    headers = reader.texts_by_name("headers") | reader.texts_by_name("http_headers")
    headers |= {
        header: reader.variable(var) for header, var in reader.texts_by_name("env_http_headers").items()
    }
    if variable := reader.text("bearer_token_env_var"):
        headers["authorization"] = f"Bearer {reader.variable(variable)}"
    passed = {variable: reader.variable(variable) for variable in reader.texts("env_vars")}
    return ServerConfig(
        transport=TRANSPORTS[kind],
        source=source,
        argv=[command, *reader.texts("args")] if kind == "stdio" else [],
        env={var: value for var, value in passed.items() if value} | reader.texts_by_name("env"),
        cwd=reader.text("cwd") or None,
        url=url,
        headers={header.lower(): value.strip() for header, value in headers.items() if value},
        settings=settings_of(reader.table),
        unset=reader.unset,
        logs_in=any(key in reader.table for key in _LOGINS),
    )


def settings_of(entry: Mapping[str, Any]) -> dict[str, Any]:
    """An entry without all that says where the server is and how to log in to it."""
    return {key: value for key, value in entry.items() if key not in _CONNECTION and value is not None}


def says_where(entry: Mapping[str, Any]) -> bool:
    """Whether an entry, or a part of one, has more than settings."""
    return not entry.keys().isdisjoint(_CONNECTION)


class _EntryReader:
    """Reads fields, and says which one is wrong without quoting its value."""

    def __init__(self, name: str, entry: object, source: str, env: Mapping[str, str], expand: bool) -> None:
        self.unset: list[str] = []
        self._what = f"the MCP server {name} in {source}"
        self._env = env
        self._expand = expand
        if not isinstance(entry, dict):
            raise self.error("is not an object")
        self.table: dict[str, Any] = entry

    def error(self, problem: str) -> OrcaError:
        return OrcaError(f"{self._what} {problem}", "mend its entry, or remove it")

    def variable(self, name: str, default: str | None = None) -> str:
        if name not in self._env and default is None:
            self.unset.append(name)
        return self._env.get(name) or default or ""

    def text(self, key: str) -> str:
        return self._text(key, self.table.get(key) or "")

    def texts(self, key: str) -> list[str]:
        if not isinstance(values := self.table.get(key) or [], list):
            raise self.error(f"needs a list as its {key}")
        return [self._text(key, value) for value in values]

    def texts_by_name(self, key: str) -> dict[str, str]:
        if not isinstance(values := self.table.get(key) or {}, dict):
            raise self.error(f"needs names and values as its {key}")
        return {name: self._text(key, value) for name, value in values.items()}

    def _text(self, key: str, value: object) -> str:
        if isinstance(value, int | float):
            return str(value).lower()
        if not isinstance(value, str) or "\0" in value:
            raise self.error(f"has something other than text in its {key}")
        return _VARIABLE.sub(lambda found: self.variable(*found.groups()), value) if self._expand else value
