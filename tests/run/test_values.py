"""Values that change from run to run are followed. The model quotes what it was shown, as real ones do."""

import json
import re
import resource
from pathlib import Path

import pytest

from orca.trace.events import ToolResultEvent
from tests.support import agents
from tests.support.origin import ScriptedOrigin, call, say
from tests.support.runs import record_agent, record_claude, sh

pytestmark = pytest.mark.docker

AWS = "AKIA" + "IOSFODNN7EXAMPLE"
JWT = "eyJhbGciOiJIUzI1NiJ9" + ".eyJzdWIiOiJzYW1wbGUifQ.c2FtcGxlLXNpZ25hdHVyZQ"
PIXEL = "R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7"
URL = "postgres://app:fixture-pw1@localhost/test"
REAL = "ghp_" + "Zx81Lm3Qp7Rt2Vw9Yb4Nc6Kd0Hf5Js1Ag7Ue"
SERVE = """
import http.server
server = http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
print(server.server_port, flush=True)
server.handle_request()
"""


def bash(command, **options):
    return call("Bash", {"command": command}, **options)


def quoting(pattern, command, ask_for=sh, back=1):
    """A step that fills a command with what the pattern finds in a recent tool result."""
    return lambda ask: ask_for(command.format(*re.findall(pattern, ask.tool_results[-back], re.M)), delta=3)


def results_of(project, run):
    trace = project.trace(run)
    return [trace.payload(event) for event in trace.of(ToolResultEvent)]


def rows(ask_for):
    """One conversation for all kinds of value. SHIFT makes the process ids differ."""

    def then(pattern, command):
        return quoting(pattern, command, ask_for)

    return [
        ask_for("mktemp; mktemp -d /tmp/build.XXXXXX"),
        then(r"/tmp/\S+", "echo one > {0} && cp {0} {1}/copy && cat {1}/copy && echo {1} > where.txt"),
        ask_for("git commit -q --allow-empty -m Second --date=@$((SHIFT + 999999999)); git rev-parse HEAD"),
        then(r"([0-9a-f]{8})[0-9a-f]{32}", "git show -s --format=%H {0}"),
        ask_for("for n in $(seq $SHIFT); do /bin/true; done; sleep 300 > /dev/null 2>&1 & echo $!"),
        then(r"^\d+$", "kill {0} 2>/dev/null; echo stopped; seq {0} | wc -l"),
        ask_for(
            "sleep 0.2; cat /proc/[0-9]*/cmdline 2>/dev/null | tr -d '\\0' | grep -o 'sleep3[0]0' | wc -l"
        ),
        ask_for(
            "python3 serve.py > /tmp/port 2>&1 & until [ -s /tmp/port ]; do sleep 0.1; done; cat /tmp/port"
        ),
        then(
            r"^\d{5}$",
            "python3 -c \"import urllib.request as u; print(u.urlopen('http://127.0.0.1:{0}/').status)\"",
        ),
        ask_for("date; ls -la; python3 -m unittest 2>&1 | tail -3; python3 -c 'print(object())'"),
        say("Done."),
    ]


@pytest.mark.parametrize("agent", ["small", pytest.param("claude", marks=pytest.mark.agents)])
def test_paths_hashes_pids_and_ports_that_the_model_quotes_are_the_replays_own(project, agent):
    project.write(
        {"serve.py": SERVE, "test_a.py": "import unittest\nclass T(unittest.TestCase):\n def test(s): 1"}
    )
    project.commit()
    if agent == "claude":
        record_claude(project, rows(bash), "--env", "SHIFT=1")
    else:
        record_agent(project, rows(sh), "--env", "SHIFT=1", "--env", "AGENT_STREAM=1")
    result = project.replayed("last", "--env", "SHIFT=150", "--worktree")
    then, now = (
        [text.removeprefix("exit 0\n").split() for text in results_of(project, run)]
        for run in ("last", result["traceRunId"])
    )
    assert all(now[step] != then[step] for step in (0, 2, 4))
    assert now[1] == ["one"] and Path(result["worktree"], "where.txt").read_text().split() == now[0][1:]
    assert now[3] == now[2], "the short hash names the replay's commit"
    assert now[6] == ["0"], "the job was killed"
    assert now[5] == then[5] == ["stopped", *then[4]], "the same number as a count stays as it is"
    assert now[8] == ["200"]


@pytest.mark.agents
@pytest.mark.parametrize("code_mode", [True, False], ids=["code mode", "a JSON number"])
def test_codex_writes_to_the_shell_that_the_replay_started(project, code_mode):
    def tool(name, arguments):
        script = f"text(await tools.{name}({json.dumps(arguments)}))"
        return call("exec", script, delta=3) if code_mode else call(name, arguments, delta=3)

    def write(ask):
        session = int(re.search(r'(?:session ID |"session_id":)(\d+)', ask.tool_results[0])[1])
        return tool(
            "write_stdin", {"session_id": session, "chars": "print(6 * 7); exit()\n", "yield_time_ms": 9000}
        )

    script = [
        tool("exec_command", {"cmd": "python3", "tty": True, "yield_time_ms": 3000}),
        write,
        say("Done."),
    ]
    project.on_path(agents.codex_bin())
    with ScriptedOrigin(script) as origin:
        project.use(origin)
        model = [] if code_mode else ["-m", "gpt-5.5"]
        project.orca("record", "codex", "--", "exec", "--skip-git-repo-check", *model, "Multiply")
    assert "42" in results_of(project, project.replayed()["traceRunId"])[1].rpartition("exit()")[2]


