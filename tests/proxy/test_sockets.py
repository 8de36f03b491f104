"""The Responses API over a WebSocket: what the handler is asked, and what the client gets back."""

import asyncio
import json
from contextlib import asynccontextmanager

import aiohttp
import pytest

from orca.net import serving
from orca.net.http import error_body, send_error
from orca.wire import sse
from tests.proxy.rig import rigged

UNSEALED = {"type": "reasoning", "id": "rs_1", "summary": []}


def said(text, role="user"):
    return {"role": role, "content": text}


async def model(call, responder):
    """Answers `re: TEXT` in a response whose id is TEXT, cut into small pieces."""
    text = json.loads(call.body)["input"][-1]["content"]
    if text == "busy":
        return await send_error(responder, 429, error_body("slow down"))
    await responder.start(200, {"content-type": "text/event-stream"})
    events = [
        {"type": "response.output_item.done", "item": item}
        for item in (UNSEALED, said(f"re: {text}", "assistant"))
    ]
    events += [{"type": "response.completed", "response": {"id": text, "output": []}}] * (
        text not in ("cut", "hang")
    )
    stream = b"".join(sse.encode(json.dumps(event), event["type"]) for event in events)
    for at in range(0, len(stream), 7):
        await responder.write(stream[at : at + 7])
    if text == "hang":
        await asyncio.Event().wait()
    await responder.finish()


@asynccontextmanager
async def connected():
    headers = {"openai-beta": "responses_websockets=2026-02-06, other=1", "authorization": "Bearer own"}
    async with (
        rigged(model) as rig,
        rig.client.ws_connect(f"{rig.url}/v1/responses?a=1", headers=headers) as socket,
    ):

        async def ask(input, **more):
            await socket.send_json({"type": "response.create", "model": "m", "input": input, **more})
            while (event := await socket.receive_json())["type"] not in ("response.completed", "error"):
                pass
            return event

        rig.socket, rig.ask = socket, ask
        yield rig


async def test_each_turn_is_a_whole_post_and_a_chain_can_branch():
    async with connected() as rig:
        warm = await rig.ask([said("Rules.", "developer")], generate=False)
        await rig.ask("a", previous_response_id=warm["response"]["id"], store=False)
        await rig.ask("b", previous_response_id="a")
        last = await rig.ask(
            "c", previous_response_id="a", stream_id="side", client_metadata={"ws_request_header_x_mode": "1"}
        )
    start = [said("Rules.", "developer"), said("a"), said("re: a", "assistant")]
    assert json.loads(rig.calls[1].body) == {"model": "m", "input": [*start, said("b")], "stream": True}
    assert (
        json.loads((call := rig.calls[2]).body)["input"] == [*start, said("c")]
        and last["stream_id"] == "side"
    )
    assert (call.method, call.target, call.headers["openai-beta"], call.headers["x-mode"]) == (
        "POST",
        "/v1/responses?a=1",
        "other=1",
        "1",
    )
    assert call.headers["authorization"] == "Bearer own" and not any(
        "socket" in name for name in call.headers
    )


async def test_a_chain_that_begins_at_a_stored_response_keeps_its_id():
    async with connected() as rig:
        await rig.ask("a", previous_response_id="stored")
        await rig.ask("b", previous_response_id="a")
    body = json.loads(rig.calls[1].body)
    assert body["previous_response_id"] == "stored"
    assert body["input"] == [said("a"), UNSEALED, said("re: a", "assistant"), said("b")]


async def test_a_lane_waits_for_its_own_turns_only():
    async with connected() as rig:
        for text in ("hang", "behind"):
            await rig.socket.send_json({"type": "response.create", "input": text, "stream_id": "slow"})
        assert (await rig.ask("beside"))["response"]["id"] == "beside"
    assert len(rig.calls) == 2 and not rig.journal.warnings


async def test_errors_and_steering_are_answered_and_the_socket_goes_on():
    async with connected() as rig:
        busy = await rig.ask("busy")
        assert (busy["status"], busy["error"]["message"]) == (429, "orca: slow down")
        assert (await rig.ask(7))["status"] == 400
        for text in ("{", "[]", '{"type": "session.update"}', '{"type": "response.create", "stream_id": []}'):
            await rig.socket.send_str(text)
            assert (await rig.socket.receive_json())["status"] == 400
        await rig.socket.send_json({"type": "response.steer", "previous_response_id": "a", "input": "Stop."})
        refusal = await rig.socket.receive_json()
        assert (refusal["error"]["code"], refusal["steer"]["input"]) == ("steering_not_supported", "Stop.")
        assert (await rig.ask("a"))["type"] == "response.completed"
    assert "cannot steer" in rig.journal.warnings[0]


@pytest.mark.parametrize(("text", "code"), [("cut", 1011), ("x" * 2000, 1013)], ids=["broke off", "memory"])
async def test_the_socket_closes_when_a_reply_breaks_off_or_memory_runs_out(monkeypatch, text, code):
    monkeypatch.setattr(serving, "MAX_HELD", 1000)
    async with connected() as rig:
        await rig.socket.send_json({"type": "response.create", "input": text})
        assert all([frame.type is aiohttp.WSMsgType.TEXT async for frame in rig.socket])
        assert rig.socket.close_code == code
