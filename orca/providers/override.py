"""A fork's change of model: which calls it applies to, and what is sent in their place. No I/O."""

import json
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from orca.net.http import HttpRequest
from orca.providers.provider import OutgoingRequest, Provider, api_headers
from orca.providers.routes import Route
from orca.record.flow import ModelFlow
from orca.wire.deltas import Open
from orca.wire.dialect import CHAT, RESPONSES, Dialect, dialect_named
from orca.wire.echo import Echoes, put_back
from orca.wire.envelopes import unwrapped
from orca.wire.fitting import FittedRequest
from orca.wire.model import Request, ToolCall, WireError
from orca.wire.refusals import is_too_long, learn
from orca.wire.shape import dumps, loads
from orca.wire.traits import Traits, traits_of
from orca.wire.translate import Translation


class LiveCall(NamedTuple):
    """A model call that is ready to be signed. It has a `route` if its model is not the agent's choice."""

    model: str
    provider: Provider
    request: OutgoingRequest
    route: Route | None = None
    translation: Translation | None = None
    fitted: FittedRequest | None = None

    @property
    def dropped(self) -> list[str]:
        """What the model was not sent of the agent's request, nor the agent of its reply."""
        return [what for step in (self.translation, self.fitted) if step for what in step.dropped]


@dataclass
class ModelOverride:
    """`route` replaces the recording's `main` model. Its other models, `spared`, stay as they are.

    `main` is empty if the agent's model is not known beforehand. `route` then replaces any model.
    """

    route: Route
    main: str
    spared: frozenset[str] = frozenset()
    _traits: Traits = field(init=False)
    _echoes: Echoes = field(init=False, default_factory=dict)

    def __post_init__(self) -> None:
        self._traits = traits_of(self.route.model)

    def applies(self, request: Request, side: bool) -> bool:
        """A model that the recording never used is taken for a small helper unless it is offered tools."""
        if side or request.model in self.spared:
            return False
        return self.main in (request.model, "") or bool(request.tools)

    def prepare(self, flow: ModelFlow, *, portable: bool) -> LiveCall:
        """The call to the new model. Raises `WireError` if the request cannot be translated.

        Within one API only the model's name changes, and what its traits require. For another API, or if
        `portable`, the request is written anew with only the options that every model of that API takes.
        """
        route, translation = self._route_for(flow.request), None
        if not (spoken := dialect_named(route.dialect)):
            raise WireError(f"orca does not speak {route.dialect}")
        if spoken is flow.dialect and not portable:
            body, headers = unwrapped(flow.request, flow.document, flow.http.headers)
            target, body = spoken.with_model(flow.http.target, body, route.model)
            # The agent's prefix and query were meant for another server, unless both servers are Azure.
            if not (target.startswith("/openai/") and route.provider.azure):
                target = _versioned(spoken, spoken.path_for(route.model, flow.request.stream))
            headers = _without_long_context(headers)
            if spoken is CHAT and self._echoes:  # its reasoning is in fields that few agents know
                put_back(spoken.name, body := loads(dumps(body)), self._echoes)
        else:
            translation = Translation(flow.request, spoken, route.model, self._echoes)
            target, body = _versioned(spoken, translation.path), translation.body
            headers = {"content-type": "application/json", **api_headers(spoken.family)}
        fitted = FittedRequest(spoken, body, headers, self._traits)
        data = json.dumps(fitted.body, separators=(",", ":")).encode()
        http = HttpRequest("POST", None, target, fitted.headers, data)
        request = route.provider.prepare(http, route.model, agent_auth=False)
        return LiveCall(route.name, route.provider, request, route, translation, fitted)

    def mend(self, flow: ModelFlow, call: LiveCall, refusal: str) -> LiveCall | None:
        """What to send in place of a refused call, if anything. May raise `WireError`.

        What the refusal names is mended for the rest of the fork. If it names nothing, this one request
        is tried in the portable form: the agent chose its options for the recorded model.
        """
        assert call.fitted
        self._traits = learn(self._traits, refusal, call.fitted)
        again = self.prepare(flow, portable=call.translation is not None)
        if again.request != call.request:
            return again
        return None if call.translation or is_too_long(refusal) else self.prepare(flow, portable=True)

    def answered(self, flow: ModelFlow, call: LiveCall) -> None:
        """Keep the reasoning of a Chat reply that was not translated. A translation keeps its own."""
        if flow.dialect is CHAT and not call.translation:
            for delta in CHAT.reader().read(200, flow.reply_text):
                if isinstance(delta, Open) and isinstance(delta.block, ToolCall) and delta.echo:
                    self._echoes[delta.block.id] = delta.echo

    def _route_for(self, request: Request) -> Route:
        route, server = self.route, self.route.provider
        has_responses = RESPONSES.name in server.dialects and "/deployments/" not in server.url
        if request.tools and self._traits.tools_need_responses and has_responses:
            return replace(route, dialect=RESPONSES.name)
        return route


def _versioned(dialect: Dialect, path: str) -> str:
    return {"gemini": "/v1beta", "bedrock": ""}.get(dialect.family, "/v1") + path


def _without_long_context(headers: dict[str, str]) -> dict[str, str]:
    """The long-context beta belongs to the recorded model, and another may refuse it."""
    flags = [flag.strip() for flag in headers.pop("anthropic-beta", "").split(",")]
    kept = ",".join(flag for flag in flags if flag and not flag.startswith("context-1m"))
    return {**headers, "anthropic-beta": kept} if kept else headers
