"""Responses in background mode: the model call only returns an id, and the program polls for the reply."""

import json
from contextlib import suppress

from orca.record.flow import HttpFlow, ModelFlow
from orca.record.recorder import Recorder

_UNDER_WAY = ("queued", "in_progress")


class BackgroundCalls:
    """Keeps such a call open until a poll brings its end, and records that as the call's reply."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._waiting: dict[str, ModelFlow] = {}

    def close(self, flow: ModelFlow) -> None:
        """Have a model call's reply written: now, or once it is known."""
        found = _state(flow) if flow.source == "live" and flow.request.params.get("background") else None
        if found and found[1] in _UNDER_WAY:
            flow.awaited, self._waiting[found[0]] = True, flow
        else:
            self._recorder.close(flow)

    def polled(self, poll: HttpFlow) -> None:
        """Look at another call's reply, which may end a model call."""
        found = _state(poll) if self._waiting and "/responses/" in poll.http.path else None
        if found and found[1] not in _UNDER_WAY and (flow := self._waiting.pop(found[0], None)):
            flow.body, flow.awaited = poll.body, False
            self._recorder.close(flow)


def _state(flow: HttpFlow) -> tuple[str, str] | None:
    """The id and status of the response that is the flow's reply."""
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        response = json.loads(flow.body)
        if flow.status == 200:
            return str(response["id"]), str(response["status"])
    return None
