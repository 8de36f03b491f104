"""Find the recorded MCP call that answers a live one, and report what differs. No I/O."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from orca.match.results import Difference, Miss, excerpts
from orca.redact.placeholder import PLACEHOLDER, placeholders
from orca.redact.redactor import Redactor
from orca.redact.restoration import restore
from orca.wire.jsonrpc import LISTEN, Id, RpcMessage

_ABOUT_THE_CLIENT = ("initialize", "server/discover")


@dataclass(frozen=True)
class Frame:
    """One recorded message, or the server's exit, which has an `exit_code` and no message."""

    seq: int
    from_agent: bool
    message: RpcMessage | None
    cause: int | None = None
    exit_code: int | None = None
    late: tuple[int, float] | None = None
    """If the agent went on without this response: the turn that it came in, and the seconds that it took."""


@dataclass
class Call:
    """A message of the agent's, and all that the server sent because of it."""

    seq: int
    message: RpcMessage
    replies: list[Frame] = field(default_factory=list)


@dataclass(frozen=True)
class McpMatch:
    """A matched call. `pairs` maps recorded placeholders to the live values in their place, unverified."""

    call: Call
    pairs: dict[str, str] = field(default_factory=dict)


class McpMatcher:
    """Matches calls to one server's recording, once each and in any order. Routine requests may repeat."""

    def __init__(self, frames: Iterable[Frame], redactor: Redactor) -> None:
        self.answered: set[int] = set()
        """The server's own requests that the agent answered."""
        self.dead: int | None = None
        """The server's exit code, if it exited without sending any message."""
        self.versions: object = None
        """The protocol versions that it offered to `server/discover`."""
        self._redactor = redactor
        self._waiting: dict[str, list[Call]] = {}
        self._served: dict[str, Call] = {}
        self._keys: dict[int, str] = {}
        self._read(list(frames))
        self._keep_era()

    def take(self, live: RpcMessage, values: Mapping[str, str]) -> McpMatch | Miss:
        """Match a live message. `values` maps the recording's placeholders and ids to their live values."""
        key, waiting = _key(live), self._waiting.get(live.method, [])
        hit = next((McpMatch(call) for call in waiting if self._keys[call.seq] == key), None)
        if hit := hit or self._take_restored(key, waiting, values):
            waiting.remove(hit.call)
            self._served[key] = hit.call
            return hit
        if (served := self._served.get(key)) and live.is_upkeep:
            answers = [f for f in served.replies if f.message and f.message.kind == "response"]
            return McpMatch(Call(served.seq, served.message, answers))
        if served:
            return Miss("it was made more often than in the recording", served.seq, [], already_served=True)
        return self._miss(live, key)

    def due(self) -> list[Call]:
        """The calls that the agent has yet to make."""
        return [call for calls in self._waiting.values() for call in calls if call.message.is_call]

    def _keep_era(self) -> None:
        """Drop a `server/discover` that the client gave up on, so that it uses `initialize` in replay too."""
        greeted = [call for call in self._waiting.get("initialize", ()) if _result(call)]
        probes = self._waiting.get("server/discover", [])
        for probe in [probe for probe in probes if _result(probe)]:
            if any(probe.seq < call.seq < probe.replies[-1].seq for call in greeted):
                probes.remove(probe)
            else:
                self.versions = _result(probe).get("supportedVersions")

    def _take_restored(self, key: str, waiting: list[Call], values: Mapping[str, str]) -> McpMatch | None:
        restored = [(call, restore(self._keys[call.seq], values)) for call in waiting]
        for call, (text, _) in restored:
            if text == key:
                return McpMatch(call)
        # Placeholders differ between runs, so an unknown recorded placeholder matches any live secret.
        redacted = self._redactor.body(key)
        for call, (text, unknown) in restored:
            recorded = self._redactor.body(text) if unknown else ""
            if PLACEHOLDER.sub("<secret>", recorded) == PLACEHOLDER.sub("<secret>", redacted):
                pairs = list(zip(placeholders(recorded), placeholders(redacted), strict=False))
                if all(old == new or old in unknown for old, new in pairs):
                    secrets = self._redactor.values
                    return McpMatch(
                        call, {old: secrets[new] for old, new in pairs if old != new and new in secrets}
                    )
        return None

    def _miss(self, live: RpcMessage, key: str) -> Miss:
        calls = [*self._waiting.get(live.method, ()), *self._served.values()]
        for call in calls:
            if (call.message.method, call.message.subject) == (live.method, live.subject):
                shown = excerpts(self._keys[call.seq], self._redactor.body(key))
                what = "arguments" if live.method else "answers"
                return Miss(f"the recording has other {what}", call.seq, [Difference(what, *shown)])
        return Miss("the recording has nothing like it", None, [])

    def _read(self, frames: list[Frame]) -> None:
        calls: dict[int, Call] = {}
        unanswered: dict[Id | None, Call] = {}
        last = None
        for frame in frames:
            message = frame.message
            if frame.from_agent and message:
                last = calls[frame.seq] = Call(frame.seq, message)
                self._waiting.setdefault(message.method, []).append(last)
                self._keys[frame.seq] = _key(message)
                if message.kind == "request":
                    unanswered[message.id] = last
                elif frame.cause is not None:
                    self.answered.add(frame.cause)
            elif message and message.kind == "response":
                # OrcaReplay's events have no causes.
                call = unanswered.pop(message.id, None) if frame.cause is None else calls.get(frame.cause)
                if call and _answers(message, call):
                    call.replies.append(frame)
            elif call := calls.get(frame.cause or -1, last):
                call.replies.append(frame)
        if not any(frame.message for frame in frames if not frame.from_agent):
            self.dead = next((frame.exit_code for frame in frames if not frame.message), None)


def _result(call: Call) -> dict[str, Any]:
    return next(
        (frame.message.result for frame in call.replies if frame.message and frame.message.result), {}
    )


def _answers(response: RpcMessage, call: Call) -> bool:
    """Whether `response` answers `call`. A subscription's closing response does not count."""
    asked = call.message
    return (
        asked.kind == "request" and asked.id == response.id and not (asked.method == LISTEN and call.replies)
    )


def _key(message: RpcMessage) -> str:
    """The text by which messages are compared. It omits a request's id and `_meta`, which vary by run."""
    if message.kind == "response":
        content = {name: message.data.get(name) for name in ("id", "result", "error")}
    elif message.method in _ABOUT_THE_CLIENT:
        content = {}
    else:
        content = {name: value for name, value in message.params.items() if name != "_meta"}
    return json.dumps([message.method, content], sort_keys=True, ensure_ascii=False)
