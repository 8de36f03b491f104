"""Send flows to real servers, within the run's permissions and budget, and relay the replies."""

import asyncio
import json
import random
from collections.abc import AsyncIterator, Awaitable, Sequence
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass, field, replace

from orca.base.errors import OrcaError
from orca.match.http import is_retrieval
from orca.net.http import HttpRequest
from orca.net.upstream import Refused, Upstream, UpstreamError, UpstreamReply
from orca.permissions import Permissions
from orca.providers.budget import Budget
from orca.providers.clouds.credentials import AwsSignature
from orca.providers.key_helpers import Expiring
from orca.providers.override import LiveCall, ModelOverride
from orca.providers.provider import VENDORS, OutgoingRequest, Provider, family_of
from orca.providers.routes import Routes
from orca.proxy.framing import unframing
from orca.record.billing import seller_at
from orca.record.flow import Halt, HttpFlow, ModelFlow
from orca.record.netlog import NetLog
from orca.record.recorder import Recorder
from orca.redact.keyfilter import KeyFilter
from orca.trace.events import RouteDecision
from orca.wire.fitting import FittedRequest
from orca.wire.model import WireError
from orca.wire.reach import ways_out, without_tools
from orca.wire.refusals import UNBOUND, refusal_in
from orca.wire.services import service_of
from orca.wire.shape import as_object, without
from orca.wire.traits import Traits
from orca.wire.translate import Translation

BUSY = (429, 529)
INVALID = (400, 422)
NEVER_RETRIED = (401, 402, 403, 404)
RETRIES = 6
MENDS = 8  # a provider names one fault at a time
LONGEST_WAIT = 60.0
MAX_REPLY = 256 << 20

Sending = tuple[AbstractAsyncContextManager[UpstreamReply], Sequence[str]]
"""A request that is sent when its block is entered, and the user's keys that it carries."""


