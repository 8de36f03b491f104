"""Each target takes bytes, and may raise nothing but the error that its parser promises."""

import io
import json
import tempfile
import zipfile
from contextlib import contextmanager, suppress
from pathlib import Path
from zlib import crc32

from orca import Orca, OrcaError
from orca.runtime import frames
from orca.wire import sse
from orca.wire.dialect import ANTHROPIC, CHAT, CONVERSE, GEMINI, RESPONSES
from orca.wire.frames import FrameDecoder, FrameEncoder
from orca.wire.model import WireError

BUNDLE = (Path(__file__).parents[1] / "released/format-2.zip").read_bytes()
with zipfile.ZipFile(io.BytesIO(BUNDLE)) as archive:
    MEMBERS = {name: archive.read(name) for name in archive.namelist() if name != "bundle.json"}
EVENTS = next(name for name in MEMBERS if name.endswith("events.jsonl"))
PACKS = sorted(name for name in MEMBERS if "/pack/" in name)


@contextmanager
def empty_project():
    with tempfile.TemporaryDirectory(prefix="orca-fuzz-") as folder, suppress(OrcaError):
        yield Orca(folder)


def channel(data):
    decoder = frames.Decoder()
    with suppress(frames.Violation):
        for piece in (data[: len(data) // 2], data[len(data) // 2 :]):
            for frame in decoder.feed(piece):
                if frame.kind is frames.Kind.MESSAGE:
                    frames.parse_message(frame.payload)


def server_sent_events(data):
    whole, cut = sse.SseDecoder(), sse.SseDecoder()
    in_pieces = [event for at in range(0, len(data), 3) for event in cut.feed(data[at : at + 3])]
    assert in_pieces + cut.finish() == whole.feed(data) + whole.finish()
    for dialect in (ANTHROPIC, CHAT, RESPONSES, GEMINI, CONVERSE):
        dialect.parse_reply(200, data.decode(errors="surrogateescape"))


def event_stream(data):
    """The lengths and checksums are put right, or hardly any input would get past them."""
    start = (len(data) + 4).to_bytes(4) + data[4:8]
    frame = start + crc32(start).to_bytes(4) + data[12:]
    for stream in (data, frame + crc32(frame).to_bytes(4)):
        with suppress(WireError):
            list(FrameDecoder().feed(stream))


def trace(data):
    with empty_project() as orca:
        for name, content in (MEMBERS | {EVENTS: data}).items():
            path = orca.cwd / ".orca/runs" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        for report in (orca.show, orca.graph, orca.checkpoints, orca.audit, orca.diff):
            with suppress(OrcaError):
                report("last")


def bundle(data):
    """A zip file as it is. Anything else is tried as each of the files that hold the snapshots."""
    for name in [None] if data.startswith(b"PK") else PACKS:
        with empty_project() as orca:
            (orca.cwd / "run.zip").write_bytes(data if name is None else _zipped({name: data}))
            orca.check("run.zip")
            orca.import_run("run.zip")


def native_log(data):
    with empty_project() as orca:
        (orca.cwd / "log.jsonl").write_bytes(data)
        orca.show(orca.import_log("log.jsonl")["runId"])


def _zipped(changed):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in (MEMBERS | changed).items():
            if "/kept" not in name:
                archive.writestr(name, content)
    return buffer.getvalue()


def _lines(common, *lines):
    return "".join(json.dumps(common | line) + "\n" for line in lines).encode()


def _seeds():
    when = {"timestamp": "2026-01-02T03:04:05.000Z"}
    use = {"type": "tool_use", "id": "t1", "name": "Bash", "input": {"command": "ls"}}
    reply = {"id": "m1", "role": "assistant", "model": "m", "content": [use], "usage": {"input_tokens": 1}}
    result = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "t1", "content": "a.py"}]}
    claude = _lines(
        when | {"sessionId": "s1", "cwd": "/srv/project", "version": "2.1.0"},
        {"type": "user", "uuid": "1", "message": {"role": "user", "content": "Look"}},
        {"type": "assistant", "uuid": "2", "parentUuid": "1", "message": reply},
        {"type": "user", "uuid": "3", "parentUuid": "2", "message": result, "toolUseResult": {}},
    )
    items = (
        {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Look"}]},
        {"type": "function_call", "call_id": "c1", "name": "exec_command", "arguments": '{"cmd": "ls"}'},
        {"type": "function_call_output", "call_id": "c1", "output": "a.py"},
    )
    codex = _lines(
        when,
        {"type": "session_meta", "payload": when | {"id": "s1", "cwd": "/srv/project", "cli_version": "1.0"}},
        {"type": "turn_context", "payload": {"model": "m"}},
        *({"type": "response_item", "payload": item} for item in items),
    )
    stream = b"".join(
        sse.encode(json.dumps(event), event["type"])
        for event in (
            {"type": "message_start", "message": reply | {"content": []}},
            {"type": "content_block_start", "index": 0, "content_block": use},
            {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "choices": [{"delta": {}}]},
        )
    )
    framed = FrameEncoder("/model/m/invoke-with-response-stream").feed(stream)
    return {
        channel: [frames.Frame(frames.Kind.MESSAGE, 1, b'{"result": 1}').encode()],
        server_sent_events: [stream],
        event_stream: [framed, framed[: int.from_bytes(framed[:4]) - 4]],
        trace: [MEMBERS[EVENTS]],
        bundle: [BUNDLE, *(MEMBERS[name] for name in PACKS)],
        native_log: [claude, codex],
    }


SEEDS = _seeds()
"""Valid inputs for each target, from which the fuzzer starts."""
