"""Match HTTP calls other than model calls with the recorded ones, and send the recorded replies."""

import re
from collections import ChainMap
from functools import partial

from orca.match.http import Candidate, PlainMatcher, PlainRequest, gathered, reindexed
from orca.match.results import Miss
from orca.match.rules import Rules
from orca.net.addresses import Origin
from orca.net.http import end_to_end
from orca.record.flow import HttpFlow
from orca.record.netlog import is_download, redacted
from orca.redact.placeholder import placeholders
from orca.redact.redactor import Redactor
from orca.replay.hit import Hit, Rewrite
from orca.trace.events import NetEvent, NetRequest, NetResponse
from orca.trace.reader import Trace

_HEADER_NAME = re.compile(r"[a-z0-9!#$%&'*+.^_`|~-]+")
_POINTERS = ("location", "link")
"""Headers that are sent even with a placeholder in them, because they lead to the next recorded call."""


class RecordedHttpCalls:
    """The `net.*` events of a recording that can be replayed, by the seq of their request."""

    def __init__(self, trace: Trace, rules: Rules, redactor: Redactor, values: dict[str, str]) -> None:
        self.values = ChainMap({}, values)
        """The run's values, and above them those that only HTTP requests have revealed."""
        self._trace = trace
        self._redactor = redactor
        self._calls = {
            request.seq: (request, response)
            for request, response in trace.net_exchanges()
            if response and _replayable(request, response)
        }
        candidates = (
            Candidate(seq, request.method, _origin(request), response.status or 0)
            for seq, (request, response) in self._calls.items()
        )
        self._matcher = PlainMatcher(candidates, self._request, rules)

    def match(self, flow: HttpFlow) -> Hit | Miss:
        """Find a recorded reply. That to a batch of embeddings is put in the order of the live batch."""
        if found := self._matcher.take(redacted(flow.http, self._redactor)):
            response = self._calls[found.key][1]
            body: bytes | None = self._body(found.key)
            if found.sources:
                body = gathered(found.sources, self._body)
            elif found.order and response.status == 200:
                body = reindexed(body or b"", found.order)
            if body is not None:
                send = partial(self._send, flow, response, body)
                return Hit(
                    found.key, send, found.bindings, "minor" if found.doubt else "exact", found.doubt or ""
                )
        return Miss("it is not in the recording", None, [])

    async def _send(self, flow: HttpFlow, response: NetResponse, body: bytes, rewrite: Rewrite) -> None:
        recorded = _headers(response)
        text = rewrite(body.decode(errors="surrogateescape"), download=is_download(flow.http, recorded))
        body = text.encode(errors="surrogateescape")
        headers = {
            name: rewrite(value)
            for name, value in recorded.items()
            if name in _POINTERS or all(placeholder in self.values for placeholder in placeholders(value))
        }
        flow.dropped_headers = [name for name in recorded if name not in headers] or None
        if cut := bool(response.abandoned or response.error):
            flow.error = "the recorded reply was cut short"
        length = None if cut else len(body)
        if flow.http.method == "HEAD":
            length = response.length if (response.length or 0) >= 0 else None
        await flow.start(response.status or 502, headers, length)
        await flow.write(body)
        flow.ending = "aborted" if cut else "finished"

    def _request(self, seq: int) -> PlainRequest:
        event = self._calls[seq][0]
        body = self._trace.body_bytes(event) or b""
        return PlainRequest(event.method, _origin(event), event.path, _headers(event), body)

    def _body(self, seq: int) -> bytes:
        return self._trace.body_bytes(self._calls[seq][1]) or b""


def _replayable(request: NetRequest, response: NetResponse) -> bool:
    whole = not (request.truncated or response.truncated or response.stored == "digest")
    return bool(request.method and request.path) and whole and 200 <= (response.status or 0) < 600


def _origin(request: NetRequest) -> str | None:
    if not (request.intercepted and request.host):
        return None
    return str(Origin(request.scheme or "https", request.host, request.port or 443))


def _headers(event: NetEvent) -> dict[str, str]:
    """The recorded headers that are safe to send. A trace is untrusted, and must not shape the connection."""
    pairs = [
        (name.lower(), value)
        for name, value in (event.headers or {}).items()
        if _HEADER_NAME.fullmatch(name.lower()) and value.isprintable()
    ]
    still_coded = isinstance(event, NetResponse) and event.verbatim and not event.decoded_from
    return end_to_end(pairs) | {
        name: value for name, value in pairs if still_coded and name == "content-encoding"
    }