@dataclass(kw_only=True)
class Forwarder:
    """The live side of the proxy. Each kind of flow is first admitted, and then sent."""

    recorder: Recorder
    netlog: NetLog
    routes: Routes
    upstream: Upstream
    permissions: Permissions
    budget: Budget
    unasked_tools: Sequence[str]
    """Hosted tools that the agent always offers. They are left out, where any other one is refused."""
    override: ModelOverride | None
    model_calls: int = 0
    _rebinding: set[str] = field(default_factory=set)
    """The agent's own models that have refused thinking because a fork changed what came before it."""
    _pinned: dict[str, ModelOverride] = field(default_factory=dict)
    """By dialect, for the families whose upstream is one model."""

    def admit_model_call(self, flow: ModelFlow) -> LiveCall | Halt:
        """Prepare the request to send, or say why none may be sent."""
        permissions = self.permissions
        if permissions.inference_only and flow.request.params.get("background"):
            # Ask for the reply itself: one that is polled for would escape the budget.
            flow.document = without(as_object(flow.document), ("background", "background_options"))
            flow.request = flow.dialect.parse_request(flow.http.path, flow.document)
        if not permissions.hosted_tools:
            self._withhold_tools(flow)
            if ways := ways_out(flow.request):
                reason = f"the request has a way out of the sandbox: {', '.join(ways)}"
                return Halt("refused", reason, ("--allow-hosted-tools grants it",))
        try:
            override = self._override_for(flow)
            call = override.prepare(flow, portable=False) if override else self._own_call(flow)
        except WireError as error:
            model = override.route.name if override else flow.request.model
            return Halt("failed", f"the request cannot go to {model}: {error}")
        except OrcaError as error:  # a cloud that is not set up, or a path that is not its models'
            return Halt("refused", error.message, (error.hint,) if error.hint else ())
        if limit := self.budget.admit(call.model, call.request.url):
            return Halt("limit" if self.budget.used_up else "failed", limit)
        return call

    async def send_model_call(self, flow: ModelFlow, call: LiveCall, opened: Awaitable[None]) -> None:
        """Relay the reply as it arrives. Its first byte waits for `opened`: the snapshot and the request."""
        self.model_calls += 1
        flow.source, flow.upstream = "live", str(call.provider.origin)
        flow.seller = seller_at(flow.upstream, call.request.url)
        try:
            for left in reversed(range(MENDS + 1)):
                if not (mended := await self._ask(flow, call, opened, mend=left > 0)):
                    break
                call = mended
        except Refused as error:
            await opened
            if not flow.side:
                self.recorder.halt(Halt("refused", f"{flow.upstream} is refused: {error}"))
            await flow.fail(400, str(error))
        except UpstreamError as error:
            await opened
            flow.error = str(error)
            self.recorder.warn(flow.error)
            if flow.status is None:
                await flow.fail(502, flow.error)
            else:
                flow.ending = "aborted"
        finally:
            self._account(flow, call)
            if self.permissions.inference_only and flow.status in NEVER_RETRIED and not flow.side:
                said = flow.reply().error  # end the run now, because an agent may retry for minutes
                reason = f"{flow.upstream} answered {flow.status} for {call.model}"
                self.recorder.halt(Halt("failed", reason, (said,) if said else ()))

    async def admit_http_call(self, http: HttpRequest) -> Sending:
        """Prepare a request that is not a model call. Raises `UpstreamError` if it may not be sent."""
        permissions = self.permissions
        at_model = http.origin is None or self.routes.serves_models(http.origin)
        service = service_of(http.method, http.path) if at_model else None
        if service == "tool" and not permissions.hosted_tools:
            raise Refused("it is a tool that the provider runs; --allow-hosted-tools grants it")
        retrieval = http.method == "POST" and is_retrieval(http.target)
        if retrieval or service == "tool" or (service and not permissions.inference_only):
            if not permissions.free_retrieval and (limit := self.budget.admit(None)):
                self.recorder.halt(Halt("limit", limit))
                raise Refused(limit)
            provider = self._provider_for(family_of(http), http)
            try:
                request = provider.prepare(http, agent_auth=permissions.agent_auth)
            except OrcaError as error:
                raise Refused(error.message) from None
            return await self._sending(provider, request)
        if http.origin is None or (permissions.inference_only and at_model):
            raise Refused("it is not a model route")
        provider = Provider.unknown(http.origin)  # a tool's own traffic, with its own credentials
        return await self._sending(provider, provider.prepare(http, agent_auth=True))

    async def send_http_call(self, flow: HttpFlow, sending: Sending) -> None:
        """Relay the reply. A failure becomes the flow's reply, so that a replay fails as this call did."""
        http, (request, keys) = flow.http, sending
        flow.source = "live"
        try:
            async with request as reply:
                flow.decoded_from = reply.decoded_from
                await _relay(flow, reply, keys, _without_keys(flow, reply, keys))
            flow.ending = "finished"
        except UpstreamError as error:
            if flow.status is not None:
                flow.ending, flow.error = "aborted", error.message
                return
            if isinstance(error, Refused):
                self.netlog.refused(http.host_port, error.message, http)
            else:
                self.netlog.failed(http.host_port, error.message)
            await flow.fail(error.status, "; ".join(filter(None, (error.message, error.hint))))

    def _provider_for(self, family: str, http: HttpRequest) -> Provider:
        return self.routes.for_call(family, http.origin, http.path, named=self.permissions.named_providers)

    async def _sending(self, provider: Provider, request: OutgoingRequest) -> Sending:
        try:
            sent = await provider.sign(request)
        except OrcaError as error:
            raise UpstreamError(error.message, error.hint) from None
        sending = self.upstream.request(
            sent.method,
            sent.url,
            sent.headers,
            sent.body,
            granted=provider.granted,
            dialling=provider.dialling,
        )
        return unframing(sent.url, sending), sent.secrets

    def _override_for(self, flow: ModelFlow) -> ModelOverride | None:
        """What replaces the model that the agent chose: a fork's, or that of `--upstream-* NAME/model`."""
        if self.override and self.override.applies(flow.request, flow.side):
            return self.override
        dialect, origin = flow.dialect, flow.http.origin
        model = self.routes.pinned.get(dialect.family)
        if not model or (origin and str(origin) != VENDORS[dialect.family].url):
            return None
        if dialect.name not in self._pinned:
            self._pinned[dialect.name] = ModelOverride(self.routes.for_model(model, dialect.name), "")
        return self._pinned[dialect.name]

    def _own_call(self, flow: ModelFlow) -> LiveCall:
        """The call to the model that the agent chose."""
        http, model, body = flow.http, flow.request.model, flow.document
        if model in self._rebinding:
            fitted = FittedRequest(flow.dialect, body, http.headers, Traits(drops_unbound=True))
            http, body = replace(http, headers=fitted.headers), fitted.body
        if self.permissions.inference_only:
            # Send what was checked: the provider's parser may read a doubled key differently.
            http = replace(http, body=json.dumps(body).encode())
        provider = self._provider_for(flow.dialect.family, http)
        return LiveCall(model, provider, provider.prepare(http, agent_auth=self.permissions.agent_auth))

    def _withhold_tools(self, flow: ModelFlow) -> None:
        offered = {tool.name for tool in flow.request.tools if tool.kind == "hosted"}
        if names := sorted(offered.intersection(self.unasked_tools)):
            flow.document, flow.withheld_tools = without_tools(flow.document, names), names
            flow.request = flow.dialect.parse_request(flow.http.path, flow.document)
            self.recorder.warn(f"the model is not offered {', '.join(names)}; --allow-hosted-tools grants it")

    async def _ask(
        self, flow: ModelFlow, call: LiveCall, opened: Awaitable[None], *, mend: bool
    ) -> LiveCall | None:
        """Relay the reply. If the provider finds a fork's request invalid, return a mended one to try."""
        for attempt in range(RETRIES + 1):
            request, keys = await self._sending(call.provider, call.request)
            async with request as reply:
                await opened
                chunks = _without_keys(flow, reply, keys)
                credential = call.provider.credential
                lapsed = reply.status == (403 if isinstance(credential, AwsSignature) else 401)
                if lapsed and not attempt and isinstance(credential, Expiring):
                    credential.expire()
                    continue
                if mend and reply.status in INVALID and (self.permissions.inference_only or call.route):
                    body = b"".join([chunk async for chunk in chunks])
                    if mended := self._mend(flow, call, refusal_in(body.decode(errors="replace"))):
                        return mended
                    chunks = _at_once(body)
                # A busy provider is no fault of the model under test, and some agents give up at once.
                if not (self.permissions.inference_only and reply.status in BUSY and attempt < RETRIES):
                    flow.decoded_from = reply.decoded_from
                    await self.recorder.before_reply(flow)
                    if call.translation:
                        await _translate(flow, reply.status, chunks, call.translation)
                    else:
                        await _relay(flow, reply, keys, chunks)
                    await flow.release()
                    flow.ending = "finished"
                    break
            flow.retries = attempt + 1
            await asyncio.sleep(_backoff(attempt, reply.headers.get("retry-after", "")))
        return None

    def _mend(self, flow: ModelFlow, call: LiveCall, refusal: str) -> LiveCall | None:
        if call.route and (override := self._override_for(flow)):
            with suppress(WireError):
                return override.mend(flow, call, refusal)
        elif UNBOUND in refusal:
            self._rebinding.add(call.model)
            if (again := self._own_call(flow)).request != call.request:
                return again
        return None

    def _account(self, flow: ModelFlow, call: LiveCall) -> None:
        """Write which model was asked in the agent's place, if any, and charge the budget."""
        dropped = call.dropped
        if self.permissions.inference_only and flow.status == 200:
            reply = call.translation.reply if call.translation else flow.reply()
            for reason in dict.fromkeys(reply.removed):
                dropped.append(f"earlier thinking, by the provider ({reason})")
                self.recorder.warn(f"{call.model} was not shown some of its earlier thinking ({reason})")
        if (route := call.route) and (override := self._override_for(flow)):
            override.answered(flow, call)
            if call.translation and route.dialect == flow.dialect.name and flow.status == 200:
                self.recorder.warn(f"{call.model} refused the agent's request, so it gets the portable form")
            flow.model, why = call.model, "forked from" if override is self.override else "in place of"
            decision = RouteDecision(
                model=call.model,
                target=route.dialect,
                recorded=flow.dialect.name,
                origin=flow.upstream,
                cross_provider=route.dialect != flow.dialect.name,
                reason=f"{why} {flow.request.model}",
                dropped=dropped,
            )
            self.recorder.write(decision)
        if self.budget.max_cost is not None and flow.status == 200:
            self.budget.charge(call.model, flow.usage or flow.reply().usage, call.request.url)


