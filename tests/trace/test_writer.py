import errno
import json
import os
import random
import signal
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orca.base.errors import OrcaError
from orca.trace import files
from orca.trace.events import ToolCallEvent
from orca.trace.reader import Trace
from tests.support.schemas import check_trace
from tests.trace.runs import exchange, finish, start, stream

KEY = "sk-ant-" + "a1B2c3D4e5F6g7H8i9J0" * 2
FILE_NAME = os.fsdecode(b"caf\xe9.txt")

texts = st.text(st.sampled_from('ab "\\\n\0{},é北🦀\u2028\udce9'))
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | texts,
    lambda inner: st.lists(inner) | st.dictionaries(texts | st.sampled_from(["$blob", "$body"]), inner),
    max_leaves=8,
)


def use_up_the_plain_allowance(writer):
    writer.append("tool.result", "harness", turn=0, payload="x" * 65_500)


@settings(max_examples=60)
@given(values, texts, st.binary(), st.integers(1, 3000), st.booleans())
def test_whatever_is_written_is_read_back(tmp_path_factory, value, text, data, times, packed):
    writer = start(tmp_path_factory.mktemp("project"))
    if packed:
        use_up_the_plain_allowance(writer)
    first = writer.append("tool.result", "harness", turn=1, attrs={"value": value}, payload=value)
    writer.append("model.request", "agent", turn=1, body=text * times)
    writer.append("net.response", "orca", turn=1, body=data * times)
    trace = check_trace(finish(writer))
    result, request, response = trace.events[first : first + 3]
    assert trace.payload(result) == result.attrs["value"] == value
    assert trace.body(request) == text * times
    assert trace.body_bytes(response) == data * times


def test_text_that_looks_like_encoded_bytes_stays_text(tmp_path):
    writer = start(tmp_path)
    seq = writer.append("net.response", "orca", turn=0, body=b"orca-base64:AAAA")
    trace = check_trace(finish(writer))
    assert trace.body_bytes(trace.event(seq)) == b"orca-base64:AAAA"


def test_a_download_keeps_what_only_looks_random(tmp_path):
    token = "Zq8vT3kLw9Xb2RmN7cYp4HsJ6dFg1AeU"
    writer = start(tmp_path)
    download = writer.append("net.response", "orca", turn=0, body=f"{token} {KEY}".encode())
    said = writer.append("model.request", "agent", turn=0, body=token.encode())
    trace = check_trace(finish(writer))
    assert trace.body(trace.event(download)).startswith(f"{token} <secret:sk_api_key:")
    assert trace.body(trace.event(said)).startswith("<secret:high_entropy:")


def test_names_that_are_not_utf8_survive_in_the_manifest(tmp_path):
    trace = check_trace(finish(start(tmp_path, argv=["exec", FILE_NAME], cwd=f"/srv/{FILE_NAME}")))
    assert (trace.manifest.argv[1], trace.manifest.cwd) == (FILE_NAME, f"/srv/{FILE_NAME}")


def test_a_tool_input_that_json_cannot_hold_does_not_cost_the_event(tmp_path):
    deep = []
    for _ in range(5000):
        deep = [deep]
    writer = start(tmp_path)
    writer.append("tool.call", "model", turn=1, attrs={"input": deep, "n": float("nan")}, payload=deep)
    (call,) = check_trace(finish(writer)).of(ToolCallEvent)
    assert call.attrs["n"] is None
    assert "<nested too deeply>" in json.dumps(call.attrs)


def test_no_secret_reaches_a_file_and_each_is_recorded_once(tmp_path):
    env = {"HOME": "/home/dev", "PATH": f"/opt/{KEY}", "DATABASE": "postgres"}
    writer = start(tmp_path, argv=["exec", KEY], env=env)
    for _ in range(3):
        exchange(writer, json.dumps({"text": KEY, "pad": "." * 5000}), stream(KEY[:9], KEY[9:]))
    writer.append("note", "orca", turn=1, attrs={"rule": "seen", "value": KEY})
    writer.append("net.response", "orca", turn=1, body=b"\xff " + KEY.encode())
    trace = check_trace(finish(writer))

    stored = b"".join(path.read_bytes() for path in trace.dir.rglob("*") if path.is_file())
    decoded = b"".join(trace.body_bytes(event) or b"" for event in trace.events)
    assert KEY[9:].encode() not in stored + decoded
    assert sorted(trace.manifest.env_allowlisted) == ["HOME", "PATH"]
    assert trace.manifest.redaction.rules_fired == {"sk_api_key": 1}
    assert [record["count"] for record in trace.redactions()] == [8]


def test_a_short_run_is_plain_v0(tmp_path):
    writer = start(tmp_path)
    seq = exchange(writer, "q" * 5000, "short")
    trace = check_trace(finish(writer))
    reference = trace.event(seq).payload
    digest = reference["$blob"].removeprefix("sha256:")
    assert json.loads((trace.dir / "blobs" / digest[:2] / digest).read_bytes()) == "q" * 5000
    assert trace.event(seq + 1).payload == "short"
    assert not (trace.dir / "bodies.zst").exists()


@pytest.mark.parametrize("body", ["short", "long " * 50_000], ids=["log", "bodies"])
def test_a_full_disk_is_named_and_the_trace_is_kept(tmp_path, monkeypatch, body):
    def half_fits(file, data):
        file.write(data[: len(data) // 2])
        if data:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    writer = start(tmp_path)
    kept = exchange(writer, "kept " * 50_000)
    with monkeypatch.context() as patch:
        patch.setattr(files, "write_all", half_fits)
        with pytest.raises(OrcaError, match="No space left") as caught:
            exchange(writer, body)
    assert "orca gc" in caught.value.hint
    trace = check_trace(finish(writer))
    assert trace.body(trace.event(kept)) == "kept " * 50_000


RECORDER = """
import sys
from tests.trace.runs import exchange, start
writer, request = start(sys.argv[1]), ""
print(writer.dir, flush=True)
for turn in range(100_000):
    request += f'{{"turn": {turn}, "text": "{"word " * 4000}"}},'
    exchange(writer, request[-400_000:], str(turn))
    print(turn, flush=True)
"""


@pytest.mark.parametrize("seed", range(4))
def test_a_killed_writer_leaves_every_exchange_that_it_finished(tmp_path, pytestconfig, seed):
    command = [sys.executable, "-c", RECORDER, tmp_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=pytestconfig.rootpath) as child:
        folder = child.stdout.readline().strip()
        finished = random.Random(seed).randrange(5, 40)
        for _ in range(finished):
            child.stdout.readline()
        child.send_signal(signal.SIGKILL)
    trace = Trace(folder)
    assert trace.integrity() == "unsealed"
    answered = [(request, response) for request, response in trace.exchanges() if response]
    assert len(answered) >= finished
    for turn, (request, response) in enumerate(answered):
        assert f'"turn": {turn},' in trace.body(request)
        assert trace.body(response) == str(turn)


def test_recording_and_listing_load_no_validation_library():
    code = "import sys, orca.trace.writer; print({'pydantic', 'jsonschema'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
