"""Records and replays every call that is no conversation: token counts, embeddings, tools' own HTTP."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING

from orca.match.http import PlainMatch, PlainMatcher, gathered, reindexed
from orca.match.rules import Rules
from orca.net.addresses import endpoint_of
from orca.net.http import HttpRequest, Responder
from orca.net.serving import error_body, send_error
from orca.net.upstream import Refused, UpstreamError, UpstreamReply
from orca.record.journal import Journal, Refusals
from orca.record.netlog import Entry, Outcome, Recording, is_download, redacted
from orca.redact.keyfilter import KeyFilter
from orca.redact.placeholder import PLACEHOLDER, placeholders
from orca.redact.redactor import Redactor
from orca.redact.restoration import restore

if TYPE_CHECKING:
    from orca.trace.reader import Trace

Send = Callable[[], AbstractAsyncContextManager[UpstreamReply]]

_POINTERS = ("location", "link")
"""Headers that lead to the next recorded call even with a placeholder in them."""


class Traffic:
    """Writes each call as a `net.request` and a `net.response`, whether it is live or replayed."""

    def __init__(self, journal: Journal, recorded: "Trace | None", redactor: Redactor, rules: Rules) -> None:
        self.served = 0
        """How many calls were answered from the recording."""
        self.values: Mapping[str, str] = {}
        """What the run has learnt of the recording's placeholders and run-specific ids."""
        self.digests = False
        """Keep only a hash of each live embedding or rerank reply."""
        self._journal = journal
        self._redactor = redactor
        self._refusals = Refusals(journal)
        self.blocked = self._refusals.blocked
        self._learnt: dict[str, str] = {}
        self._recording = None if recorded is None else Recording(recorded)
        if self._recording:
            self._matcher = PlainMatcher(self._recording.candidates(), self._recording.request, rules)

    async def refuse(self, call: HttpRequest, responder: Responder, reason: str) -> None:
        """Answer 403, and write down what was tried."""
        self._note_refusal(call, reason)
        await send_error(responder, 403, f"{call.method} {call.origin or ''}{call.path} is refused: {reason}")

    async def relay(
        self, call: HttpRequest, responder: Responder, send: Send, keys: Sequence[str] = ()
    ) -> None:
        """Pass a call on and record it. `keys` are the host's, and are taken out of the reply."""
        try:
            sending = send()
        except UpstreamError as error:
            await self.refuse(call, responder, error.message)
            return
        entry, outcome, decoded_from = Entry(self._journal, self._redactor, call), Outcome(), None
        try:
            async with sending as reply:
                decoded_from = reply.decoded_from
                await _pass_on(call, reply, responder, outcome, keys)
            outcome.abandoned = False
        except UpstreamError as error:
            outcome.abandoned = False
            await self._failed(call, responder, outcome, error)
        finally:
            entry.close(outcome, digest=self.digests, decoded_from=decoded_from)
        await _end(responder, outcome)

    async def replay(self, call: HttpRequest, responder: Responder) -> bool:
        """Answer from the recording. False, with nothing sent, if it has no such call."""
        if not self._recording or not (match := self._matcher.take(redacted(call, self._redactor))):
            return False
        recorded = self._recording.outcome
        outcome = recorded(match.key)
        body: bytes | None = bytes(outcome.body)
        if match.sources:
            body = gathered(match.sources, lambda key: bytes(recorded(key).body))
        elif match.order and outcome.status == 200:
            body = reindexed(bytes(outcome.body), match.order)
        if body is None:
            return False
        self.served += 1
        entry = Entry(self._journal, self._redactor, call)
        dropped = self._restore(call, entry, match, outcome, body)
        if call.method != "HEAD":
            outcome.length = None if outcome.error else outcome.size
        outcome.abandoned = False
        entry.close(outcome, source_seq=match.key, headers_dropped=dropped or None)
        await _start(responder, outcome)
        await responder.write(bytes(outcome.body))
        await _end(responder, outcome)
        return True

    def _restore(
        self, call: HttpRequest, entry: Entry, match: PlainMatch, outcome: Outcome, body: bytes
    ) -> list[str]:
        """Put live values in the place of placeholders. Returns the headers that had to be left out."""
        secrets = self._redactor.values
        self._learnt |= {old: secrets[new] for old, new in match.bindings.items() if new in secrets}
        values = {**self.values, **self._learnt}
        text = body.decode(errors="surrogateescape")
        if is_download(call, outcome.headers):
            text, missing = self._restored_download(text, values)
        else:
            text, missing = restore(text, values)
        outcome.body.clear()
        outcome.add(text.encode(errors="surrogateescape"))
        headers = {name: restore(value, values) for name, value in outcome.headers.items()}
        dropped = [name for name, header in headers.items() if header.missing and name not in _POINTERS]
        outcome.headers = {name: header.text for name, header in headers.items() if name not in dropped}
        missing += [placeholder for name in outcome.headers for placeholder in headers[name].missing]
        if match.doubt:
            self._diverge(entry, match, "minor", match.doubt)
        if missing:
            self._diverge(
                entry, match, "major", f"the reply was served with {missing[0]} in place of a secret"
            )
        return dropped

    def _restored_download(self, text: str, values: Mapping[str, str]) -> tuple[str, list[str]]:
        """A file gets back exactly what was cut out of it: nothing is escaped, and no id is swapped."""

        def original(found: re.Match[str]) -> str:
            value = values.get(found[0], found[0])
            if found[0] in values and self._redactor.binary(value.encode()) == value.encode():
                self._redactor.know(value)  # or this run's own trace would hold it
            return value

        missing = [placeholder for placeholder in placeholders(text) if placeholder not in values]
        return PLACEHOLDER.sub(original, text), missing

    def _diverge(self, entry: Entry, match: PlainMatch, level: str, detail: str) -> None:
        rung = 2 if level == "minor" else 3
        attrs = {"level": level, "rung": rung, "detail": f"{entry}: {detail}", "source_seq": match.key}
        self._journal.event("divergence", "orca", attrs=attrs, causes=[entry.seq])

    async def _failed(
        self, call: HttpRequest, responder: Responder, outcome: Outcome, error: UpstreamError
    ) -> None:
        """What the client gets is recorded, so that a replay fails as this call did."""
        if outcome.status is not None:
            outcome.error = error.message
            return
        if isinstance(error, Refused):
            self._note_refusal(call, error.message)
        else:
            self._refusals.failed(endpoint_of(call.origin) if call.origin else None, error.message)
        outcome.status = 403 if isinstance(error, Refused) else 502
        outcome.headers = {"content-type": "application/json"}
        outcome.add(error_body("; ".join(filter(None, (error.message, error.hint)))))
        await _start(responder, outcome)
        await responder.write(bytes(outcome.body))

    def _note_refusal(self, call: HttpRequest, reason: str) -> None:
        endpoint = endpoint_of(call.origin) if call.origin else None
        self._refusals.refused(endpoint, reason, method=call.method, path=self._redactor.url(call.target))


