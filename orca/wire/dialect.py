"""The APIs that orca understands, and which of them a path belongs to."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from urllib.parse import quote, unquote

from orca.wire.anthropic import parse as anthropic
from orca.wire.chat import parse as chat
from orca.wire.converse import parse as converse
from orca.wire.deltas import ReplyReader, assemble
from orca.wire.gemini import parse as gemini
from orca.wire.model import Json, Reply, Request
from orca.wire.parsing import ItemFold, RequestBuilder
from orca.wire.responses import parse as responses
from orca.wire.shape import Object, as_object, as_text, dumps, without

_DEPLOYMENT = r"(?:/deployments/(?P<model>[^/]+))?"  # Azure names the model in the path
_INVOKE = re.compile(r"/model/(?P<model>[^/]+)/invoke(?P<stream>-with-response-stream)?\Z")
_RAW_PREDICT = re.compile(
    r"/publishers/anthropic/models/(?!count-tokens:)(?P<model>[^/]+):(?:(?P<stream>streamR)|r)awPredict\Z"
)


@dataclass(frozen=True, slots=True)
class Dialect:
    """One model API. `path` is what follows the version in a base URL."""

    name: str
    family: str
    path: str
    route: re.Pattern[str]
    read_request: Callable[[Object, RequestBuilder], Object]
    reader: Callable[[], ReplyReader]
    envelope: Callable[[int, str], Object]
    cloud_routes: tuple[re.Pattern[str], ...] = ()

    def parse_request(self, path: str, body: Json, fold: ItemFold | None = None) -> Request:
        """Parse a request into the form that all APIs share. Raises WireError."""
        body, builder, route = as_object(body), RequestBuilder(fold), self._route(path)
        params = without(self.read_request(body, builder), ("model", "stream"))
        in_path = route.groupdict() if route else {}
        model = unquote(in_path.get("model") or "") or as_text(body.get("model"))
        return builder.request(self.name, model, bool(in_path.get("stream") or body.get("stream")), params)

    def parse_reply(self, status: int, body: str) -> Reply:
        """Parse a reply, streamed or not. A malformed one gives a Reply with `error` set."""
        return assemble(self.reader().read(status, body))

    def error_body(self, status: int, message: str) -> bytes:
        """An error as this API's clients expect it."""
        return dumps(self.envelope(status, message), escaped=True).encode()

    def with_model(self, path: str, body: Json, model: str) -> tuple[str, Json]:
        """Return the path and body of the same call, addressed to another model."""
        body, route = as_object(body), self._route(path)
        if route and route.groupdict().get("model"):
            path = path[: route.start("model")] + quote(model, safe="") + path[route.end("model") :]
            if "model" not in body:
                return path, body
        return path, body | {"model": model}

    def path_for(self, model: str, stream: bool) -> str:
        """`path` for one call, with its query. Gemini's and Converse's depend on the call."""
        if self.family == "bedrock":
            return f"{self.path}/{quote(model, safe='')}/converse{'-stream' if stream else ''}"
        if self.family != "gemini":
            return self.path
        method = "streamGenerateContent?alt=sse" if stream else "generateContent"
        return f"{self.path}/{quote(model, safe='')}:{method}"

    def _route(self, path: str) -> re.Match[str] | None:
        found = (
            route.search(path.partition("?")[0].rstrip("/")) for route in (self.route, *self.cloud_routes)
        )
        return next(filter(None, found), None)


ANTHROPIC = Dialect(
    "anthropic",
    "anthropic",
    "/messages",
    re.compile(r"^(?!.*/threads/).*/messages\Z"),  # OpenAI's Assistants keep messages in threads
    anthropic.read,
    anthropic.MessageReader,
    anthropic.envelope,
    (_INVOKE, _RAW_PREDICT),
)
CHAT = Dialect(
    "openai",
    "openai",
    "/chat/completions",
    re.compile(_DEPLOYMENT + r"/chat/completions\Z"),
    chat.read,
    chat.CompletionReader,
    chat.envelope,
)
RESPONSES = Dialect(
    "openai-responses",
    "openai",
    "/responses",
    re.compile(_DEPLOYMENT + r"/responses\Z"),
    responses.read,
    responses.ResponseReader,
    chat.envelope,
)
GEMINI = Dialect(
    "gemini",
    "gemini",
    "/models",
    re.compile(r"/(?:models|tunedModels)/(?P<model>[^/]+):(?:(?P<stream>streamG)|g)enerateContent\Z"),
    gemini.read,
    gemini.CandidateReader,
    gemini.envelope,
)
CONVERSE = Dialect(
    "bedrock-converse",
    "bedrock",
    "/model",
    re.compile(r"/model/(?P<model>[^/]+)/converse(?P<stream>-stream)?\Z"),
    converse.read,
    converse.ConverseReader,
    converse.envelope,
)

_DIALECTS = (ANTHROPIC, CHAT, RESPONSES, GEMINI, CONVERSE)
_NAMED = {dialect.name: dialect for dialect in _DIALECTS} | {"codex": RESPONSES}


def dialect_for(method: str, path: str, body: bytes | None = None) -> Dialect | None:
    """The API that a model call's path belongs to. None for other calls, such as token counts.

    Bedrock's Invoke has one path for every maker's own format, so there the `body` decides, if it is given.
    """
    if method.upper() != "POST" or (body and _INVOKE.search(path) and b'"anthropic_version"' not in body):
        return None
    return next((dialect for dialect in _DIALECTS if dialect._route(path)), None)


def dialect_named(name: str) -> Dialect | None:
    return _NAMED.get(name)
