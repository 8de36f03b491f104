"""A run with every type of event, and the same text in every field that can hold one."""

import json
from typing import get_args

from orca.trace.models import EventType
from tests.trace import runs

SECRET = "plum-kettle-vivid-harbour"
MARKUP = (
    "PWN</script><script>pwned=1</script><!--<script></style></title></text>]]>"
    "\"'><img src=pwned.png onerror=pwned=1><svg onload=pwned=1><a href=javascript:pwned=1>$data ${pwned=1}"
    " `<b>` &lt; \u202e \x1b[2J \x00 \uffff"
)
FIELDS = [
    "adapter", "agent", "agent_id", "command", "cause", "cwd", "detail", "dialect", "error", "from", "host",
    "input", "kind", "level", "message", "method", "mode", "model", "name", "node", "old_path", "parent",
    "parent_run", "path", "reason", "rule", "server", "signal", "source", "status", "stop_reason", "text",
    "tool", "tool_use_id", "to", "tree", "verdict",
]  # fmt: skip


def write_run(folder, text=MARKUP, **manifest):
    """Returns the run's id."""
    adapter = {"id": text, "harness_version": text}
    fields = {"adapter": adapter, "argv": [text], "cwd": text, "git": {"branch": text}, "fork_model": text}
    writer = runs.start(folder, **fields, **manifest)
    attrs = dict.fromkeys(FIELDS, text) | {text: text, "argv": [text], "differences": [text], "paths": [text]}
    for type in get_args(EventType):
        if type != "run.start":
            writer.append(type, "agent", turn=1, attrs=attrs, payload=text, causes=[writer.count - 1])
    _converse(writer, text)
    output = {"stdout": text, "stderr": text}
    writer.append("shell.result", "harness", turn=2, attrs={"exit_code": 1}, payload=output)
    difference = {"level": "major", "detail": f'{text[:200]}: recorded "{text[:200]}", live "{text[:200]}!"'}
    writer.append("divergence", "orca", turn=2, attrs=difference)
    check = attrs | {"rule": "verify", "protected_edits": [text]}
    writer.append("note", "orca", turn=2, attrs=check, payload=text)
    writer.append("note", "user", turn=2, attrs={"rule": "typed", "kind": "answer", "text": text})
    message = {
        "params": {"arguments": text},
        "result": {"content": [{"text": text}]},
        "error": {"message": text},
    }
    writer.append("mcp.response", "tool", turn=2, attrs=attrs, payload=message)
    return runs.finish(writer).name


def _converse(writer, text):
    said = [{"type": "text", "text": text}, {"type": text, text: text}]
    request = {
        "model": text,
        "system": text,
        "tools": [{"name": text, "description": text}],
        "messages": [{"role": "user", "content": [*said, {"type": "text", "text": f"<{text}>"}]}],
    }
    call = {"id": "1", "name": text, "input": {"command": text, text: f"{text}\n{text}"}}
    blocks = [{"type": "thinking", "thinking": text}, *said, {"type": "tool_use", **call}]
    reply = {"type": "message", "role": "assistant", "content": blocks, "stop_reason": "tool_use"}
    about = {"model": text, "dialect": "anthropic", "path": "/v1/messages", "status": 200, "input_tokens": 5}
    seq = writer.append("model.request", "agent", turn=2, attrs=about, body=json.dumps(request))
    seq = writer.append("model.response", "model", turn=2, attrs=about, body=json.dumps(reply), causes=[seq])
    seq = writer.append("tool.call", "model", turn=2, attrs=call | {"tool_use_id": "1"}, causes=[seq])
    writer.append("tool.result", "harness", turn=2, attrs={"name": text}, payload=text, causes=[seq])
