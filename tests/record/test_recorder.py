"""A reply is written a moment after it ends, and nothing may notice that wait."""

import json
import time

import pytest

from orca.net.http import HttpRequest
from orca.record.flow import ModelFlow
from orca.wire.dialect import ANTHROPIC
from tests.proxy.rig import Notebook

REPLY = {"role": "assistant", "content": [{"type": "tool_use", "id": "c", "name": "read", "input": {}}]}


async def answered(recorder):
    document = {"model": "m", "messages": [{"role": "user", "content": "Go"}]}
    http = HttpRequest("POST", None, "/v1/messages", {}, json.dumps(document).encode())
    request = ANTHROPIC.parse_request(http.path, document)
    flow = ModelFlow(http=http, responder=None, dialect=ANTHROPIC, document=document, request=request)
    await recorder.open(flow)
    flow.status, flow.body = 200, json.dumps(REPLY).encode()
    recorder.close(flow)
    return flow


@pytest.mark.parametrize(
    ("question", "answer"), [("replies", 1), ("calling", 1), ("asking", False), ("tools_pending", True)]
)
async def test_a_reply_counts_as_soon_as_it_has_ended(question, answer):
    recorder = Notebook().recorder
    await answered(recorder)
    assert getattr(recorder, question) == answer


async def test_a_replys_duration_ends_with_the_reply():
    notebook = Notebook()
    took = (await answered(notebook.recorder)).duration_ms
    time.sleep(0.01)
    await notebook.recorder.settle()
    assert notebook.attrs("model.response")[0]["duration_ms"] == took
