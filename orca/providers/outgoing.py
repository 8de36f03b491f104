"""Turn an agent's call into the request that leaves the host. No I/O."""

import json
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from urllib.parse import quote

from orca.net.http import HttpRequest
from orca.providers.credentials import own_auth, without_auth
from orca.providers.routes import Endpoint, Route
from orca.wire.dialect import Dialect, dialect_named
from orca.wire.model import Json, Request, WireError
from orca.wire.translate import Translation

ANTHROPIC_VERSION = "2023-06-01"
_DEPLOYMENT = re.compile(r"(?<=/openai/deployments/)[^/?]+")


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
class ModelOverride:
    """A fork's change of model: `route` replaces `main`. `spared` are the recording's other models."""

    route: Route
    main: str
    spared: frozenset[str] = frozenset()

    def applies(self, request: Request, side: bool) -> bool:
        """A model that the recording never used is taken for a small helper unless it is offered tools."""
        if side or request.model in self.spared:
            return False
        return request.model == self.main or bool(request.tools)


def as_it_is(call: HttpRequest, endpoint: Endpoint, *, agent_auth: bool) -> Outgoing:
    """The same request. If `agent_auth`, credentials that the agent brought take the place of the host's."""
    url, headers = endpoint.url_for(call.target), without_auth(call.headers)
    if agent_auth and (brought := own_auth(call.headers)):
        return Outgoing(endpoint, url, {**headers, **brought}, call.body, ())
    signed, secrets = _sign(endpoint, headers)
    return Outgoing(endpoint, url, signed, call.body, secrets)


def renamed(call: HttpRequest, dialect: Dialect, document: Json, route: Route) -> Outgoing:
    """The request for another model of the same API. Nothing changes but the name."""
    target, body = dialect.with_model(call.target, document, route.model)
    # The agent's prefix and query were meant for another server, unless both are Azure and its api-version.
    if not (target.startswith("/openai/") and route.endpoint.azure):
        target = _target(dialect, dialect.path_for(route.model, ":streamG" in target))
    return _routed(route, target, _without_long_context(without_auth(call.headers)), body)


def translated(request: Request, route: Route) -> Outgoing:
    """The request for another model, written anew with only what every model of its API takes."""
    spoken = dialect_named(route.dialect)
    if spoken is None:
        raise WireError(f"orca does not speak {route.dialect}")
    translation, headers = Translation(request, spoken, route.model), {"content-type": "application/json"}
    if spoken.family == "anthropic":
        headers["anthropic-version"] = ANTHROPIC_VERSION
    outgoing = _routed(route, _target(spoken, translation.path), headers, translation.body)
    return replace(outgoing, translation=translation)


def without_tools(document: Json, kinds: Collection[str]) -> Json:
    """A Responses request that offers no tool of these types, at its top or in an item of its input."""
    if not isinstance(document, dict):
        return document
    kept = dict(document)
    if isinstance(tools := kept.get("tools"), list):
        kept["tools"] = [t for t in tools if not (isinstance(t, dict) and str(t.get("type")) in kinds)]
    if isinstance(items := kept.get("input"), list):
        kept["input"] = [without_tools(item, kinds) for item in items]
    return kept


def _target(dialect: Dialect, path: str) -> str:
    return f"/v1beta{path}" if dialect.family == "gemini" else f"/v1{path}"


def _routed(route: Route, target: str, headers: dict[str, str], body: Json) -> Outgoing:
    signed, secrets = _sign(route.endpoint, headers)
    # Azure goes by the deployment in the URL, and would answer with another model than the one in the body.
    url = _DEPLOYMENT.sub(quote(route.model, safe=""), route.endpoint.url_for(target))
    return Outgoing(
        route.endpoint, url, signed, json.dumps(body, separators=(",", ":")).encode(), secrets, route
    )


def _sign(endpoint: Endpoint, headers: dict[str, str]) -> tuple[dict[str, str], tuple[str, ...]]:
    if endpoint.credential is None:
        return headers, ()
    return endpoint.credential.sign(headers), (endpoint.credential.secret(),)


def _without_long_context(headers: dict[str, str]) -> dict[str, str]:
    """The long-context beta belongs to the recorded model, and another may refuse it."""
    flags = [flag.strip() for flag in headers.pop("anthropic-beta", "").split(",")]
    kept = ",".join(flag for flag in flags if flag and not flag.startswith("context-1m"))
    return {**headers, "anthropic-beta": kept} if kept else headers
