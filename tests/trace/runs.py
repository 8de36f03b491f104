"""Runs for tests, written by the real writer."""

import json
import random
import sysconfig
from pathlib import Path

from orca.redact.redactor import Redactor
from orca.trace.store import Store, new_run_id
from orca.trace.writer import TraceWriter


def start(project, start=None, **fields):
    defaults = {
        "run_id": new_run_id(),
        "adapter": {"id": "exec"},
        "argv": ["exec", "true"],
        "cwd": "/srv/project",
        "env": {},
    }
    writer = TraceWriter(Store(project), Redactor(), **defaults | fields)
    writer.append("run.start", "orca", turn=0, attrs={"adapter": "exec", **(start or {})})
    return writer


def finish(writer):
    writer.append("run.end", "orca", turn=0, attrs={"exit_code": 0})
    writer.seal(0)
    return writer.dir


def exchange(writer, request, response="{}", turn=1):
    seq = writer.append("model.request", "agent", turn=turn, body=request)
    writer.append("model.response", "model", turn=turn, causes=[seq], body=response)
    return seq


def stream(*deltas):
    """An Anthropic reply that says these pieces."""
    events = [{"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}]
    for text in deltas:
        events.append(
            {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": text}}
        )
    events.append({"type": "message_stop"})
    return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)


def conversation(turns, *, seed=0, output=2000):
    """(request, reply, tool output) for each turn. The cache marker moves, as Claude Code's does."""
    rng = random.Random(seed)
    library = Path(sysconfig.get_path("stdlib"))
    source = "".join(path.read_text("latin-1") for path in sorted(library.glob("[a-p]*.py")))
    position = rng.randrange(100_000)

    def prose(size):
        nonlocal position
        position = (position + size) % (len(source) - 50_000)
        return source[position : position + size]

    tail = json.dumps({"system": prose(12_000), "tools": [{"description": prose(1500)} for _ in range(16)]})
    history, result = "", "Fix the bug."
    for turn in range(turns):
        block = {"type": "tool_result", "tool_use_id": f"toolu_{turn:024}", "content": result}
        marked = json.dumps({"role": "user", "content": [block | {"cache_control": {"type": "ephemeral"}}]})
        said = prose(240)
        reply = stream(*(said[at : at + 12] for at in range(0, len(said), 12)))
        yield f'{{"model": "m", "messages": [{history}{marked}], {tail[1:]}', reply, result
        history += json.dumps({"role": "user", "content": [block]}) + ", "
        history += json.dumps({"role": "assistant", "content": [{"type": "text", "text": said}]}) + ", "
        result = prose(rng.randrange(output // 4, output * 7 // 4))


def write_turn(writer, turn, request, reply, result):
    """All the events that a turn with one shell command has."""

    def add(type, actor, **fields):
        return writer.append(type, actor, turn=turn, **fields)

    call = {"tool_use_id": f"toolu_{turn:024}", "name": "Bash"}
    ran = add("shell.exec", "harness", attrs={"argv": ["bash", "-c", "make test"], "cwd": "/srv/project"})
    ended = {
        "exit_code": 0,
        "signal": None,
        "duration_ms": 812,
        "stdout_bytes": len(result),
        "stderr_bytes": 0,
    }
    add("shell.result", "harness", causes=[ran], attrs=ended, payload={"stdout": result, "stderr": ""})
    add("fs.snapshot", "orca", attrs={"tree": f"{turn:040x}", "changes": 1})
    add(
        "fs.change", "orca", attrs={"path": "src/a.py", "status": "modified", "insertions": 1, "deletions": 1}
    )
    got = add(
        "tool.result", "harness", attrs=call | {"is_error": False, "bytes": len(result)}, payload=result
    )
    about = {"model": "m", "dialect": "anthropic", "path": "/v1/messages", "messages": 2 * turn, "tools": 16}
    asked = add("model.request", "agent", causes=[got], attrs=about, body=request)
    usage = {"stop_reason": "tool_use", "input_tokens": 900, "output_tokens": 60, "status": 200}
    answered = add("model.response", "model", causes=[asked], attrs=usage | {"streamed": True}, body=reply)
    add("tool.call", "model", causes=[answered], attrs=call | {"input": {"command": "make test"}})
