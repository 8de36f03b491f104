"""Recordings that many tests start from."""

import textwrap
from pathlib import Path

from tests.support import agents
from tests.support.origin import ScriptedOrigin, call, say

AGENT = Path(__file__).with_name("agent.py")
CALC = {
    "calc.py": "def add(a, b):\n    return a - b\n",
    "check.py": (
        "import sys\nfrom calc import add\n\nprint('checking')\n"
        "sys.exit(0 if add(2, 3) == 5 else 'add(2, 3) is wrong')\n"
    ),
}
CLAUDE_FLAGS = ["--permission-mode", "acceptEdits", "--allowedTools", "Bash,Read,Edit,Write,Agent"]


def sh(command, text="", **options):
    """A step in which the model asks the small agent for a command."""
    return call("shell", {"command": command}, text, **options)


def equal_edits(shell):
    """Steps that each give value.py new content of the same size and import it, a second apart."""
    return [shell(f"echo 'print({n})' > value.py; python3 -c 'import value'", delay=1) for n in range(1, 6)]


def record_agent(project, script, *flags, task="Fix add()", code=0):
    """Record the small agent against a script. The origin is gone when this returns."""
    project.write({"agent.py": AGENT.read_text()})
    with ScriptedOrigin(script) as origin:
        project.use(origin)
        return project.orca(
            "record", "generic-openai", "--json", *flags, "--", "python3", "agent.py", task, code=code
        )


def claude_fix(project):
    """The script in which Claude Code reads calc.py, runs the failing check, and mends the file."""
    path = str(project.dir / "calc.py")
    return [
        call("Read", {"file_path": path}, "I will read it first.", thinking="Look before editing."),
        call("Bash", {"command": "python3 check.py", "description": "Run the check"}),
        call("Edit", {"file_path": path, "old_string": "a - b", "new_string": "a + b"}, "It subtracts."),
        say("Fixed add()."),
    ]


def record_claude(project, script, *flags, task="Fix add() in calc.py", code=0):
    """Record the real Claude Code against a script. The origin is gone when this returns."""
    project.on_path(agents.claude_bin())
    with ScriptedOrigin(script) as origin:
        project.use(origin)
        done = project.orca("record", "claude", "--json", *flags, "--", "-p", task, *CLAUDE_FLAGS, code=code)
        assert not origin.rejections
        return done


def program(project, code):
    """Write a program that has tests/support/client.py at hand, and return the arguments that record it."""
    client = AGENT.with_name("client.py").read_text()
    project.write({"client.py": client, "main.py": f"from client import *\n{textwrap.dedent(code)}"})
    return ["--", "python3", "-B", "main.py"]


def record_program(project, script, code, *flags):
    """Record such a program against a script. The origin is gone when this returns."""
    with ScriptedOrigin(script) as origin:
        project.use(origin)
        return project.orca("record", *flags, *program(project, code))
