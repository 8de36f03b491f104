"""Write the `net.*` events: HTTP calls other than model calls, tunnels, and refused connections."""

import hashlib
import re
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from orca.match.http import PlainRequest, is_retrieval
from orca.net.addresses import HostPort
from orca.net.http import HttpRequest, tokens
from orca.record.flow import HttpFlow
from orca.record.recorder import Recorder
from orca.redact.redactor import Redactor
from orca.trace.events import NetRequest, NetResponse
from orca.trace.notes import RefusalsNotWritten
from orca.wire.envelopes import readable

MAX_REPEATS = 50
"""Refusals written for one destination, so that a flood at one host cannot hide another."""
MAX_REFUSALS = 2000
MAX_TEXT = 500
MAX_SUNK = 1 << 20
"""How much is kept of each thing that the sink takes."""

_MIN_CREDENTIAL = 16
_TEXTUAL = re.compile(r"text/|application/([\w.+-]*(json|xml)|x-www-form-urlencoded)")


@dataclass
class TunnelCounts:
    """What has passed through a tunnel, and why it broke, if it did."""

    bytes_to_origin: int = 0
    bytes_to_client: int = 0
    error: str = ""


class NetLog:
    """One run's `net.*` events. With `digests`, only a hash is kept of a live embedding or rerank reply."""

    def __init__(self, recorder: Recorder, *, digests: bool = False) -> None:
        self.blocked: list[str] = []
        """Each `host:port` that the egress rules refused, once."""
        self.tunnelled: list[str] = []
        """Each `host:port` that was reached through a tunnel, once."""
        self.warn = recorder.warn
        self._recorder = recorder
        self._redactor = recorder.redactor
        self._digests = digests
        self._refusals: Counter[HostPort | None] = Counter()
        self._written = self._dropped = 0

    def open(self, flow: HttpFlow) -> None:
        """Write a flow's request."""
        request = redacted(flow.http, self._redactor)
        flow.label = f"{request.method} {request.origin or ''}{request.target[:200]}"
        flow.seq = self._recorder.write(_call(flow.http, request), body=_text(request.body) or None)
        self._tell(flow.seq, flow.http.host_port, flow.http)

    def sunk(self, peer: HostPort, sent: HttpRequest | bytes) -> None:
        """Write what an experiment's sink took: a request, or the bytes of any other protocol."""
        if isinstance(sent, HttpRequest):
            request = redacted(sent, self._redactor)
            event, body = _call(sent, request), request.body
        else:
            event, body = NetRequest(**_where(peer), intercepted=False), sent
        event.sunk, event.truncated = True, len(body) > MAX_SUNK
        self._tell(self._write_bounded(peer, event, _text(body[:MAX_SUNK]) or None), peer, sent)

    def close(self, flow: HttpFlow) -> None:
        """Write a flow's reply."""
        self._learn_echoed_credential(flow)
        # A client may leave as soon as it has the announced length, and has then abandoned nothing.
        whole = flow.status is not None and (flow.http.method == "HEAD" or flow.size == flow.length)
        event = NetResponse(
            **_where(flow.http.host_port),
            intercepted=True,
            status=flow.status,
            headers=self._redactor.headers(flow.headers),
            bytes=flow.size,
            length=flow.length,
            truncated=flow.size > flow.MAX_KEPT,
            abandoned=flow.ending == "abandoned" and not whole,
            error=flow.error,
            duration_ms=flow.duration_ms,
            decoded_from=flow.decoded_from,
            source_seq=flow.source_seq,
            headers_dropped=flow.dropped_headers,
        )
        data = bytes(flow.body)
        body: str | bytes = data
        if self._digests and flow.source == "live" and flow.status == 200 and is_retrieval(flow.http.target):
            event.stored, event.response_sha256, body = "digest", hashlib.sha256(data).hexdigest(), b""
            self.warn("--retrieval-store digest keeps no vectors, so a replay will refuse those calls")
        elif is_download(flow.http, flow.headers):
            event.verbatim, event.altered = True, self._redactor.binary(data) != data
        else:
            body = data.decode(errors="surrogateescape")
        if event.altered:
            problem = "holds a secret, which is redacted, so a replay may not get the same bytes"
            self.warn(f"the reply to {flow.label} {problem}")
        if event.truncated:
            problem = (
                f"is over {flow.MAX_KEPT // 2**20} MiB, so it is not recorded and a replay will refuse it"
            )
            self.warn(f"the reply to {flow.label} {problem}")
        self._recorder.write(event, causes=[flow.seq], body=body or None)

    @contextmanager
    def tunnel(self, peer: HostPort) -> Iterator[TunnelCounts]:
        """Write the start and the end of a tunnel, with its sizes and duration but no content."""
        seq = self._recorder.write(
            NetRequest(**_where(peer), intercepted=False, reason="not a decrypted host")
        )
        counts, began = TunnelCounts(), time.monotonic()
        try:
            yield counts
        finally:
            if str(peer) not in self.tunnelled and (counts.bytes_to_client or not counts.error):
                self.tunnelled.append(str(peer))
            took = round((time.monotonic() - began) * 1000)
            event = NetResponse(**_where(peer), intercepted=False, **vars(counts), duration_ms=took)
            self._recorder.write(event, causes=[seq])

    def refused(self, peer: HostPort | None, reason: str, http: HttpRequest | None = None) -> None:
        """Write that a connection, or the request `http`, was not allowed."""
        event = _blocked(peer, reason)
        if http:
            event.method, event.path = _clipped(http.method), _clipped(self._redactor.url(http.target))
        if peer and self._written < MAX_REFUSALS and str(peer) not in self.blocked:
            self.blocked.append(str(peer))
        seq = self._write_bounded(peer, event)
        if http:
            self._tell(seq, peer, http)

    def failed(self, peer: HostPort | None, reason: str, *, method: str = "", rule: str = "") -> None:
        """Write that a request was malformed, or that its server could not be reached."""
        event = _blocked(peer, reason)
        event.failed, event.method, event.rule = True, _clipped(method), rule
        self._write_bounded(peer, event)

    def _write_bounded(
        self, peer: HostPort | None, event: NetRequest, body: str | bytes | None = None
    ) -> int | None:
        if self._written < MAX_REFUSALS and self._refusals[peer] < MAX_REPEATS:
            self._written += 1
            self._refusals[peer] += 1
            return self._recorder.write(event, body=body)
        self._dropped += 1
        if str(self._dropped).rstrip("0") == "1":  # at 1, 10, 100 and so on
            self._recorder.write(RefusalsNotWritten(at_least=self._dropped))
        return None

    def _tell(self, seq: int | None, peer: HostPort | None, sent: HttpRequest | bytes) -> None:
        for hook in self._recorder.hooks:
            hook.after_sending(seq, peer, sent)

    def _learn_echoed_credential(self, flow: HttpFlow) -> None:
        """If the reply quotes a credential from the request's headers, have it redacted there too."""
        headers = flow.http.headers
        for name in headers.keys() - self._redactor.headers(headers).keys():
            credential = headers[name].rpartition(" ")[2]
            if (
                len(credential) >= _MIN_CREDENTIAL
                and credential.encode(errors="surrogateescape") in flow.body
            ):
                self._redactor.know(credential)


