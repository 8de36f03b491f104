"""A fork's change of model: which calls it applies to, and what is sent in their place. No I/O."""

import json
from dataclasses import dataclass
from typing import NamedTuple

from orca.net.http import HttpRequest
from orca.providers.provider import OutgoingRequest, Provider, api_headers
from orca.providers.routes import Route
from orca.record.flow import ModelFlow
from orca.wire.dialect import Dialect, dialect_named
from orca.wire.model import Request, WireError
from orca.wire.translate import Translation


class LiveCall(NamedTuple):
    """A model call that is ready to be signed. It has a `route` if its model is not the agent's choice."""

    model: str
    provider: Provider
    request: OutgoingRequest
    route: Route | None = None
    translation: Translation | None = None


@dataclass(frozen=True)
class ModelOverride:
    """`route` replaces the recording's `main` model. Its other models, `spared`, stay as they are."""

    route: Route
    main: str
    spared: frozenset[str] = frozenset()

    def applies(self, request: Request, side: bool) -> bool:
        """A model that the recording never used is taken for a small helper unless it is offered tools."""
        if side or request.model in self.spared:
            return False
        return request.model == self.main or bool(request.tools)

    def prepare(self, flow: ModelFlow, *, portable: bool) -> LiveCall:
        """The call to the new model. Raises `WireError` if the request cannot be translated.

        Within one API only the model's name changes. For another API, or if `portable`, the request is
        written anew with only the options that every model of that API takes.
        """
        route, dialect, translation = self.route, flow.dialect, None
        if route.dialect == dialect.name and not portable:
            target, body = dialect.with_model(flow.http.target, flow.document, route.model)
            # The agent's prefix and query were meant for another server, unless both servers are Azure.
            if not (target.startswith("/openai/") and route.provider.azure):
                target = _versioned(dialect, dialect.path_for(route.model, ":streamG" in target))
            headers = _without_long_context(dict(flow.http.headers))
        elif spoken := dialect_named(route.dialect):
            translation = Translation(flow.request, spoken, route.model)
            target, body = _versioned(spoken, translation.path), translation.body
            headers = {"content-type": "application/json", **api_headers(spoken.family)}
        else:
            raise WireError(f"orca does not speak {route.dialect}")
        http = HttpRequest("POST", None, target, headers, json.dumps(body, separators=(",", ":")).encode())
        request = route.provider.prepare(http, route.model, agent_auth=False)
        return LiveCall(route.name, route.provider, request, route, translation)


def _versioned(dialect: Dialect, path: str) -> str:
    return f"/v1beta{path}" if dialect.family == "gemini" else f"/v1{path}"


def _without_long_context(headers: dict[str, str]) -> dict[str, str]:
    """The long-context beta belongs to the recorded model, and another may refuse it."""
    flags = [flag.strip() for flag in headers.pop("anthropic-beta", "").split(",")]
    kept = ",".join(flag for flag in flags if flag and not flag.startswith("context-1m"))
    return {**headers, "anthropic-beta": kept} if kept else headers
