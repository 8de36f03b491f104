"""Answers from the network."""

import asyncio
import json
import random
import re
from collections.abc import AsyncIterator, Awaitable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import replace

from orca.net.http import HttpRequest
from orca.net.upstream import Refused, Upstream, UpstreamError, UpstreamReply
from orca.permissions import Permissions
from orca.providers.budget import Budget
from orca.providers.outgoing import ModelOverride, Outgoing, as_it_is, renamed, translated, without_tools
from orca.providers.routes import Routes
from orca.record.flow import Halt, OpenExchange, RunSide
from orca.redact.keyfilter import KeyFilter
from orca.wire.model import WireError
from orca.wire.reach import ways_out
from orca.wire.translate import Translation

BUSY = (429, 529)
INVALID = (400, 422)
HOPELESS = (401, 402, 403, 404)
RETRIES = 6
LONGEST_WAIT = 60.0
MAX_REPLY = 256 << 20
# Inference that is no conversation, and the other paths that a key may be used on when recording.
_RETRIEVAL = re.compile(r"(/embeddings|/embed|/rerank|:embedContent|:batchEmbedContents)$")
_SIDE_POSTS = re.compile(r"(/messages/count_tokens|/responses/(compact|input_tokens)|:countTokens)$")
_SIDE_GETS = re.compile(r"/models(/[^/]+)?$")


