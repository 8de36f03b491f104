"""How to start each agent from npm, and a model that mends calc.py with that agent's own tools."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from tests.support.origin import Step, call, say

TASK = "Fix add() in calc.py"
FAILS = "mktemp >&2 && python3 check.py"  # writes to both streams
PASSES = "test -f {} && python3 check.py"


@dataclass(frozen=True, kw_only=True)
class Agent:
    """`read`, `edit` and `shell` make a call of that tool. `other_api` is a model to fork onto."""

    command: list[str]
    read: Callable[[str], Step]
    edit: Callable[[str, str, str], Step]
    shell: Callable[[str], Step]
    other_api: tuple[str, str] = ("claude-haiku-4-5", "/v1/messages")
    quotes_in_commands: bool = True

    def model(self, workdir):
        """Each step comes from what a tool printed, and one quotes a name that is new in every run."""
        path = f"{workdir}/calc.py"

        def script(ask):
            if not ask.tools:
                return say("A title")
            match ask.tool_results:
                case []:
                    return self.read(path)
                case [_]:
                    return self.shell(FAILS)
                case [source, output] if "is wrong" in output:
                    return self.edit(path, re.search(r"return a . b", source)[0], "return a + b")
                case [_, output, _]:
                    return self.shell(PASSES.format(_made(output) if self.quotes_in_commands else "calc.py"))
            return say(f"I made {_made(ask.tool_results[1])}, and the check said: {ask.tool_results[-1]}")

        return lambda ask: _as_offered(script(ask), ask)


def _as_offered(step, ask):
    """Only Responses has free-form tools. A model of another API is offered a function with an `input`."""
    if ask.dialect == "openai-responses":
        return step
    return replace(
        step, calls=[(name, {"input": to} if isinstance(to, str) else to) for name, to in step.calls]
    )


def _made(output):
    return re.search(r"/[\w/.-]*tmp\.\w{10}", output)[0]


def tool(name, *parameters, **fixed):
    return lambda *values: call(name, dict(zip(parameters, values, strict=True)) | fixed)


def in_code_mode(name, argument):
    return call("exec", f"text(await tools.{name}({json.dumps(argument)}))")


RESPONSES = ("openai-responses/gpt-5-mini", "/v1/responses")
_SDK_TOOLS = {
    "read": tool("read", "path"),
    "edit": tool("edit", "path", "old", "new"),
    "shell": tool("shell", "command"),
}
AGENTS = {
    "ai-sdk": Agent(command=["node", "--", "node", "agent.mjs", "openai", TASK], **_SDK_TOOLS),
    "ai-sdk-anthropic": Agent(
        command=["node", "--", "node", "agent.mjs", "anthropic", TASK], other_api=RESPONSES, **_SDK_TOOLS
    ),
    "claude": Agent(
        command=["claude", "--", "-p", "--dangerously-skip-permissions", TASK],
        read=tool("Read", "file_path"),
        edit=tool("Edit", "file_path", "old_string", "new_string"),
        shell=tool("Bash", "command"),
        other_api=RESPONSES,
    ),
    "codex": Agent(
        command=["codex", "--", "exec", TASK],
        read=lambda path: in_code_mode("exec_command", {"cmd": "cat calc.py"}),
        edit=lambda path, old, new: in_code_mode(
            "apply_patch",
            f"*** Begin Patch\n*** Update File: {path}\n@@\n-    {old}\n+    {new}\n*** End Patch\n",
        ),
        shell=lambda command: in_code_mode("exec_command", {"cmd": command}),
    ),
    "gemini": Agent(
        command=["gemini", "--", "--yolo", "-m", "gemini-2.5-pro", "-p", TASK],
        read=tool("read_file", "file_path"),
        edit=tool("replace", "file_path", "old_string", "new_string", instruction="Add."),
        shell=tool("run_shell_command", "command"),
        quotes_in_commands=False,  # with nobody to ask, it refuses an argument that a command printed
    ),
    "opencode": Agent(
        command=["opencode", "--", "run", "-m", "anthropic/claude-sonnet-4-5", TASK],
        read=tool("read", "filePath"),
        edit=tool("edit", "filePath", "oldString", "newString"),
        shell=tool("bash", "command", description="Run the check"),
        other_api=RESPONSES,
    ),
    "openclaw": Agent(
        command=[
            "openclaw",
            "--keep-limit",
            "0",
            "--",
            "agent",
            "exec",
            "--model",
            "anthropic/claude-sonnet-4-6",
            TASK,
        ],
        read=tool("read", "path"),
        edit=lambda path, old, new: call("edit", {"path": path, "edits": [{"oldText": old, "newText": new}]}),
        shell=tool("exec", "command"),
        other_api=RESPONSES,
    ),
    "qwen": Agent(
        command=["qwen", "--", "--yolo", "-p", TASK],
        read=tool("read_file", "file_path"),
        edit=tool("edit", "file_path", "old_string", "new_string"),
        shell=tool("run_shell_command", "command"),
    ),
    "grok": Agent(
        command=["grok", "--", "-p", TASK],
        read=tool("view_file", "path"),
        edit=tool("str_replace_editor", "path", "old_str", "new_str"),
        shell=tool("bash", "command"),
    ),
}
