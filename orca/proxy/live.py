"""Answers from the network."""

import asyncio
import json
import random
import re
from collections.abc import AsyncIterator, Awaitable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field

from orca.proxy.budget import Budget
from orca.proxy.calls import Call
from orca.proxy.exchange import Halt, OpenExchange, RunSide
from orca.proxy.outgoing import Outgoing, Swap, as_it_is, rerouted
from orca.proxy.routes import Routes
from orca.proxy.upstream import Refused, Upstream, UpstreamError, UpstreamReply
from orca.redact import KeyFilter
from orca.wire import WireError, dialect_named, ways_out
from orca.wire.translate import Translation

BUSY = (429, 529)
RETRIES = 6
LONGEST_WAIT = 60.0
MAX_REPLY = 256 << 20
# Inference that is no conversation, and the other paths that a key may be used on when recording.
_RETRIEVAL = re.compile(r"(/embeddings|/embed|/rerank|:embedContent|:batchEmbedContents)$")
_SIDE_POSTS = re.compile(r"(/messages/count_tokens|/responses/(compact|input_tokens)|:countTokens)$")
_SIDE_GETS = re.compile(r"/models(/[^/]+)?$")


@dataclass(frozen=True)
class Terms:
    """What a run may do live. A recording may do all that its agent asks; a fork is `guarded`."""

    guarded: bool = False
    hosted_tools: bool = True
    agent_auth: bool = True
    swap: Swap | None = None
    budget: Budget = field(default_factory=Budget)


class Live:
    """Sends calls to the user's upstreams."""

    def __init__(self, run: RunSide, routes: Routes, upstream: Upstream, terms: Terms) -> None:
        self.calls = 0
        self._run = run
        self._routes = routes
        self._upstream = upstream
        self._terms = terms

    def admit(self, exchange: OpenExchange) -> Outgoing | Halt:
        """The request to send for this exchange, or why none may be."""
        call, request, terms = exchange.call, exchange.request, self._terms
        if not terms.hosted_tools and (ways := ways_out(request)):
            reason = f"the request has a way out of the sandbox: {', '.join(ways)}"
            return Halt("refused", reason, ("--allow-hosted-tools grants it",))
        if terms.swap and terms.swap.applies(request, exchange.side):
            try:
                outgoing = rerouted(call, exchange.dialect, exchange.document, request, terms.swap.route)
            except WireError as error:
                return Halt("failed", f"the request cannot go to {terms.swap.route.model}: {error}")
        else:
            if terms.guarded:  # send what was checked: another parser may read a doubled key otherwise
                call = Call(
                    call.method,
                    call.origin,
                    call.target,
                    call.headers,
                    json.dumps(exchange.document).encode(),
                )
            endpoint = self._routes.for_call(exchange.dialect.family, call.origin, call.path)
            outgoing = as_it_is(call, endpoint, agent_auth=terms.agent_auth)
        if limit := terms.budget.admit(_model(exchange, outgoing)):
            return Halt("limit", limit)
        return outgoing

    def side_request(self, call: Call) -> Outgoing | None:
        """The request to send for a call that is no conversation, or None if it may not go live."""
        post, guarded = call.method == "POST", self._terms.guarded
        listed = post and _RETRIEVAL.search(call.path)
        if not guarded:
            listed = listed or (_SIDE_POSTS if post else _SIDE_GETS).search(call.path)
        if listed and call.method in ("GET", "POST"):
            endpoint = self._routes.for_call(_family(call), call.origin, call.path)
            return as_it_is(call, endpoint, agent_auth=self._terms.agent_auth)
        if call.origin is None or (guarded and self._routes.serves_models(call.origin)):
            return None
        # A tool's own traffic. It gets no key, and the egress policy decides whether it leaves.
        return as_it_is(call, self._routes.stranger(call.origin), agent_auth=True)

    def send(self, method: str, outgoing: Outgoing) -> AbstractAsyncContextManager[UpstreamReply]:
        """Open the request."""
        granted = outgoing.endpoint.granted
        return self._upstream.request(method, outgoing.url, outgoing.headers, outgoing.body, granted=granted)

    async def answer(self, exchange: OpenExchange, outgoing: Outgoing, written: Awaitable[int]) -> None:
        """Relay the reply as it arrives. Its first byte waits for `written`: the snapshot, and the request."""
        self.calls += 1
        exchange.attrs |= {"source": "live", "upstream": str(outgoing.endpoint.origin)}
        try:
            for attempt in range(RETRIES + 1):
                async with self.send("POST", outgoing) as reply:
                    await written
                    # A busy provider is no fault of the model under test, and some agents give up at once.
                    if not (self._terms.guarded and reply.status in BUSY and attempt < RETRIES):
                        await self._relay(exchange, outgoing, reply)
                        break
                exchange.attrs["retries"] = attempt + 1
                await asyncio.sleep(_backoff(attempt, reply.headers.get("retry-after", "")))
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

    async def _relay(self, exchange: OpenExchange, outgoing: Outgoing, reply: UpstreamReply) -> None:
        headers = {name: value for name, value in reply.headers.items() if name != "set-cookie"}
        if any(secret in value for secret in outgoing.secrets for value in headers.values()):
            headers = {"content-type": headers.get("content-type", "")}
        if reply.decoded_from:
            exchange.attrs["decoded_from"] = reply.decoded_from
        chunks = _without_keys(reply, outgoing.secrets)
        if outgoing.translation and outgoing.route:
            await _translate(exchange, outgoing.translation, outgoing.route.dialect, reply.status, chunks)
        else:
            await exchange.start(reply.status, headers)
            async for chunk in chunks:
                await exchange.write(chunk)
        exchange.ending = "finished"

    def _account(self, exchange: OpenExchange, outgoing: Outgoing) -> None:
        model = _model(exchange, outgoing)
        if route := outgoing.route:
            exchange.attrs["model"] = model
            attrs = {
                "model": model,
                "target": route.dialect,
                "recorded": exchange.dialect.name,
                "origin": str(route.endpoint.origin),
                "crossProvider": outgoing.translation is not None,
                "reason": f"forked from {exchange.request.model}",
                "dropped": list(outgoing.translation.dropped) if outgoing.translation else [],
            }
            self._run.event("route.decision", "gateway", attrs=attrs)
        if self._terms.budget.max_cost is not None and exchange.status == 200:
            usage = exchange.usage or exchange.dialect.parse_reply(200, exchange.reply_text).usage
            self._terms.budget.charge(model, usage)


