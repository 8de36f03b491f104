"""The scripted origin, held against the providers' own SDKs."""

import json
import subprocess
import sys
import threading
import urllib.error
import urllib.request
from pathlib import Path

import aiohttp
import anthropic
import openai
import pytest

from tests.support.origin import ScriptedOrigin, call, say

INPUT = {"command": "echo 北🦀"}
SCRIPT = [call("Bash", INPUT, "Looking.", thinking="Hm.", usage=(7, 3, 2), delta=3), say("Done.")]
HELLO = {"role": "user", "content": "Hi"}


@pytest.fixture(scope="module")
def origin():
    with ScriptedOrigin(SCRIPT, key="made-up") as origin:
        yield origin


def test_messages(origin):
    api = anthropic.Anthropic(base_url=origin.url, api_key="made-up").messages
    with api.stream(model="m", max_tokens=9, messages=[HELLO]) as stream:
        reply = stream.get_final_message()
    thought, text, use = (block.to_dict(exclude_none=True) for block in reply.content)
    assert (text["text"], use["input"], reply.usage.output_tokens) == ("Looking.", INPUT, 3)

    def go_on(thought=thought, id=use["id"], **extra):
        result = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": "ok"}]}
        history = [HELLO, {"role": "assistant", "content": [thought, use]}, result]
        return api.create(model="m", max_tokens=9, messages=history, extra_body=extra)

    assert go_on().content[0].text == "Done."
    for fault in ({"thought": {**thought, "thinking": "Oh."}}, {"id": "toolu_other"}, {"store": False}):
        with pytest.raises(anthropic.BadRequestError):
            go_on(**fault)
    assert api.count_tokens(model="m", messages=[HELLO]).input_tokens > 0


def test_chat_completions(origin):
    api = openai.OpenAI(base_url=f"{origin.url}/v1", api_key="made-up").chat.completions
    with api.stream(model="m", messages=[HELLO], stream_options={"include_usage": True}) as stream:
        reply = stream.get_final_completion()
    (use,) = reply.choices[0].message.tool_calls
    assert (json.loads(use.function.arguments), reply.usage.prompt_tokens) == (INPUT, 9)
    asked = api.create(model="m", messages=[HELLO]).choices[0].message
    result = {"role": "tool", "tool_call_id": asked.tool_calls[0].id, "content": "ok"}
    assert api.create(model="m", messages=[HELLO, asked, result]).choices[0].message.content == "Done."
    for history in ([HELLO, asked, HELLO], [HELLO, result], [{**HELLO, "cache_control": {}}]):
        with pytest.raises(openai.BadRequestError):
            api.create(model="m", messages=history)


def test_responses(origin):
    api = openai.OpenAI(base_url=f"{origin.url}/v1", api_key="made-up").responses
    with api.stream(model="m", input="Hi") as stream:
        assert stream.get_final_response().output_text == "Looking."
    thought, text, use = (item.to_dict() for item in api.create(model="m", input="Hi").output)
    result = {"type": "function_call_output", "call_id": use["call_id"], "output": "ok"}
    assert api.create(model="m", input=[HELLO, thought, text, use, result]).output_text == "Done."
    for history in ([HELLO, use], [HELLO, result], [HELLO, {**thought, "encrypted_content": "AAAA"}]):
        with pytest.raises(openai.BadRequestError):
            api.create(model="m", input=history)


def test_side_calls_and_the_key(origin):
    client = openai.OpenAI(base_url=f"{origin.url}/v1", api_key="made-up")
    assert [model.id for model in client.models.list()] == ["scripted"]
    one, two = client.embeddings.create(model="e", input=["a", "b"]).data
    assert one.embedding != two.embedding
    with pytest.raises(openai.AuthenticationError):
        client.with_options(api_key="wrong").models.list()


def test_gemini(origin):
    def post(*contents):
        url = f"{origin.url}/v1beta/models/g:generateContent?key=made-up"
        with urllib.request.urlopen(url, json.dumps({"contents": contents}).encode()) as reply:
            return json.load(reply)["candidates"][0]["content"]

    hello = {"role": "user", "parts": [{"text": "Hi"}]}
    asked = post(hello)
    result = {"role": "user", "parts": [{"functionResponse": {"name": "Bash", "response": {}}}]}
    assert post(hello, asked, result)["parts"] == [{"text": "Done."}]
    with pytest.raises(urllib.error.HTTPError, match="400"):
        post(hello, asked, hello)


async def read_stream(url, during=lambda: None):
    body = {"model": "m", "messages": [HELLO], "stream": True}
    async with aiohttp.request("POST", f"{url}/v1/chat/completions", json=body) as reply:
        first = await reply.content.readline()
        during()
        return first + await reply.content.read()


@pytest.mark.parametrize("encoding", [None, "gzip", "br", "zstd"])
async def test_a_stream_survives_compression_and_tiny_writes(encoding):
    with ScriptedOrigin([say("北🦀", encoding=encoding, chunk=1, newline="\r\n")]) as origin:
        body = await read_stream(origin.url)
    assert "北🦀".encode() in body
    assert body.endswith(b"data: [DONE]\r\n\r\n")


async def test_a_held_stream_can_be_cut():
    release = threading.Event()
    with (
        ScriptedOrigin([say("Hello", hold=release, abort=2)]) as origin,
        pytest.raises(aiohttp.ClientPayloadError),
    ):
        await read_stream(origin.url, release.set)
    assert release.is_set()


async def test_it_runs_alone_from_a_script_file(tmp_path):
    script = tmp_path / "script.json"
    script.write_text(json.dumps({"m": [{"calls": [["Bash", {}]]}]}))
    command, folder = [sys.executable, "-m", "origin", script], Path(__file__).parents[1] / "support"
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert b'"name":"Bash"' in await read_stream(server.stdout.readline().strip())
        finally:
            server.terminate()
    assert server.returncode == 0