class Live:
    """Sends calls to the user's upstreams."""

    def __init__(
        self,
        run: RunSide,
        routes: Routes,
        upstream: Upstream,
        permissions: Permissions,
        budget: Budget,
        unasked_tools: tuple[str, ...],
        override: ModelOverride | None,
    ) -> None:
        """`unasked_tools` are hosted tools that the agent always offers. They are withheld, not refused."""
        self.calls = 0
        self._run = run
        self._routes = routes
        self._upstream = upstream
        self._permissions = permissions
        self._budget = budget
        self._unasked_tools = unasked_tools
        self._override = override
        self._plain = False
        """The new model refuses the agent's own form of request, and takes the portable one."""

    def admit(self, exchange: OpenExchange) -> Outgoing | Halt:
        """The request to send for this exchange, or why none may be."""
        call, permissions = exchange.call, self._permissions
        if not permissions.hosted_tools:
            self._withhold_tools(exchange)
            if ways := ways_out(exchange.request):
                reason = f"the request has a way out of the sandbox: {', '.join(ways)}"
                return Halt("refused", reason, ("--allow-hosted-tools grants it",))
        if self._override and self._override.applies(exchange.request, exchange.side):
            route = self._override.route
            try:
                if route.dialect == exchange.dialect.name and not self._plain:
                    outgoing = renamed(call, exchange.dialect, exchange.document, route)
                else:
                    outgoing = translated(exchange.request, route)
            except WireError as error:
                return Halt("failed", f"the request cannot go to {route.name}: {error}")
        else:
            if (
                permissions.inference_only
            ):  # send what was checked: another parser may read a doubled key otherwise
                call = replace(call, body=json.dumps(exchange.document).encode())
            endpoint = self._routes.for_call(
                exchange.dialect.family, call.origin, call.path, named=self._permissions.named_providers
            )
            outgoing = as_it_is(call, endpoint, agent_auth=permissions.agent_auth)
        if limit := self._budget.admit(_model(exchange, outgoing)):
            return Halt("limit" if self._budget.used_up else "failed", limit)
        return outgoing

    def _withhold_tools(self, exchange: OpenExchange) -> None:
        offered = {tool.name for tool in exchange.request.tools if tool.kind == "hosted"}
        if names := sorted(offered.intersection(self._unasked_tools)):
            exchange.document = without_tools(exchange.document, names)
            exchange.request = exchange.dialect.parse_request(exchange.call.path, exchange.document)
            exchange.attrs["withheld_tools"] = names
            self._run.warn(f"the model is not offered {', '.join(names)}; --allow-hosted-tools grants it")

    def side_request(self, call: HttpRequest) -> Outgoing | None:
        """The request to send for a call that is no conversation, or None if it may not go live."""
        post, guarded = call.method == "POST", self._permissions.inference_only
        listed = post and _RETRIEVAL.search(call.path)
        if not guarded:
            listed = listed or (_SIDE_POSTS if post else _SIDE_GETS).search(call.path)
        if listed and not self._permissions.free_retrieval and (limit := self._budget.admit(None)):
            self._run.halt(Halt("limit", limit))
            return None
        if listed and call.method in ("GET", "POST"):
            endpoint = self._routes.for_call(
                _family(call), call.origin, call.path, named=self._permissions.named_providers
            )
            return as_it_is(call, endpoint, agent_auth=self._permissions.agent_auth)
        if call.origin is None or (guarded and self._routes.serves_models(call.origin)):
            return None
        # A tool's own traffic. It gets no key, and the egress policy decides whether it leaves.
        return as_it_is(call, self._routes.stranger(call.origin), agent_auth=True)

    def send(self, method: str, outgoing: Outgoing) -> AbstractAsyncContextManager[UpstreamReply]:
        """Open the request."""
        granted = outgoing.endpoint.granted
        return self._upstream.request(method, outgoing.url, outgoing.headers, outgoing.body, granted=granted)

    async def answer(self, exchange: OpenExchange, outgoing: Outgoing, written: Awaitable[int]) -> None:
        """Relay the reply as it arrives. Its first byte waits for `written`: the snapshot and the request."""
        self.calls += 1
        exchange.attrs |= {"source": "live", "upstream": str(outgoing.endpoint.origin)}
        try:
            if plainer := await self._ask(exchange, outgoing, written):
                outgoing = plainer
                await self._ask(exchange, outgoing, written)
        except Refused as error:
            await written
            if not exchange.side:
                self._run.halt(Halt("refused", f"{outgoing.endpoint.origin} is refused: {error}"))
            await exchange.fail(400, str(error))
        except UpstreamError as error:
            await written
            self._run.warn(str(error))
            exchange.attrs["error"] = str(error)
            if exchange.status is None:
                await exchange.fail(502, str(error))
            else:
                exchange.ending = "aborted"
        finally:
            self._account(exchange, outgoing)
            if self._permissions.inference_only and exchange.status in HOPELESS and not exchange.side:
                self._run.halt(_turned_away(exchange, outgoing))  # an agent may retry for minutes

    async def _ask(
        self, exchange: OpenExchange, outgoing: Outgoing, written: Awaitable[int]
    ) -> Outgoing | None:
        """Relay the reply, or return a plainer request to send in place of one that was found invalid."""
        for attempt in range(RETRIES + 1):
            async with self.send("POST", outgoing) as reply:
                await written
                if reply.status in INVALID and (plainer := _plainer(exchange, outgoing)):
                    return plainer
                # A busy provider is no fault of the model under test, and some agents give up at once.
                if not (self._permissions.inference_only and reply.status in BUSY and attempt < RETRIES):
                    self._note_form(exchange, outgoing, reply.status)
                    await self._relay(exchange, outgoing, reply)
                    break
            exchange.attrs["retries"] = attempt + 1
            await asyncio.sleep(_backoff(attempt, reply.headers.get("retry-after", "")))
        return None

    def _note_form(self, exchange: OpenExchange, outgoing: Outgoing, status: int) -> None:
        route = outgoing.route
        if route and outgoing.translation and route.dialect == exchange.dialect.name and status == 200:
            self._plain = True
            self._run.warn(f"{route.name} refused the agent's request, so it gets the portable form")

    async def _relay(self, exchange: OpenExchange, outgoing: Outgoing, reply: UpstreamReply) -> None:
        headers = {name: value for name, value in reply.headers.items() if name != "set-cookie"}
        if any(secret in value for secret in outgoing.secrets for value in headers.values()):
            headers = {"content-type": headers.get("content-type", "")}
        if reply.decoded_from:
            exchange.attrs["decoded_from"] = reply.decoded_from
        chunks = _without_keys(reply, outgoing.secrets)
        if outgoing.translation:
            await _translate(exchange, outgoing.translation, reply.status, chunks)
        else:
            await exchange.start(reply.status, headers)
            async for chunk in chunks:
                await exchange.write(chunk)
        exchange.ending = "finished"

    def _account(self, exchange: OpenExchange, outgoing: Outgoing) -> None:
        model = _model(exchange, outgoing)
        if outgoing.translation:
            exchange.usage = outgoing.translation.reply.usage
        if route := outgoing.route:
            exchange.attrs["model"] = model
            attrs = {
                "model": model,
                "target": route.dialect,
                "recorded": exchange.dialect.name,
                "origin": str(route.endpoint.origin),
                "crossProvider": route.dialect != exchange.dialect.name,
                "reason": f"forked from {exchange.request.model}",
                "dropped": list(outgoing.translation.dropped) if outgoing.translation else [],
            }
            self._run.event("route.decision", "gateway", attrs=attrs)
        if self._budget.max_cost is not None and exchange.status == 200:
            usage = exchange.usage or exchange.dialect.parse_reply(200, exchange.reply_text).usage
            self._budget.charge(model, usage)


