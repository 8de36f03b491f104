"""How a call that is no conversation is written as `net.*` events, and read back."""

import hashlib
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from orca.match.http import Candidate, PlainRequest, is_retrieval
from orca.net.addresses import endpoint_of
from orca.net.headers import end_to_end, tokens
from orca.net.http import HttpRequest, Origin
from orca.record.journal import Journal
from orca.redact.redactor import Redactor

if TYPE_CHECKING:
    from orca.trace.reader import Event, Trace

MAX_KEPT = 128 << 20
"""The largest reply that is recorded. A larger one passes through, and cannot be replayed."""

_MIN_CREDENTIAL = 16
_TEXTUAL = re.compile(r"text/|application/([\w.+-]*(json|xml)|x-www-form-urlencoded)")
_HEADER_NAME = re.compile(r"[a-z0-9!#$%&'*+.^_`|~-]+")


@dataclass
class Outcome:
    """What a client was sent. It is `abandoned` from its start until its end."""

    status: int | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    body: bytearray = field(default_factory=bytearray)
    size: int = 0
    length: int | None = None
    """The Content-Length that was announced."""
    abandoned: bool = True
    """The client left first."""
    error: str | None = None
    """Why the body broke off."""

    def add(self, chunk: bytes) -> None:
        """Count a piece of the body, and keep it while the body is within bounds."""
        self.size += len(chunk)
        if self.size <= MAX_KEPT:
            self.body += chunk
        else:
            self.body.clear()


def is_download(call: HttpRequest, headers: Mapping[str, str]) -> bool:
    """Whether a reply is a file, which may be checked by hash, and not a message that may hold a token."""
    textual = _TEXTUAL.match(headers.get("content-type", "text/").lower())
    if not textual or "content-encoding" in headers or is_retrieval(call.target):
        return True
    private = call.origin is None or "no-store" in tokens(headers.get("cache-control", ""))
    return call.method == "GET" and not private


class Entry:
    """One call in the trace. Its request is written at once, and its response by `close`."""

    def __init__(self, journal: Journal, redactor: Redactor, call: HttpRequest) -> None:
        self.request = redacted(call, redactor)
        self._journal = journal
        self._redactor = redactor
        self._call = call
        self._where = (endpoint_of(call.origin)._asdict() if call.origin else {}) | {"intercepted": True}
        self._began = time.monotonic()
        attrs = self._where | {"method": call.method, "path": self.request.target, "truncated": False}
        attrs |= {"headers": self.request.headers} | ({"scheme": call.origin.scheme} if call.origin else {})
        self.seq = journal.event("net.request", "agent", attrs=attrs, body=_text(self.request.body) or None)

    def close(self, outcome: Outcome, *, digest: bool = False, **facts: Any) -> None:
        """Write the response. With `digest`, that of an embedding or rerank call is only hashed."""
        self._learn_echoed_credential(outcome.body)
        body: str | bytes = bytes(outcome.body)
        if digest and outcome.status == 200 and is_retrieval(self._call.target):
            facts |= {"stored": "digest", "response_sha256": hashlib.sha256(outcome.body).hexdigest()}
            body = b""
            self._journal.warn(
                "--retrieval-store digest keeps no vectors, so a replay will refuse those calls"
            )
        elif not is_download(self._call, outcome.headers):
            body = outcome.body.decode(errors="surrogateescape")
        elif self._redactor.binary(bytes(outcome.body)) == body:
            facts["verbatim"] = True
        else:
            facts["verbatim"] = facts["altered"] = True
            self._warn("holds a secret, which is redacted, so a replay may not get the same bytes")
        if truncated := outcome.size > MAX_KEPT:
            self._warn(f"is over {MAX_KEPT >> 20} MiB, so it is not recorded and a replay will refuse it")
        facts |= {
            "status": outcome.status,
            "headers": self._redactor.headers(outcome.headers),
            "bytes": outcome.size,
            "length": outcome.length,
            "truncated": truncated,
            "abandoned": outcome.abandoned or None,
            "error": outcome.error,
            "duration_ms": round((time.monotonic() - self._began) * 1000),
        }
        attrs = self._where | {name: value for name, value in facts.items() if value is not None}
        self._journal.event("net.response", "orca", attrs=attrs, causes=[self.seq], body=body or None)

    def __str__(self) -> str:
        return f"{self.request.method} {self.request.origin or ''}{self.request.target[:200]}"

    def _warn(self, problem: str) -> None:
        self._journal.warn(f"the reply to {self} {problem}")

    def _learn_echoed_credential(self, body: bytearray) -> None:
        for name in self._call.headers.keys() - self.request.headers.keys():
            credential = self._call.headers[name].rpartition(" ")[2]
            if len(credential) >= _MIN_CREDENTIAL and credential.encode(errors="surrogateescape") in body:
                self._redactor.know(credential)


