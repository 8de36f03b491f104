"""Turn an agent's call into the request that leaves the host. No I/O."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field

from orca.proxy.calls import Call
from orca.proxy.credentials import own_auth, without_auth
from orca.proxy.routes import Endpoint, Route
from orca.wire import Dialect, WireError, dialect_named
from orca.wire.model import Json, Request
from orca.wire.translate import Translation

_ANTHROPIC_VERSION = "2023-06-01"


@dataclass(frozen=True)
class Outgoing:
    """A request for an upstream. `secrets` are the host's credentials on it."""

    endpoint: Endpoint
    url: str
    headers: Mapping[str, str] = field(repr=False)
    body: bytes = field(repr=False)
    secrets: tuple[str, ...] = field(repr=False)
    route: Route | None = None
    translation: Translation | None = None


@dataclass(frozen=True)
class Swap:
    """A fork's change of model. Side calls, and the other models that the recording used, are left alone."""

    route: Route
    spared: frozenset[str]

    def applies(self, request: Request, side: bool) -> bool:
        """Whether this request goes to the new model."""
        return not side and request.model not in self.spared


def as_it_is(call: Call, endpoint: Endpoint, *, agent_auth: bool) -> Outgoing:
    """The same request. If `agent_auth`, credentials that the agent brought take the place of the host's."""
    url, headers = endpoint.url_for(call.target), without_auth(call.headers)
    if agent_auth and (brought := own_auth(call.headers)):
        return Outgoing(endpoint, url, {**headers, **brought}, call.body, ())
    signed, secrets = _sign(endpoint, headers)
    return Outgoing(endpoint, url, signed, call.body, secrets)


def rerouted(call: Call, dialect: Dialect, document: Json, request: Request, route: Route) -> Outgoing:
    """The request for another model, in that model's own dialect."""
    translation = None
    if route.dialect == dialect.name:
        target, body = dialect.with_model(call.target, document, route.model)
        if dialect.family != "gemini":  # the agent's own prefix and query were meant for another server
            target = f"/v1{dialect.path}"
        headers = _without_long_context(without_auth(call.headers))
    else:
        spoken = dialect_named(route.dialect)
        if spoken is None:
            raise WireError(f"orca does not speak {route.dialect}")
        translation = Translation(request, spoken, route.model)
        target, body, headers = (
            f"/v1{translation.path}",
            translation.body,
            {"content-type": "application/json"},
        )
        if spoken.family == "anthropic":
            headers["anthropic-version"] = _ANTHROPIC_VERSION
    signed, secrets = _sign(route.endpoint, headers)
    url, data = route.endpoint.url_for(target), json.dumps(body, separators=(",", ":")).encode()
    return Outgoing(route.endpoint, url, signed, data, secrets, route, translation)


def _sign(endpoint: Endpoint, headers: dict[str, str]) -> tuple[dict[str, str], tuple[str, ...]]:
    if endpoint.credential is None:
        return headers, ()
    return endpoint.credential.sign(headers), (endpoint.credential.secret(),)


def _without_long_context(headers: dict[str, str]) -> dict[str, str]:
    """The long-context beta belongs to the recorded model, and another may refuse it."""
    flags = [flag.strip() for flag in headers.pop("anthropic-beta", "").split(",")]
    kept = ",".join(flag for flag in flags if flag and not flag.startswith("context-1m"))
    return {**headers, "anthropic-beta": kept} if kept else headers