async def _without_keys(reply: UpstreamReply, secrets: Sequence[str]) -> AsyncIterator[bytes]:
    """The reply's chunks. An origin may quote the key in an error, and the agent must not get it that way."""
    keys, size = KeyFilter(secrets), 0
    async for chunk in reply.chunks():
        if (size := size + len(chunk)) > MAX_REPLY:
            raise UpstreamError(f"the reply is over {MAX_REPLY >> 20} MiB")
        yield keys.feed(chunk)
    yield keys.finish()


async def _translate(
    exchange: OpenExchange, translation: Translation, status: int, chunks: AsyncIterator[bytes]
) -> None:
    headers = {"content-type": translation.start(status)}

    async def send(data: bytes) -> None:
        if data and exchange.status is None:  # a reply that is not streamed has its status only at its end
            await exchange.start(translation.status, headers)
        await exchange.write(data)

    try:
        async for chunk in chunks:
            await send(translation.feed(chunk))
    except UpstreamError as error:
        exchange.attrs["error"] = str(error)  # `finish` tells the agent, in its own dialect
    await send(translation.finish())


def _plainer(exchange: OpenExchange, outgoing: Outgoing) -> Outgoing | None:
    """Models of one API differ in the options that they take, and the agent chose for the recorded one."""
    if outgoing.route is None or outgoing.translation:
        return None
    try:
        return translated(exchange.request, outgoing.route)
    except WireError:
        return None


def _turned_away(exchange: OpenExchange, outgoing: Outgoing) -> Halt:
    reason = f"{outgoing.endpoint.origin} answered {exchange.status} for {_model(exchange, outgoing)}"
    said = exchange.dialect.parse_reply(exchange.status or 0, exchange.reply_text).error
    return Halt("failed", reason, (said,) if said else ())


def _model(exchange: OpenExchange, outgoing: Outgoing) -> str:
    return outgoing.route.name if outgoing.route else exchange.request.model


def _family(call: HttpRequest) -> str:
    if "anthropic-version" in call.headers or "/messages/" in call.path:
        return "anthropic"
    return "gemini" if "x-goog-api-key" in call.headers or call.path.startswith("/v1beta/") else "openai"


def _backoff(attempt: int, retry_after: str) -> float:
    asked = float(retry_after) if retry_after.isdecimal() else 2.0**attempt * random.uniform(0.5, 1)
    return min(asked, LONGEST_WAIT)