def redacted(call: HttpRequest, redactor: Redactor) -> PlainRequest:
    """A call as the trace would hold it."""
    body = _text(call.body)
    body = redactor.body(body).encode() if isinstance(body, str) else redactor.binary(body)
    origin = str(call.origin) if call.origin else None
    return PlainRequest(call.method, origin, redactor.url(call.target), redactor.headers(call.headers), body)


class Recording:
    """The calls that a trace can answer. Its attrs are untrusted, and may be of any type."""

    def __init__(self, trace: "Trace") -> None:
        self._trace = trace
        self._pairs = {
            pair.request.seq: (pair.request, pair.response)
            for pair in trace.net_exchanges()
            if pair.response and _replayable(pair.request.attrs, pair.response.attrs)
        }

    def candidates(self) -> list[Candidate]:
        """Each call, by its request's seq."""
        return [
            Candidate(seq, request.attrs["method"], _origin(request.attrs), response.attrs["status"])
            for seq, (request, response) in self._pairs.items()
        ]

    def request(self, seq: int) -> PlainRequest:
        """A recorded request."""
        event = self._pairs[seq][0]
        method, target, body = event.attrs["method"], event.attrs["path"], self._trace.body_bytes(event)
        return PlainRequest(method, _origin(event.attrs), target, _headers(event), body or b"")

    def outcome(self, seq: int) -> Outcome:
        """A recorded reply, with its placeholders still in it."""
        event = self._pairs[seq][1]
        attrs, body = event.attrs, self._trace.body_bytes(event) or b""
        length = attrs.get("length")
        return Outcome(
            attrs["status"],
            _headers(event),
            bytearray(body),
            length=length if type(length) is int and length >= 0 else None,
            error="the recorded reply was cut short"
            if attrs.get("abandoned") or attrs.get("error")
            else None,
        )


def _replayable(request: Mapping[str, Any], response: Mapping[str, Any]) -> bool:
    named = all(isinstance(request.get(name), str) for name in ("method", "path"))
    whole = not (request.get("truncated") or response.get("truncated") or response.get("stored") == "digest")
    return named and whole and type(response.get("status")) is int and 200 <= response["status"] < 600


def _origin(attrs: Mapping[str, Any]) -> str | None:
    if not (attrs.get("intercepted") and attrs.get("host")):
        return None
    return str(Origin(str(attrs.get("scheme", "https")), str(attrs["host"]), attrs.get("port", 443)))


def _headers(event: "Event") -> dict[str, str]:
    stored = event.attrs.get("headers")
    pairs = [
        (name.lower(), value)
        for name, value in (stored.items() if isinstance(stored, dict) else ())
        if _HEADER_NAME.fullmatch(name.lower()) and isinstance(value, str) and value.isprintable()
    ]
    still_coded = event.attrs.get("verbatim") and not event.attrs.get("decoded_from")
    return end_to_end(pairs) | {
        name: value for name, value in pairs if still_coded and name == "content-encoding"
    }


def _text(data: bytes) -> str | bytes:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data
