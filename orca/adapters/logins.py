"""Where an agent keeps its user's login on the host. A refresh token is never taken from there."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Token:
    """An access token, and the headers that go with it. `expires` is in seconds since 1970."""

    value: str = field(repr=False)
    expires: float | None = None
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    plan: str = "subscription"


@dataclass(frozen=True, kw_only=True)
class Login:
    """A subscription's login, used when the user has no key for the API `family`."""

    family: str
    file: str
    """The login file's name, in the agent's settings folder."""
    parse: Callable[[Any], Token]
    """Extracts the token from that file's JSON. It may raise any lookup error on malformed input."""
    command: str
    """What the user runs to log in."""
    keychain: str | None = None
    """The macOS Keychain item that holds the same JSON."""
    variable: str | None = None
    """A variable that holds a bare token."""
    headers: Mapping[str, str] = field(default_factory=dict)
