"""The Responses API over a WebSocket, as the whole HTTP calls that its messages stand for.

On a socket each turn sends only its new items and the id of the response before it.
"""

from collections.abc import Collection, Iterator
from contextlib import suppress

from orca.wire.model import Json, WireError
from orca.wire.shape import Object, as_list, as_object, as_text, loads, without
from orca.wire.sse import SseDecoder

_TRANSPORT = ("type", "stream_id", "generate", "background", "previous_response_id")
_HEADER = "ws_request_header_"
_LAST = ("response.completed", "response.incomplete", "response.failed", "error")
NO_STEERING = "orca records whole turns, so it cannot steer one; send the input with the next response.create"


class Chain:
    """The conversation behind each response of one socket."""

    def __init__(self) -> None:
        self._known: dict[str, tuple[str, list[Json]]] = {}
        """By id: the stored response that the conversation goes on from, if any, and its items since."""

    def whole(self, message: Object) -> Object:
        """The body of the POST that a `response.create` stands for. Raises WireError."""
        previous, given = as_text(message.get("previous_response_id")), message.get("input")
        stored, earlier = self._known.get(previous, (previous, []))
        new = [{"role": "user", "content": given}] if isinstance(given, str) else as_list(given)
        body = without(message, _TRANSPORT) | {"input": [*earlier, *new], "stream": True}
        return body | ({"previous_response_id": stored} if stored else {})

    def add(self, response_id: str, body: Object, output: list[Json]) -> None:
        """Keep a response. A server that stores nothing cannot take back reasoning that it did not seal."""
        if body.get("store") is False:
            output = [item for item in output if not _is_unsealed(item)]
        self._known[response_id] = body.get("previous_response_id", ""), [*body["input"], *output]

    def warm_up(self, body: Object) -> list[Object]:
        """Answer a message with `generate: false`, which only sets the start of a conversation."""
        self.add(name := f"resp_orca_{len(self._known)}", body, [])
        response: Object = {
            "id": name,
            "object": "response",
            "created_at": 0,
            "model": body.get("model"),
            "output": [],
        }
        states = (("created", "in_progress"), ("completed", "completed"))
        return [
            {"type": f"response.{kind}", "sequence_number": number, "response": response | {"status": status}}
            for number, (kind, status) in enumerate(states)
        ]


class Turn:
    """Makes the socket's messages of the HTTP reply to `body`, and adds the response to the chain."""

    def __init__(self, chain: Chain, body: Object) -> None:
        self.over = False
        """Whether the reply's last event has come."""
        self._chain, self._body = chain, body
        self._decoder = SseDecoder()
        self._output: list[Json] = []

    def feed(self, chunk: bytes) -> Iterator[Object]:
        """The events that `chunk` completes. The chain has a response before its last event is given."""
        for event in self._decoder.feed(chunk):
            with suppress(WireError):  # such as the [DONE] that some servers end with
                yield self._noted(as_object(loads(event.data)))

    def _noted(self, event: Object) -> Object:
        if event.get("type") == "response.output_item.done":
            self._output.append(event.get("item"))
        elif event.get("type") in _LAST:
            self.over, response = True, as_object(event.get("response"))
            if name := as_text(response.get("id")):
                self._chain.add(name, self._body, self._output or as_list(response.get("output")))
        return event


def headers_in(body: Object, opening: Collection[str]) -> dict[str, str]:
    """The headers of one turn. A socket has only its `opening` ones, so Codex puts new values in the body."""
    return {
        name.removeprefix(_HEADER).replace("_", "-"): str(value)
        for name, value in as_object(body.get("client_metadata")).items()
        if name.startswith(_HEADER) or name in opening
    }


def error_event(status: int, body: bytes) -> Object:
    """An HTTP error, as a socket carries it."""
    error: Object = {"type": "server_error", "message": body.decode(errors="replace")}
    with suppress(WireError):
        error = as_object(as_object(loads(error["message"])).get("error")) or error
    return {"type": "error", "status": status, "error": {"code": None, "param": None} | error}


def steering_refused(message: Object) -> Object:
    """The answer of a server that cannot add input to a response under way."""
    error = {"type": "invalid_request_error", "code": "steering_not_supported", "message": NO_STEERING}
    return {
        "type": "response.steer.failed",
        "sequence_number": 0,
        "error": error,
        "steer": without(message, ("type",)),
    }


def _is_unsealed(item: Json) -> bool:
    return isinstance(item, dict) and item.get("type") == "reasoning" and not item.get("encrypted_content")
