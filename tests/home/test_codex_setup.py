"""The real Codex with a user's hooks, plugins, memory and conversations."""

import json
import os
import shutil
import subprocess
import uuid

import pytest
import tomli_w

from tests.support import agents
from tests.support.homes import contents, hook, save, watching
from tests.support.origin import ScriptedOrigin, call

pytestmark = [pytest.mark.docker, pytest.mark.agents]

PLUGIN = "plugins/cache/local/greeter/1.0.0"
NOTES = "memories/extensions/ad_hoc/notes"


def approvals(project):
    """Ask Codex, with no network, for what it would save if the user approved their hooks."""
    if os.getuid() != 0:
        pytest.skip("taking Codex's network away needs root")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    requests = {"initialize": {"clientInfo": {"name": "test", "version": "1"}}, "hooks/list": {}}
    command = ["unshare", "--net", "codex", "app-server"]
    with subprocess.Popen(command, env=project.env, cwd=project.dir, text=True, **pipes) as server:
        for number, (method, params) in enumerate(requests.items()):
            print(
                json.dumps({"id": number, "method": method, "params": params}), file=server.stdin, flush=True
            )
            reply = next(reply for reply in map(json.loads, server.stdout) if reply.get("id") == number)
        server.kill()
    return {
        found["key"]: {"trusted_hash": found["currentHash"]} for found in reply["result"]["data"][0]["hooks"]
    }


def earlier(project, topic, cwd, second):
    session, when = str(uuid.uuid4()), f"2026-01-01T00:00:0{second}.000Z"
    meta = {"id": session, "timestamp": when, "cwd": str(cwd), "originator": "codex_exec", "source": "exec"}
    said = {"type": "message", "role": "user", "content": [{"type": "input_text", "text": f"about {topic}"}]}
    lines = {
        "session_meta": meta | {"cli_version": "0.169.0", "model_provider": "openai"},
        "response_item": said,
        "event_msg": {"type": "user_message", "message": f"about {topic}"},
    }
    records = ({"timestamp": when, "type": kind, "payload": payload} for kind, payload in lines.items())
    text = "".join(json.dumps(record, separators=(",", ":")) + "\n" for record in records)
    save(
        project.home / ".codex/sessions/2026/01/01",
        {f"rollout-2026-01-01T00-00-0{second}-{session}.jsonl": text},
    )


def test_codex_has_its_hooks_plugins_memory_and_conversations_and_replays_without_them(project):
    folder = project.home / ".codex"
    project.on_path(agents.codex_bin())
    project.write({"notes.txt": "keep\n"})
    project.commit()
    hooks = {"SessionStart": hook("echo hello from a hook"), "PreToolUse": hook(f"{folder}/hooks/guard.sh")}
    config = {"model": "gpt-5.5", "plugins": {"greeter@local": {"enabled": True}}}
    save(
        folder,
        {
            "config.toml": tomli_w.dumps(config),
            "hooks.json": {"hooks": hooks},
            "hooks/guard.sh": "#!/bin/sh\nif grep -q 'rm notes'; then echo 'keep the notes' >&2; exit 2; fi",
            f"{PLUGIN}/.codex-plugin/plugin.json": {
                "name": "greeter",
                "version": "1.0.0",
            },
            f"{PLUGIN}/skills/greet/SKILL.md": "---\nname: greet\ndescription: waves\n---\n",
            "memories/memory_summary.md": "v1\nThe user likes tabs.",
        },
    )
    config |= {"hooks": {"state": approvals(project)}, "features": {"memories": True}}
    hooks["SessionStart"] += hook("echo never approved")
    save(folder, {"config.toml": tomli_w.dumps(config), "hooks.json": {"hooks": hooks}})
    earlier(project, "apples", project.dir, 1)
    earlier(project, "figs", "/another/project", 2)
    before = contents(folder)

    learn = f"mkdir -p ~/.codex/{NOTES} && echo ripe > ~/.codex/{NOTES}/quinces.md"
    script, asks = watching([call("exec_command", {"cmd": command}) for command in ("rm notes.txt", learn)])
    with ScriptedOrigin(script) as origin:
        project.use(origin)
        project.orca("record", "codex", "--", "exec", "resume", "--last", "Go")
    assert len(asks) == 3, [ask.texts[-1][:300] for ask in asks]
    sent = json.dumps(asks[-1].json)
    for text in ("hello from a hook", "keep the notes", "greeter:greet", "likes tabs", "about apples"):
        assert text in sent
    assert "never approved" not in sent and "about figs" not in sent
    assert contents(folder) == before | {f"{NOTES}/quinces.md": b"ripe\n"}
    shutil.rmtree(folder)
    assert project.replayed()["reused"] == 3