def test_what_only_looks_like_a_secret_is_kept_for_the_owner_and_a_real_one_is_not(project):
    fixture = f'KEY = "{AWS}"\n'
    project.write({"fixture.py": fixture, ".env": f"DEPLOY_TOKEN={REAL}\n", ".gitignore": ".env\n"})
    project.commit()
    decode = f"import base64; print(base64.b64decode('{JWT}'.split('.')[1] + '=='))"
    script = [
        sh(f"grep -l {AWS} *.py"),
        sh(f"sed -i s/{AWS}/from-the-environment/ fixture.py; cat fixture.py"),
        sh(f'python3 -c "{decode}"'),
        sh(f"echo {PIXEL} | base64 -d > pixel.gif; head -c 6 pixel.gif"),
        sh(f"DATABASE_URL={URL} python3 -c 'import os; print(os.environ[\"DATABASE_URL\"][15:26][::-1])'"),
        sh(f"echo DATABASE_URL={URL} > .env.example; cat .env.example"),
        sh("echo postgres://postgres:postgres@db/app > url.txt"),
        sh("echo postgres://app:secret@localhost/app | wc -c"),
        sh("cat url.txt; echo postgres is up"),
        sh("cat .env"),
        quoting(r"=(\S+)", "grep -c {0} .env"),
        say("Done."),
    ]
    run = record_agent(project, script).json["runId"]
    replay = project.replayed()["traceRunId"]
    now = "".join(results_of(project, replay))
    assert "exit 1" not in now and "exit 2" not in now
    assert all(part in now for part in ("from-the-environment", "sample", "GIF89a", "1wp-erutxif", "\n36\n"))

    def stored(folder):
        return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file()).decode("latin-1")

    state = project.home / ".local/state/orca"
    assert REAL not in stored(project.dir / ".orca") + stored(state)
    assert JWT not in stored(project.dir / ".orca") and JWT in stored(state)

    for each in (run, replay):
        project.orca("scrub", each, "--match", JWT)
    assert JWT not in stored(state) and PIXEL[-20:] in stored(state)
    first = project.orca("replay", run, "--json", "--no-trace", code=1).json["reasons"][0]
    assert first.startswith("a redacted value, <secret:")
    project.orca("gc", "--older-than", "0s")
    assert PIXEL[-20:] not in stored(state)


def test_a_random_token_that_is_redacted_only_in_part_is_followed(project, tmp_path):
    (tools := tmp_path / "tools").mkdir()
    (tools / "openssl").write_text('cat "${0%/*}/token"')
    (tools / "token").write_text("-Zx81Lm3Qp7Rt2Vw9Yb4Nc6Kd0Hf5Js1\n")
    check = quoting(r"\S{32}", f"grep -cxF -e '{{0}}' {tools}/token")
    script = [sh(f"sh {tools}/openssl rand -base64 24"), check, say("Done.")]
    record_agent(project, script, "--mount", tools)
    (tools / "token").write_text("q7Hd2KfV9sLw0Xc4Bn8Mz5Tg3Jy6Rp1/\n")
    shown, found = results_of(project, project.replayed()["traceRunId"])
    assert re.search("<secret:.*>/", shown) and found.split() == ["exit", "0", "1"]


@pytest.mark.parametrize("name", ["DB_PASS", "DB_PASSWORD"])
def test_a_secret_variable_is_not_stored_and_the_replay_has_it(project, name):
    script = [sh(f"echo ${name}"), sh(f"echo ${name} | wc -c"), say("Done.")]
    record_agent(project, script, "--env", f"{name}=hunter-two")
    stored = (path.read_bytes() for path in (project.dir / ".orca").rglob("*") if path.is_file())
    assert not any(b"hunter-two" in data for data in stored)
    shown, length = results_of(project, project.replayed()["traceRunId"])
    assert "<secret:" in shown and length.split()[-1] == "11"


@pytest.mark.heavy
def test_a_replay_takes_time_linear_in_the_random_tokens_that_a_command_prints(project):
    def cpu_seconds(count):
        token = "base64.urlsafe_b64encode(random.randbytes(24)).decode()"
        code = f"import base64, random; random.seed(0); [print({token}) for _ in range({count})]"
        record_agent(project, [sh(f"python3 -c '{code}'"), sh("true"), say("Done.")])
        assert results_of(project, "last")[0].count("<secret:") > 0.9 * count
        before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
        project.replayed()
        return resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - before

    few, many = cpu_seconds(4000), cpu_seconds(16_000)
    assert many < 6 * few, "linear is at most 4 times, and quadratic nears 16"