async def _pass_on(
    call: HttpRequest, reply: UpstreamReply, responder: Responder, outcome: Outcome, keys: Sequence[str]
) -> None:
    if keys and "content-encoding" in reply.headers:
        raise UpstreamError("the reply is in an encoding that cannot be searched for the host's key")
    outcome.status = reply.status
    outcome.headers = {
        name: value for name, value in reply.headers.items() if not any(k in value for k in keys)
    }
    outcome.length = None if keys and call.method != "HEAD" else reply.length  # filtering changes it
    outcome.abandoned = call.method != "HEAD" and reply.length != 0
    await _start(responder, outcome)
    without_keys = KeyFilter(keys)

    async def write(chunk: bytes) -> None:
        outcome.add(chunk)
        outcome.abandoned = outcome.size != outcome.length  # a client may leave once it has that much
        await responder.write(chunk)

    try:
        async for chunk in reply.chunks():
            await write(without_keys.feed(chunk))
    except UpstreamError:
        await write(without_keys.finish())
        raise
    await write(without_keys.finish())


async def _start(responder: Responder, outcome: Outcome) -> None:
    length = {} if outcome.length is None else {"content-length": str(outcome.length)}
    await responder.start(outcome.status or 502, {**outcome.headers, **length})


async def _end(responder: Responder, outcome: Outcome) -> None:
    if outcome.error:
        responder.abort()
    else:
        await responder.finish()
