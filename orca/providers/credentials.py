"""Keys stay on the host. The agent holds a dummy, and the proxy sets the real header."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

DUMMY_KEY = "orca-recorded"
AUTH_HEADERS = frozenset({"authorization", "x-api-key", "api-key", "x-goog-api-key", "cookie"})
_BETA = "anthropic-beta"


class Credential(Protocol):
    """What proves the user to one origin."""

    def secret(self) -> str:
        """The key or token as it is now, so that it can be kept out of replies and traces."""

    def sign(self, headers: Mapping[str, str]) -> dict[str, str]:
        """`headers`, which hold no auth, with this credential put on."""


@dataclass(frozen=True)
class ApiKey:
    """A key, and the headers that carry it."""

    value: str = field(repr=False)
    carriers: tuple[str, ...] = ("authorization",)

    def secret(self) -> str:
        """The key."""
        return self.value

    def sign(self, headers: Mapping[str, str]) -> dict[str, str]:
        """`headers` with the key put on."""
        bearer = f"Bearer {self.value}"
        return {
            **headers,
            **{name: bearer if name == "authorization" else self.value for name in self.carriers},
        }


def bearing(headers: Mapping[str, str], token: str, extras: Mapping[str, str]) -> dict[str, str]:
    """`headers` with a login's token, and what goes with it. Beta flags add up, and the rest is replaced."""
    signed = {**headers, **extras, "authorization": f"Bearer {token}"}
    flags = ",".join(source.get(_BETA, "") for source in (headers, extras)).replace(" ", "").split(",")
    return signed | {_BETA: ",".join(dict.fromkeys(filter(None, flags)))} if _BETA in signed else signed


def own_auth(headers: Mapping[str, str]) -> dict[str, str]:
    """The auth headers that the agent brought itself, as opposed to the dummy that orca gave it."""
    return {name: value for name, value in headers.items() if name in AUTH_HEADERS and DUMMY_KEY not in value}


def without_auth(headers: Mapping[str, str]) -> dict[str, str]:
    """`headers` less every credential."""
    return {name: value for name, value in headers.items() if name not in AUTH_HEADERS}
