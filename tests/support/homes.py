"""Fill a user's HOME, and see what an agent makes of it."""

import json

from tests.support import agents
from tests.support.origin import ScriptedOrigin, call, say
from tests.support.runs import CLAUDE_FLAGS, record_agent, sh

GITHUB_TOKEN = "ghp_" + "a1B2" * 9


def save(folder, files):
    """Write text as it is, and anything else as JSON. A script is made executable."""
    for name, content in files.items():
        text = content if isinstance(content, str) else json.dumps(content)
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
        (folder / name).chmod(0o755 if text.startswith("#!") else 0o644)


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def hook(*commands, matcher=""):
    return [{"matcher": matcher, "hooks": [{"type": "command", "command": command} for command in commands]}]


def bash(command):
    return call("Bash", {"command": command})


def watching(steps):
    """A script, and a list that gets each request that it is asked."""
    asks = []
    return lambda ask: asks.append(ask) or [*steps, say("Done.")], asks


def run_claude(project, steps, *flags, words=()):
    """Record the real Claude Code. Returns the finished command and the model's last request."""
    project.on_path(agents.claude_bin())
    script, asks = watching(steps)
    with ScriptedOrigin(script) as origin:
        project.use(origin)
        done = project.orca("record", "claude", "--json", *flags, "--", "-p", "Go", *words, *CLAUDE_FLAGS)
    return done, asks[-1]


def run_commands(project, commands, *flags):
    """Record the small agent running shell commands. Returns the finished command, and each one's output."""
    script, asks = watching([sh(command) for command in commands])
    done = record_agent(project, script, *flags)
    return done, [result.strip() for result in asks[-1].tool_results]
