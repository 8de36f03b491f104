"""Use the subscription login of the agent on the host, for a user who has no API key."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from orca.adapters import Adapter
from orca.adapters.logins import Login, Token
from orca.base.errors import OrcaError
from orca.providers.clouds.servers import Cloud
from orca.providers.key_helpers import HelpedKey
from orca.providers.provider import CHATGPT, OutgoingRequest
from orca.providers.routes import Routes

_BETA = "anthropic-beta"


class Subscription:
    """A `Credential` that reads the login anew for each call, and leaves renewing it to the host's agent.

    A refresh token works only once, so using it here would log the host's agent out.
    """

    def __init__(self, login: Login, folder: Path, token: Token) -> None:
        self.token = token
        self.advice = f"run `{login.command}` on the host to renew it"
        self.warn: Callable[[str], None] = lambda message: None
        self._login, self._folder = login, folder

    @property
    def expired(self) -> bool:
        """Whether the token that was read last is out of date."""
        return self.token.expires is not None and self.token.expires < time.time()

    def secrets(self) -> tuple[str, ...]:
        """The token that was read last."""
        return (self.token.value,)

    async def sign(self, request: OutgoingRequest) -> Mapping[str, str]:
        """The newest token, and the headers that go with it. Its beta flags are added to the request's."""
        with suppress(OrcaError):  # the host's agent may be rewriting the file
            self.token = _read(self._login, self._folder) or self.token
        if self.expired:
            self.warn(f"your login has expired; {self.advice}, and this run picks it up")
        headers = {**self._login.headers, **self.token.headers, "authorization": f"Bearer {self.token.value}"}
        flags = f"{request.headers.get(_BETA, '')},{headers.get(_BETA, '')}".replace(" ", "").split(",")
        if any(flags):
            headers[_BETA] = ",".join(dict.fromkeys(filter(None, flags)))
        return headers


def sign_in(routes: Routes, adapter: Adapter, folder: Path) -> None:
    """Let `routes` use the login in the agent's settings `folder`, if there is one and no key."""
    login = adapter.login
    if login is None or routes.clouds or (provider := routes.families[login.family]).credential:
        return
    if provider.name == login.family and (token := _read(login, folder)):  # a gateway gets no login
        if login.family == "openai":
            url = CHATGPT if provider.vendor else provider.url
            provider = replace(provider, url=url, dialects=("openai-responses",))
        routes.families[login.family] = replace(provider, credential=Subscription(login, folder, token))


def subscription_of(routes: Routes | None, adapter: Adapter) -> Subscription | None:
    """The login that the agent's calls go out with, if they do."""
    credential = routes.families[adapter.login.family].credential if routes and adapter.login else None
    return credential if isinstance(credential, Subscription) else None


def fetch_keys(routes: Routes) -> None:
    """Run the key helpers now, so that one that fails or asks the user does so before the agent starts."""
    for provider in routes.families.values():
        if isinstance(provider.credential, HelpedKey):
            provider.credential.key()
    for cloud in [routes.named[kind] for kind in routes.clouds] or [routes.families["anthropic"]]:
        if isinstance(cloud, Cloud):
            cloud.check()


def require_access(routes: Routes, adapter: Adapter) -> None:
    """Refuse to start without a key or a valid login, because nobody can log in from inside a sandbox."""
    if routes.clouds:
        return
    if (subscription := subscription_of(routes, adapter)) and subscription.expired:
        raise OrcaError(f"your {adapter.program} login has expired", subscription.advice)
    if (login := adapter.login) and login.family not in routes.reachable():
        hint = f"run `{login.command}` on the host and log in, or set {login.family.upper()}_API_KEY"
        raise OrcaError(f"there is no key or login for {adapter.program}", hint)


def _read(login: Login, folder: Path) -> Token | None:
    if value := os.environ.get(login.variable or "", "").strip():
        return Token(value)
    path = folder / login.file
    try:
        token = login.parse(json.loads(_from_keychain(login) or path.read_bytes()))
        if not all(text.isascii() and text.isprintable() for text in (token.value, *token.headers.values())):
            raise ValueError
    except (FileNotFoundError, KeyError):  # the file holds other things too
        return None
    except (OSError, ValueError, TypeError, AttributeError, IndexError):
        raise OrcaError(
            f"cannot read the login in {path}", f"run `{login.command}` and log in again"
        ) from None
    return token


def _from_keychain(login: Login) -> bytes:
    if sys.platform == "darwin" and login.keychain:
        command = ["security", "find-generic-password", "-s", login.keychain, "-w"]
        return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True).stdout
    return b""
