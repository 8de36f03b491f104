"""Runs a real agent against the scripted origin and prints its request bodies as JSON.

Start it in a network namespace of its own: python -m tests.match.capture SCENARIO BIN WORKDIR HOME SHELL
"""

import fcntl
import json
import re
import socket
import struct
import subprocess
import sys

from tests.support.origin import ScriptedOrigin, call, say

KEY = "sk-made-up"
CLAUDE = ["claude", "-p", "Fix add()", "--allowedTools", "Bash,Read,Agent"]
CODEX = ["codex", "exec", "--skip-git-repo-check", "--disable", "plugins", "Fix add()"]
SIOCSIFFLAGS, IFF_UP = 0x8914, 0x1


def busy_claude(ask):
    if "Look around" in ask.texts[0]:
        return say("Nothing here.")
    return [
        call("Bash", {"command": "seq 1 40000"}, thinking="This will be long."),
        lambda ask: call("Read", {"file_path": re.search(r"/\S+\.txt", ask.tool_results[-1])[0], "limit": 3}),
        call("Bash", {"command": "echo done", "run_in_background": True}),
        call("Agent", {"description": "look", "prompt": "Look around", "subagent_type": "general-purpose"}),
        say("Done."),
    ]


SCENARIOS = {
    "claude": (
        CLAUDE,
        [call("Bash", {"command": "echo a; echo b >&2; false"}, thinking="Hm."), say("Done.")],
    ),
    "busy claude": (CLAUDE, busy_claude),
    "codex": (
        CODEX,
        [
            call(
                "exec",
                'text(await tools.exec_command({cmd: "cat", tty: true, yield_time_ms: 250}))',
                thinking="Hm.",
            ),
            say("Done."),
        ],
    ),
}


def main(scenario, programs, workdir, home, shell):
    with socket.socket() as probe:
        fcntl.ioctl(probe, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    argv, script = SCENARIOS[scenario]
    with ScriptedOrigin(script, key=KEY) as origin:
        env = {
            "PATH": f"{programs}:/usr/bin:/bin",
            "HOME": home,
            "SHELL": shell,
            "ANTHROPIC_BASE_URL": origin.url,
            "ANTHROPIC_API_KEY": KEY,
            "OPENAI_API_KEY": KEY,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_TMPDIR": home,
        }
        if argv is CODEX:
            provider = (
                f'{{name="m",base_url="{origin.url}/v1",env_key="OPENAI_API_KEY",wire_api="responses"}}'
            )
            settings = "sandbox_mode=danger-full-access", "analytics.enabled=false", "model_provider=m"
            argv = [
                *argv,
                *(f"--config={setting}" for setting in (*settings, f"model_providers.m={provider}")),
            ]
        subprocess.run(argv, env=env, cwd=workdir, stdin=subprocess.DEVNULL, stdout=sys.stderr, check=True)
    assert not origin.rejections, origin.rejections
    json.dump([(seen.path, seen.json) for seen in origin.requests], sys.stdout)


if __name__ == "__main__":
    main(*sys.argv[1:])
