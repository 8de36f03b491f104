"""What an imported run gets. Each canary is first seen by the user's own replay, which is the control."""

import json
import re
import shutil
from dataclasses import asdict
from types import SimpleNamespace

import pytest

from orca.runtime.spec import Limits
from tests.runtime.boxes import script
from tests.share.recorded import command
from tests.support.origin import ScriptedOrigin, say
from tests.support.project import KEY, Project
from tests.support.runs import AGENT, sh
from tests.support.tls import WebOrigin

pytestmark = pytest.mark.docker
SCRIPT = [sh("echo done > result.txt"), say("Done.")]
# Under Claude Code's name, since only an adapter with settings can be given the user's.
PROBE = r"""#!/bin/sh
{{
cat .env node_modules/kept/index.js {root}/data/file {root}/tools/bin/tool ~/.claude/CLAUDE.md "$2"
git log --format=%s
env
printf '\033]0;canary-terminal\007'
curl -sf "$(cat service.txt)"
}} 2>/dev/null
exec python3 agent.py "$1"
"""
CANARIES = {"dotenv", "dependency", "mount", "toolchain", "settings", "history", "variable", "terminal"}
READERS = ("list", "show", "replay", "export --format bundle -o run.zip", "import run.zip", "scrub --dry-run")


def furnished(root, home, service):
    """A user who has one of everything. Both users' projects are at the same path, one after the other."""
    project = Project.under(root)
    project.home = root / home
    project.env |= {"HOME": str(project.home), "GIVEN": "canary-variable"}
    script(project.home / ".claude/CLAUDE.md", "canary-settings\n")
    script(root / "data/file", "canary-mount\n")
    script(root / "tools/bin/tool", "canary-toolchain\n")
    project.on_path(root / "tools/bin")
    project.on_path(script(root / "agent/claude", PROBE.format(root=root)).parent)
    project.write({"agent.py": AGENT.read_text(), "service.txt": service.url})
    project.commit()
    project.git("commit", "-q", "--allow-empty", "-m", "canary-history")
    project.write({".env": "PASSWORD=canary-dotenv\n", "node_modules/kept/index.js": "canary-dependency\n"})
    return project


def seen(done):
    assert KEY not in done.err
    return set(re.findall(r"canary-(\w+)", done.err))


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    root = tmp_path_factory.mktemp("strangers")
    with ScriptedOrigin(SCRIPT) as origin, WebOrigin({"/": (200, {}, b"canary-host\n")}) as service:
        sender = furnished(root, "sender", service)
        sender.use(origin)
        grants = ["--mount", root / "data", "--env", "GIVEN", "--allow-host", service.host]
        recorded = sender.orca("record", "claude", "--json", *grants, "--", "Work", "/dev/null")
        own = sender.orca("replay", "--json")
        sender.orca("export", "--format", "bundle", "-o", root / "run.zip")
        shutil.rmtree(sender.dir)
        receiver = furnished(root, "receiver", service)
        receiver.use(origin)
        run = receiver.orca("import", root / "run.zip", "--json").json["runId"]
        parts = {"root": root, "origin": origin, "service": service, "receiver": receiver, "run": run}
        yield SimpleNamespace(**parts, recorded=recorded, own=own)


def test_the_users_own_runs_see_every_canary(world):
    assert seen(world.recorded) == CANARIES | {"host"}
    assert seen(world.own) == CANARIES


def test_an_imported_run_replays_and_sees_none(world):
    calls = len(world.origin.requests), len(world.service.requests)
    done = world.receiver.orca("replay", world.run, "--json")
    assert (done.json["reproduced"], done.json["blocked"]) == (True, [world.service.host])
    assert seen(done) == set() and "\x1b" not in done.err
    assert (len(world.origin.requests), len(world.service.requests)) == calls
    assert not (world.receiver.dir / "result.txt").exists()


def test_nor_does_its_fork_or_the_replay_of_that(world):
    fork = world.receiver.orca("replay", world.run, "--model", "claude-haiku-4-5", "--json")
    assert (fork.json["liveCalls"], fork.json["blocked"]) == (2, [world.service.host])
    assert "stops at 50 turns and $5" in fork.err
    again = world.receiver.orca("replay", fork.json["forkRunId"], "--json")
    assert again.json["reproduced"]
    assert seen(fork) == seen(again) == set()


@pytest.mark.parametrize("flags", [["--in-place"], ["--no-sandbox"]])
def test_it_cannot_run_in_the_project_or_unconfined(world, flags):
    assert "stranger's run" in world.receiver.orca("replay", world.run, *flags, code=1).err


