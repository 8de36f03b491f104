"""The origin's HTTP side: one aiohttp server on a thread of its own."""

import asyncio
import gzip
import json
import re
import sys
import threading
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from aiohttp import web

from . import chat, gemini, messages, responses, rules, side
from .checks import Rejected, new_id
from .script import Ask, fail, pick, say

ROUTES = {"/messages": messages, "/chat/completions": chat, "/responses": responses}
GEMINI_PATH = re.compile(r"/models/([^/:]+):(generateContent|streamGenerateContent)$")


@dataclass
class Seen:
    """A request as it arrived. `headers` ignores case; `rejected` says why the origin refused it."""

    method: str
    path: str
    query: str
    headers: Mapping[str, str]
    body: bytes
    status: int = 0
    rejected: str | None = None

    @property
    def json(self):
        return json.loads(self.body) if self.body else None


class ScriptedOrigin:
    """Answers model calls from a script.

    A script is a list of steps, picked by the number of assistant turns in the request; or a dict from
    model name (or "*") to script; or a function from `Ask` to either. A list may hold functions too.
    Functions run on worker threads, so they may block. `key` makes any other key a 401, and `ssl` is a
    server context. `keep=False` keeps no request bodies, for long runs. `by_model` adds the rules and
    habits of the model that a request names.
    """

    def __init__(self, script, *, key=None, ssl=None, host="127.0.0.1", port=0, keep=True, by_model=False):
        self.script, self.key, self.host, self.port = script, key, host, port
        self.requests = []
        self._ssl, self._keep, self._by_model = ssl, keep, by_model
        self._scripts = ThreadPoolExecutor(128, "script")
        self._loop = None

    @property
    def url(self):
        """The base URL, without /v1."""
        return f"{'https' if self._ssl else 'http'}://{self.host}:{self.port}"

    @property
    def rejections(self):
        """Why each refused request was refused. Scripted failures are not among them."""
        return [seen.rejected for seen in self.requests if seen.rejected]

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="origin", daemon=True)
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._listen(), self._loop).result()
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        """Close the port and every connection. It is safe to call twice."""
        loop, self._loop = self._loop, None
        if loop:
            asyncio.run_coroutine_threadsafe(self._runner.cleanup(), loop).result()
            loop.call_soon_threadsafe(loop.stop)
            self._thread.join()
            loop.close()
            self._scripts.shutdown(wait=False)

    async def _listen(self):
        app = web.Application(client_max_size=1 << 30)
        app.router.add_route("*", "/{path:.*}", self._handle)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.05, handler_cancellation=True)
        await self._runner.setup()
        await web.TCPSite(self._runner, self.host, self.port, ssl_context=self._ssl).start()
        self.port = self._runner.addresses[0][1]

    async def _handle(self, request):
        body = await request.read()
        kept = body if self._keep else b""
        seen = Seen(request.method, request.path, request.query_string, request.headers, kept)
        self.requests.append(seen)
        dialect = _dialect(request)
        try:
            self._admit(request)
            step, reply = await (
                self._infer(request, body, dialect) if dialect else self._side(request, body)
            )
        except Rejected as refusal:
            seen.rejected, step = str(refusal), fail(refusal.status, str(refusal))
        if step.status != 200:
            reply = (dialect or chat).error(step.status, step.text)
        seen.status = step.status
        return await _send(request, step, reply)

    def _admit(self, request):
        if "Upgrade" in request.headers:
            raise Rejected("websockets are not served", 426)
        offered = [request.headers.get(name) for name in ("x-api-key", "api-key", "x-goog-api-key")]
        offered += [
            request.headers.get("authorization", "").removeprefix("Bearer "),
            request.query.get("key"),
        ]
        if self.key and self.key not in offered:
            raise Rejected("invalid API key", 401)

    async def _infer(self, request, body, dialect):
        try:
            ask = Ask(dialect.NAME, json.loads(body), request.headers, len(body), self._by_model)
            dialect.read(ask)
        except (ValueError, KeyError, TypeError, AttributeError) as problem:
            raise Rejected(f"malformed request: {problem!r}") from problem
        stream = ask.json.get("stream")
        if dialect is gemini:
            ask.model, action = GEMINI_PATH.search(request.path).groups()
            stream = action.startswith("stream")
        if self._by_model:
            rules.check(ask)
        step = await asyncio.get_running_loop().run_in_executor(self._scripts, pick, self.script, ask)
        return step, (dialect.events if stream else dialect.whole)(step, ask)

    async def _side(self, request, body):
        models = list(self.script) if isinstance(self.script, Mapping) else ["scripted"]
        try:
            return say(""), side.answer(request.method, request.path, json.loads(body or b"{}"), models)
        except (ValueError, KeyError, TypeError) as problem:
            raise Rejected(f"malformed request: {problem!r}") from problem


def _dialect(request):
    if request.method != "POST":
        return None
    if GEMINI_PATH.search(request.path):
        return gemini
    return next((dialect for end, dialect in ROUTES.items() if request.path.endswith(end)), None)


async def _send(request, step, reply):
    """`reply` is a JSON object, or an iterator of (name, data) stream events."""
    streamed = not isinstance(reply, dict)
    writes = [_frame(name, data, step.newline) for name, data in reply] if streamed else [_encode(reply)]
    response = web.StreamResponse(status=step.status, headers={"request-id": new_id("req_"), **step.headers})
    response.content_type = "text/event-stream" if streamed else "application/json"
    if step.encoding:
        response.headers["content-encoding"] = step.encoding
        writes = [_compress(b"".join(writes), step.encoding)]
    if step.chunk:
        body = b"".join(writes)
        writes = [body[start : start + step.chunk] for start in range(0, len(body), step.chunk)]
    if not streamed:
        response.content_length = sum(map(len, writes))
    await asyncio.sleep(step.delay)
    await response.prepare(request)
    while step.late_body and not step.late_body.is_set():
        await asyncio.sleep(0.01)
    for data in writes[: step.abort]:
        await response.write(data)
        await asyncio.sleep(step.pause)
        while step.hold and not step.hold.is_set():  # Polled, so that stop() can cancel the wait.
            await asyncio.sleep(0.01)
    if step.abort is not None and request.transport:
        request.transport.close()
    return response


def _encode(data):
    return json.dumps(data, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace")


def _frame(name, data, newline):
    head = f"event: {name}{newline}data: " if name else "data: "
    return head.encode() + (data.encode() if isinstance(data, str) else _encode(data)) + newline.encode() * 2


def _compress(body, encoding):
    if encoding == "br":
        import brotli

        return brotli.compress(body)
    if encoding == "zstd":
        if sys.version_info >= (3, 14):
            from compression import zstd
        else:
            from backports import zstd
        return zstd.compress(body)
    return gzip.compress(body)