def is_download(http: HttpRequest, headers: Mapping[str, str]) -> bool:
    """Whether a reply is a file, which may be checked by hash, and not a message that may hold a token."""
    textual = _TEXTUAL.match(headers.get("content-type", "text/").lower())
    if not textual or "content-encoding" in headers or is_retrieval(http.target):
        return True
    private = http.origin is None or "no-store" in tokens(headers.get("cache-control", ""))
    return http.method == "GET" and not private


def redacted(http: HttpRequest, redactor: Redactor) -> PlainRequest:
    """A request as the trace would hold it."""
    body = _text(readable(http.path, http.body))
    body = redactor.body(body).encode() if isinstance(body, str) else redactor.binary(body)
    origin = str(http.origin) if http.origin else None
    return PlainRequest(http.method, origin, redactor.url(http.target), redactor.headers(http.headers), body)


def _call(http: HttpRequest, request: PlainRequest) -> NetRequest:
    return NetRequest(
        **_where(http.host_port),
        intercepted=True,
        method=request.method,
        path=request.target,
        truncated=False,
        headers=dict(request.headers),
        scheme=http.origin.scheme if http.origin else "",
    )


def _where(peer: HostPort | None) -> dict[str, Any]:
    return peer._asdict() if peer else {}


def _blocked(peer: HostPort | None, reason: str) -> NetRequest:
    return NetRequest(**_where(peer), intercepted=False, blocked=True, reason=_clipped(reason))


def _clipped(text: str) -> str:
    """Cut long text at a separator, because half of a secret would get past the redactor."""
    if len(text) <= MAX_TEXT:
        return text
    return text[: max(0, *(text.rfind(mark, 0, MAX_TEXT) for mark in " ?&"))] + "..."


def _text(data: bytes) -> str | bytes:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data
