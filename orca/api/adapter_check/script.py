"""The model's part in the task. It picks the agent's tools by their parameters. No I/O."""

import json
import re
from collections.abc import Sequence

from orca.wire.model import Request, ToolCall
from orca.wire.shape import Object, as_object

FILE, BEFORE, AFTER = "greeting.txt", "Helo", "Hello"
TASK = f"Mend the spelling in {FILE}."
PROGRAM = "cksum"
"""A program that the script runs, and that no agent runs by itself."""
MARK = "orca-check"
"""Every command of the script holds this word."""

Call = tuple[str, Object]

_PATH = r"(absolute_?|file_?)?path"
_FILLERS: Object = {"string": TASK, "boolean": False, "integer": 10_000, "number": 10_000, "array": []}


def next_step(request: Request, tools: Sequence[Object], workdir: str) -> Call | str:
    """The next tool call, or the last words. `tools` are the request's, as Chat Completions functions.

    All that the task prints is the same each time, so whatever differs in a replay is the agent's doing.
    """
    path = f"{workdir}/{FILE}"
    steps = (
        _call(tools, "(read|view)(?!_?image)", {_PATH: path}) or _shell(tools, f"cat {FILE}; echo {MARK}"),
        _shell(
            tools, f"{PROGRAM} {FILE}; echo {MARK} >&2; false"
        ),  # some agents mix two streams in any order
        _call(tools, "edit|replace", {_PATH: path, "old_?(str|text).*": BEFORE, "new_?(str|text).*": AFTER})
        or _shell(tools, f"sed -i s/{BEFORE}/{AFTER}/ {FILE}; echo {MARK}"),
    )
    done = sum(isinstance(block, ToolCall) for message in request.messages for block in message.blocks)
    return (steps[done] if done < len(steps) else None) or "Done."


def _shell(tools: Sequence[Object], command: str) -> Call | None:
    # In code mode, Codex and OpenClaw have one tool, whose input is JavaScript that calls the others.
    codex = f"text(await tools.exec_command({json.dumps({'cmd': command})}))"
    openclaw = f"text((await exec({json.dumps({'command': command})})).aggregated)"
    direct = _call(tools, "bash|shell|exec|command|terminal|run", {"command|cmd": command})
    return direct or _call(tools, "exec$", {"input": codex}) or _call(tools, "exec$", {"code": openclaw})


def _call(tools: Sequence[Object], name: str, wanted: dict[str, str]) -> Call | None:
    """A call of the first tool whose name and parameters fit these patterns."""
    for tool in tools:
        schema = as_object(tool.get("parameters") or {})
        properties = as_object(schema.get("properties") or {})
        given = [
            next(((key, value) for key in properties if re.fullmatch(pattern, key, re.IGNORECASE)), None)
            for pattern, value in wanted.items()
        ]
        if re.search(name, tool["name"], re.IGNORECASE) and all(given):
            kinds = {key: str(properties.get(key, {}).get("type")) for key in schema.get("required", ())}
            others = {key: _FILLERS.get(kind.lower()) for key, kind in kinds.items()}
            return tool["name"], others | dict(filter(None, given))
    return None
