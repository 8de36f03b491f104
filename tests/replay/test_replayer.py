"""What a miss does, for each kind of flow in each kind of run."""

import pytest

from orca.match.rules import Rules
from orca.net.http import HttpRequest
from orca.record.flow import HttpFlow, McpFlow, ModelFlow
from orca.replay.replayer import Replayer
from orca.trace.reader import Trace
from orca.wire.dialect import dialect_named
from orca.wire.jsonrpc import RpcMessage
from tests.proxy.rig import Notebook
from tests.replay.test_cursor import Script, asking, body


def model_call(text="never recorded", side=False):
    http, dialect = HttpRequest("POST", None, "/v1/messages", {}, b""), dialect_named("anthropic")
    return ModelFlow(
        http=http, responder=None, dialect=dialect, document=body(text), request=asking(text), side=side
    )


def mcp_call(method):
    message = RpcMessage.of(id=1, method=method)
    return McpFlow(server="s", message=message, headers={}, responder=None, send=None, side=message.is_upkeep)


FLOWS = {
    "model": model_call,
    "side call": lambda: model_call(side=True),
    "http": lambda: HttpFlow(http=HttpRequest("GET", None, "/x", {}, b""), responder=None),
    "mcp call": lambda: mcp_call("tools/call"),
    "mcp list": lambda: mcp_call("tools/list"),
}
LIVE, ENDS = ("live", []), ("unmatched", ["replay_unmatched"])
REFUSED, NOTED, DIVERGES, CUT = (
    ("refused", []),
    ("refused", ["minor"]),
    ("live", ["major"]),
    ("truncated", []),
)


@pytest.mark.parametrize(
    ("run", "expected"),
    [
        ("replay", [ENDS, REFUSED, REFUSED, ENDS, NOTED]),
        ("cut off", [CUT, REFUSED, REFUSED, CUT, NOTED]),
        ("loose", [DIVERGES, LIVE, LIVE, DIVERGES, NOTED]),
        ("fork before its point", [ENDS, LIVE, LIVE, ENDS, NOTED]),
        ("fork after its point", [LIVE] * 5),
    ],
)
async def test_a_miss_goes_live_is_refused_or_ends_the_run(tmp_path, run, expected):
    script = Script(tmp_path)
    seq = script.exchange("first")
    trace, seen = Trace(script.writer.dir) if run == "cut off" else script.trace(), {}
    for kind, make in FLOWS.items():
        notebook, flow = Notebook(), make()
        recorder, stop = notebook.recorder, seq if "fork" in run else None
        replayer = Replayer(recorder, trace, Rules(), {}, stop=stop, loose=run == "loose")
        if run in ("cut off", "fork after its point"):
            assert replayer.decide(model_call("first")).source_seq == seq
        if run == "fork after its point":
            assert replayer.decide(model_call("second")) is None
        miss = replayer.decide(flow)
        outcome = "refused" if miss and replayer.refuse(flow, miss) else "live"
        written = [event.attrs.get("rule") or event.attrs["level"] for event in notebook.events]
        seen[kind] = (recorder.stopped.result().kind if recorder.stopped.done() else outcome, written)
    assert seen == dict(zip(FLOWS, expected, strict=True))