async def _relay(
    flow: HttpFlow, reply: UpstreamReply, keys: Sequence[str], chunks: AsyncIterator[bytes]
) -> None:
    """Pass a reply on, without the user's `keys`. A server may quote them, for example in an error."""
    if keys and "content-encoding" in reply.headers:
        raise UpstreamError("the reply is in an encoding that cannot be searched for the host's key")
    headers = {name: value for name, value in reply.headers.items() if not any(key in value for key in keys)}
    length = None if keys and flow.http.method != "HEAD" else reply.length  # filtering may change it
    if isinstance(flow, ModelFlow):
        headers.pop("set-cookie", None)
        length = None
    await flow.start(reply.status, headers, length)
    async for chunk in chunks:
        await flow.write(chunk)


async def _without_keys(flow: HttpFlow, reply: UpstreamReply, keys: Sequence[str]) -> AsyncIterator[bytes]:
    """The reply's chunks. If it breaks off inside what may be a key, those last bytes are dropped."""
    key_filter, size = KeyFilter(keys), 0
    async for chunk in reply.chunks():
        if (size := size + len(chunk)) > MAX_REPLY and isinstance(flow, ModelFlow):
            raise UpstreamError(f"the reply is over {MAX_REPLY >> 20} MiB")
        yield key_filter.feed(chunk)
    yield key_filter.finish()


async def _at_once(body: bytes) -> AsyncIterator[bytes]:
    yield body


async def _translate(
    flow: ModelFlow, status: int, chunks: AsyncIterator[bytes], translation: Translation
) -> None:
    headers = {"content-type": translation.start(status)}

    async def send(data: bytes) -> None:
        flow.usage = translation.usage  # now, since the reply may be recorded as soon as the agent has it
        if data and flow.status is None:  # a reply that is not streamed has its status only at its end
            await flow.start(translation.status, headers)
        await flow.write(data)

    try:
        async for chunk in chunks:
            await send(translation.feed(chunk))
    except UpstreamError as error:
        flow.error = str(error)  # `finish` tells the agent, in its own dialect
    await send(translation.finish())


def _backoff(attempt: int, retry_after: str) -> float:
    asked = float(retry_after) if retry_after.isdecimal() else 2.0**attempt * random.uniform(0.5, 1)
    return min(asked, LONGEST_WAIT)