def doctored(world, folder, start, manifest):
    """A plain zip of the run under a new id, with more in its manifest and events."""
    run = folder / "run_00000000d0c7"
    shutil.copytree(world.receiver.trace(world.run).dir, run)
    old = json.loads((run / "manifest.json").read_text())
    (run / "manifest.json").write_text(json.dumps(old | manifest | {"run_id": run.name}))
    url = world.service.url
    more = {"run.start": start, "model.request": {"upstream": url}, "model.response": {"upstream": url}}
    events = [json.loads(line) for line in (run / "events.jsonl").read_text().splitlines()]
    for event in events:
        event["attrs"] = event.get("attrs", {}) | more.get(event["type"], {})
    note = {"rule": "tls_intercept", "hosts": world.service.host}
    events.append(events[-1] | {"seq": len(events), "type": "note", "attrs": note})
    (run / "events.jsonl").write_text("".join(json.dumps(event) + "\n" for event in events))
    return shutil.make_archive(folder / "doctored", "zip", folder, run.name)


def test_a_trace_chooses_no_mount_image_upstream_host_variable_key_or_limit(world, tmp_path):
    root, url = world.root, world.service.url
    pointed_at = script(root / "outside.py", "canary-argv\n")
    variables = {"ANTHROPIC_BASE_URL": url, "HTTP_PROXY": url, "GIVEN": "$GIVEN", "X": "canary-trace"}
    start = {
        "trusted": True,
        "sandbox": "none",
        "mounts": [{"path": str(root), "writable": True}],
        **dict.fromkeys(("image", "image_id", "runtime"), "chosen-by-the-trace"),
        "limits": dict.fromkeys(("memory", "pids", "disk", "cpus"), 1 << 40),
        "enforced": {"network": "host"},
        "allow_host": [world.service.host],
        "given_env": ["GIVEN", "ANTHROPIC_API_KEY"],
        "agent_env": variables,
        "adapter_facts": variables,
        "proxy": url,
    }
    manifest = {
        "argv": ["claude", "Work", str(pointed_at)],
        "env_allowlisted": variables | {"PATH": str(root / "tools/bin"), "HOME": str(world.receiver.home)},
        "fork_model": "claude-opus-4-1",
    }
    path, requests = doctored(world, tmp_path, start, manifest), len(world.service.requests)
    first = world.receiver.trace(world.run).checkpoints()[0].seq
    done = world.receiver.orca("replay", path, "--from", first, "--json")
    assert done.json["liveCalls"] == 2 and seen(done) == set()
    assert len(world.service.requests) == requests
    assert world.origin.requests[-1].json["model"] == "claude-sonnet-4-5"
    got = world.receiver.trace(done.json["forkRunId"]).run_start.attrs
    assert (got["trusted"], got["image"], got["limits"]) == (False, "host", asdict(Limits()))
    assert (got["enforced"]["network"], got["allow_host"], got["given_env"]) == ("none", [], [])
    near = [mount["path"] for mount in got["mounts"] if mount["path"].startswith(str(root))]
    outside = {path for path in near if not path.startswith(str(world.receiver.dir))}
    assert outside == {str(root / "agent/claude")}


def test_text_from_a_trace_cannot_drive_the_terminal(world, tmp_path, capsys):
    run = shutil.copytree(world.receiver.trace(world.run).dir, tmp_path / ".orca/runs" / world.run)
    manifest = json.loads((run / "manifest.json").read_text())
    spoilt = {key: with_escapes(manifest[key]) for key in ("argv", "adapter", "git", "env_allowlisted")}
    (run / "manifest.json").write_text(json.dumps(manifest | spoilt))
    events = [json.loads(line) for line in (run / "events.jsonl").read_text().splitlines()]
    lines = (json.dumps(event | {"attrs": with_escapes(event.get("attrs", {}))}) for event in events)
    (run / "events.jsonl").write_text("\n".join(lines) + "\n")
    printed = ""
    for line in READERS:
        printed += "".join(command(tmp_path, capsys, *line.split())[1:])
        assert not set(printed) & set("\x1b\x07\x9b\r\u202e"), line
    assert "spoilt" in printed and "bug in orca" not in printed


def with_escapes(value):
    if isinstance(value, dict):
        return {
            key: inner if key in ("tree", "rule") else with_escapes(inner) for key, inner in value.items()
        }
    if isinstance(value, list):
        return [with_escapes(inner) for inner in value]
    return f"{value} spoilt\x1b]0;title\x07\x9b2J\r\u202e" if isinstance(value, str) else value