async def _without_keys(reply: UpstreamReply, secrets: Sequence[str]) -> AsyncIterator[bytes]:
    """The reply's chunks. An origin may quote the key in an error, and the agent must not get it that way."""
    keys, size = KeyFilter(secrets), 0
    async for chunk in reply.chunks():
        if (size := size + len(chunk)) > MAX_REPLY:
            raise UpstreamError(f"the reply is over {MAX_REPLY >> 20} MiB")
        yield keys.feed(chunk)
    yield keys.finish()


async def _translate(
    exchange: OpenExchange, translation: Translation, spoken: str, status: int, chunks: AsyncIterator[bytes]
) -> None:
    headers, original = {"content-type": translation.start(status)}, []

    async def send(data: bytes) -> None:
        if data and exchange.status is None:  # a reply that is not streamed has its status only at its end
            await exchange.start(translation.status, headers)
        await exchange.write(data)

    try:
        async for chunk in chunks:
            original.append(chunk)
            await send(translation.feed(chunk))
    except UpstreamError as error:
        exchange.attrs["error"] = str(error)  # `finish` tells the agent, in its own dialect
    finally:
        if dialect := dialect_named(spoken):
            exchange.usage = dialect.parse_reply(status, b"".join(original).decode(errors="replace")).usage
    await send(translation.finish())


def _model(exchange: OpenExchange, outgoing: Outgoing) -> str:
    return outgoing.route.model if outgoing.route else exchange.request.model


def _family(call: Call) -> str:
    if "anthropic-version" in call.headers or "/messages/" in call.path:
        return "anthropic"
    return "gemini" if "x-goog-api-key" in call.headers or call.path.startswith("/v1beta/") else "openai"


def _backoff(attempt: int, retry_after: str) -> float:
    asked = float(retry_after) if retry_after.isdecimal() else 2.0**attempt * random.uniform(0.5, 1)
    return min(asked, LONGEST_WAIT)
