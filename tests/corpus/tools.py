"""How each agent is started, and how the model uses its tools.

A method that uses a tool is a generator: it yields the model's steps, is sent each one's result, and returns
what the tool printed.
"""

import json
import re
from dataclasses import dataclass, replace
from pathlib import Path

from tests.support import agents
from tests.support.origin import call, calls
from tests.support.runs import CLAUDE_FLAGS

PATIENCE = 120_000
"""Milliseconds that Codex is asked to wait, for a slow machine's sake. For a command it stops at 30 s."""


@dataclass(frozen=True)
class Tools:
    """One agent with one model. `full` is a number of tokens at which it compacts the conversation."""

    name: str
    model: str | None
    full: int
    waits_for_refusal: bool = False
    """Whether it compacts only once the provider has refused a request as too long."""
    folder: Path = Path()
    """The project's."""

    def within(self, folder):
        return replace(self, folder=folder)


class Claude(Tools):
    program = "claude"
    instructions = "CLAUDE.md"
    bin = staticmethod(agents.claude_bin)

    def arguments(self, task):
        return ["-p", task, *CLAUDE_FLAGS, *(["--model", self.model] if self.model else [])]

    def sh(self, command, text="", **options):
        return (yield call("Bash", {"command": command}, text, **options))

    def together(self, *commands):
        return (yield calls(*(("Bash", {"command": command}) for command in commands)))

    def read(self, path, line=1):
        return (yield call("Read", {"file_path": str(self.folder / path), "offset": line, "limit": 12}))

    def edit(self, path, old, new, text=""):
        change = {"file_path": str(self.folder / path), "old_string": old, "new_string": new}
        return (yield call("Edit", change, text))

    def write(self, path, content):
        return (yield call("Write", {"file_path": str(self.folder / path), "content": content}))

    def delegate(self, task):
        return (
            yield call("Agent", {"description": "Look into it", "prompt": task, "run_in_background": False})
        )

    def long_job(self, command, word):
        """Start a command that reads a line, give it `word`, and return what it prints."""
        yield from self.sh("mkfifo /tmp/line")
        started = yield call("Bash", {"command": f"{command} < /tmp/line", "run_in_background": True})
        output = re.search(r"/tmp/.*\.output", started)[0]
        wait = f"until grep -q exited '{output}'; do sleep 0.1; done; sleep 1"
        return (yield from self.sh(f"echo {word} > /tmp/line; {wait}; cat '{output}'"))


class Codex(Tools):
    """Its default model has one tool, which takes JavaScript that calls the others. Older ones call them."""

    program = "codex"
    instructions = "AGENTS.md"
    bin = staticmethod(agents.codex_bin)

    def arguments(self, task):
        model = ["-m", self.model] if self.model else []
        return ["exec", *model, "-c", f"model_auto_compact_token_limit={self.full - 1000}", task]

    def sh(self, command, text="", **options):
        return (yield from self._use("exec_command", _command(command), text, **options))

    def together(self, *commands):
        if self.model:
            return (yield calls(*(("exec_command", _command(command)) for command in commands)))
        each = ", ".join(f"tools.exec_command({json.dumps(_command(command))})" for command in commands)
        return _unescaped((yield _script(f"(await Promise.all([{each}])).forEach(result => text(result))")))

    def read(self, path, line=1):
        return (yield from self.sh(f"sed -n {line},{line + 11}p {path}"))

    def edit(self, path, old, new, text=""):
        patch = f"*** Begin Patch\n*** Update File: {path}\n@@\n-{old}\n+{new}\n*** End Patch\n"
        return (yield from self._use("apply_patch", patch, text))

    def write(self, path, content):
        lines = "".join(f"+{line}\n" for line in content.splitlines())
        return (
            yield from self._use(
                "apply_patch", f"*** Begin Patch\n*** Add File: {path}\n{lines}*** End Patch\n"
            )
        )

    def delegate(self, task):
        yield call("collaboration.spawn_agent", {"task_name": "look", "message": task, "fork_turns": "none"})
        return (yield call("collaboration.wait_agent", {"timeout_ms": PATIENCE}))

    def long_job(self, command, word):
        """Start a command that reads a line, give it `word`, and return what it prints."""
        started = yield from self._use("exec_command", {"cmd": command, "tty": True, "yield_time_ms": 1000})
        session = int(re.search(r'(?:session ID |"session_id":)(\d+)', started)[1])
        typed = {"session_id": session, "chars": f"{word}\n", "yield_time_ms": 30_000}
        return (yield from self._use("write_stdin", typed))

    def _use(self, tool, arguments, text="", **options):
        if self.model:
            return (yield call(tool, arguments, text, **options))
        script = f"text(await tools.{tool}({json.dumps(arguments)}))"
        return _unescaped((yield _script(script, text, **options)))


def _command(command):
    return {"cmd": command, "yield_time_ms": PATIENCE}


def _script(code, text="", **options):
    return call("exec", f'// @exec: {{"yield_time_ms": {PATIENCE}}}\n{code}', text, **options)


def _unescaped(result):
    """A script's result, with each command's output as it was printed."""
    return re.sub(r'"output":("(?:[^"\\]|\\.)*")', lambda found: f"\n{json.loads(found[1])}\n", result)


CLAUDE = Claude("claude", None, full=975_000)
SONNET = Claude("sonnet", "claude-sonnet-4-5", full=172_000, waits_for_refusal=True)
CODEX = Codex("codex", None, full=150_000)
PLAIN = Codex("plain", "gpt-5.5", full=150_000)
