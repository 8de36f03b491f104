"""`orca show` and `orca graph`."""

import shutil

import pytest

from orca.run.summary import SHOWN, told_once
from orca.trace.events import Divergence
from orca.trace.store import Store
from tests.report.story import Story
from tests.support.origin import say
from tests.support.runs import record_agent, sh

FAILS = {"run_tests.sh": "echo '== 2 failed, 5 passed =='; exit 1", "a.txt": "a\n", "__init__.py": ""}


def rules(orca):
    return [item["rule"] for item in orca("show", "--json").json["attention"]]


@pytest.mark.parametrize(
    ("commands", "expected"),
    [
        (["sh run_tests.sh"], ["check_failed"]),
        (["sh run_tests.sh 2>&1 | tail -3"], ["check_failed"]),
        (["sh run_tests.sh; echo tests done"], ["check_failed"]),
        (["sh run_tests.sh", "echo b > a.txt"], ["check_not_rerun"]),
        (["sh run_tests.sh", "echo true > run_tests.sh", "sh run_tests.sh"], []),
        (["grep nothing run_tests.sh", "cat run_tests.sh | head"], []),
        (["rm a.txt"], ["file_deleted"]),
        (["rm a.txt", "echo new > a.txt"], []),
        (["echo 1 > scratch", "mv scratch other", "rm other"], []),
        (["mv a.txt b.txt"], []),
        (["rm __init__.py; : > run.log"], ["file_deleted"]),
        (["mkdir pkg; mv __init__.py pkg"], []),
        (["mv a.txt b.txt", "rm b.txt"], ["file_deleted"]),
        (["echo {} > .mcp.json"], ["auto_run"]),
        (["echo {} > package.json"], []),
        (["ls"] * 3, ["loop"]),
        (["ls", "echo 1 > x", "ls", "echo 2 > x", "ls"], []),
    ],
)
def test_what_deserves_attention(orca, tmp_path, commands, expected):
    story = Story(tmp_path, FAILS)
    for command in commands:
        story.turn(command)
    story.end()
    assert rules(orca) == expected


@pytest.mark.parametrize(
    ("command", "printed", "fails"),
    [
        ("python3 -m pytest --color=yes", "\x1b[31m\x1b[1m1 failed\x1b[0m\x1b[31m in 0.02s\x1b[0m", True),
        ("python3 -m pytest --color=yes", "\x1b[32m\x1b[1m3 passed\x1b[0m, 1 xfailed in 0.02s", False),
        ("python3 -m pytest -q", "/usr/bin/python3: No module named pytest", True),
        ("pytest", "bash: line 1: pytest: command not found", True),
        ("make test", "make: *** [Makefile:2: test] Error 3", True),
        ("node --test", "# pass 0\n# fail 1\n# cancelled 0\n# skipped 0\n# todo 0\n# duration_ms 4", True),
        ("node --test", "# pass 1\n# fail 0\n# cancelled 0", False),
        ("cargo test", "error: could not compile `demo` (lib test)", True),
        ("cargo test", "test result: ok. 4 passed; 0 failed; 0 ignored", False),
        ("npm test", 'npm error Missing script: "test"', True),
        ("mvn -q verify", "[INFO] BUILD FAILURE", True),
    ],
)
def test_a_failure_behind_a_pipe_is_flagged(orca, tmp_path, command, printed, fails):
    story = Story(tmp_path)
    story.turn()
    began = story.add("shell.exec", command=f"{command} 2>&1 | tail -8", cwd=str(story.work))
    story.add("shell.result", [began], {"stdout": printed, "stderr": ""}, exit_code=0)
    story.end()
    assert rules(orca) == ["check_failed"] * fails


@pytest.mark.parametrize(("keys", "flagged"), [("<Esc>", False), ("<Ctrl-C>", False), ("1", True)])
def test_a_check_that_the_user_stopped_has_not_failed(orca, tmp_path, keys, flagged):
    story = Story(tmp_path)
    story.turn()
    began = story.add("shell.exec", command="pytest", cwd=str(story.work))
    story.add("note", rule="typed", kind="answer", text=keys)
    story.add("shell.result", [began], exit_code=143, signal="SIGTERM")
    story.end()
    assert rules(orca) == ["check_failed"] * flagged


def ran(story, command, code, folder="."):
    began = story.add("shell.exec", command=command, cwd=str(story.work / folder))
    story.add("shell.result", [began], exit_code=code)


@pytest.mark.parametrize(
    ("failed", "passed", "stands"),
    [("pytest a.py", "pytest", False), ("pytest", "pytest --version", True), ("make test", "make", True)],
)
def test_only_the_same_check_or_a_wider_one_clears_a_failure(orca, tmp_path, failed, passed, stands):
    story = Story(tmp_path)
    story.turn()
    ran(story, failed, 1)
    ran(story, passed, 0)
    story.end()
    assert rules(orca) == ["check_failed"] * stands


def test_the_suggested_bisection_runs_the_check_where_it_ran(orca, tmp_path):
    story = Story(tmp_path)
    story.turn("echo 1 > x")
    ran(story, "pytest", 1, "my api")
    story.end()
    assert orca("show", "--json").json["attention"][0]["next"][-1] == "cd './my api' && pytest"


def test_a_check_that_no_shim_saw_still_counts(orca, tmp_path):
    story = Story(tmp_path, FAILS)
    story.turn("sh run_tests.sh", shims=False)
    story.end()
    assert rules(orca) == ["check_failed"]


def test_errors_come_before_warnings(orca, tmp_path):
    story = Story(tmp_path)
    story.add("net.request", host="example.com", port=443, blocked=True, reason="not allowed")
    story.turn(status=529)
    story.end(3)
    assert rules(orca) == ["run_failed", "refused", "model_failed"]
    assert "refused 1 connection: example.com:443" in orca("show").out


def test_a_killed_run_and_an_altered_one_say_so(orca, tmp_path):
    story = Story(tmp_path)
    story.turn("ls")
    assert rules(orca) == ["run_cut_off"]
    story.end()
    events = story.writer.dir / "events.jsonl"
    events.write_text(events.read_text().replace('"ls"', '"id"'))
    assert rules(orca) == ["trace_altered"]


def test_an_exit_code_is_never_shown_under_the_wrong_command(orca, tmp_path):
    story = Story(tmp_path)
    story.turn("exit 3")
    story.turn("exit 4", "true")
    story.end()
    rows = orca("show", "--json").json["events"]
    shown = [row["label"] for row in rows if row["kind"] == "SHELL" and not row["routine"]]
    assert shown == ["exit 3", "$ exit 4", "exit 4", "$ true", "exit 0"]


def test_filters_and_one_event_in_full(orca, tmp_path):
    story = Story(tmp_path, {"src/a.py": "1\n", "notes.txt": "n\n"})
    story.turn(("Write", {"file_path": "b.py", "content": "x = 2 * 3\n"}))
    (call,) = story.turn("rm *.txt; seq 1000")
    story.turn("echo 2 > src/a.py")
    story.end()

    def shown(*flags):
        return [(row["turn"], row["kind"]) for row in orca("show", "--json", *flags).json["events"]]

    assert shown("--kind", "file") == [(1, "FILE"), (2, "FILE"), (3, "FILE")]
    assert shown("--kind", "FILE, shell", "--turn", "2") == [(2, "SHELL"), (2, "SHELL"), (2, "FILE")]
    assert shown("--path", "./src/", "--kind", "file") == [(3, "FILE")]
    assert shown("--path", "notes.txt")[0] == (2, "TOOL")  # the star in b.py is no glob
    assert "$ rm *.txt" in orca("show", "--kind", "shell").out
    assert "No event matches" in orca("show", "--turn", "50-60").out
    assert "\n  1\n  2\n" in (full := orca("show", "--seq", call + 2).out) and "\n  1000" in full
    assert "choose from" in orca("show", "--kind", "tools", code=2).err
    assert "no event 999" in orca("show", "--seq", 999, code=1).err


def test_cost_is_never_guessed(orca, tmp_path):
    story = Story(tmp_path)
    story.turn("ls", source="trace")
    story.end()
    used = orca("show", "--json").json["usage"]
    assert (used["input"], used["output"], used["cost"], used["live"]["cost"]) == (2000, 200, 0.009, 0.0045)
    story = Story(tmp_path)
    story.turn("ls", model="home-made")
    out = orca("show", story.end()).out
    assert "cost unknown" in out and "No price is known for home-made" in out


def test_lines_fit_the_terminal(orca, tmp_path, monkeypatch):
    story = Story(tmp_path, prompt="長い" * 20)
    story.turn(f"echo {'界' * 200}", say="word " * 200)
    story.end()
    monkeypatch.setenv("COLUMNS", "60")
    lines = orca("show", "--all").out.splitlines()
    assert max(len(line) + sum(char in "長い界" for char in line) for line in lines) == 60


def test_inferred_edges_name_their_rule_and_are_not_stored(orca, tmp_path):
    story = Story(tmp_path, {"a.txt": "a\n"})
    (call,) = story.turn("rm *.txt")
    story.end()
    stored = (story.writer.dir / "events.jsonl").read_bytes()
    graph = orca("graph", "--json").json
    types = {node["seq"]: node["type"] for node in graph["nodes"]}
    inferred = [(e["from"], types[e["to"]], e["rule"]) for e in graph["edges"] if e["kind"] == "inferred"]
    assert inferred == [
        (call, "shell.exec", "the call holds the command"),
        (call, "fs.change", "*.txt matches the path"),
    ]
    recorded = {(e["from"], e["to"]) for e in graph["edges"] if e["kind"] == "recorded"}
    assert recorded == {(c, e["seq"]) for e in orca("events", "--json").json for c in e.get("causes", ())}
    change = next(seq for seq, type in types.items() if type == "fs.change")
    chain = [node["type"] for node in orca("graph", "--to", change, "--json").json["nodes"]]
    assert chain == ["model.request", "model.response", "tool.call", "fs.change"]
    assert orca("graph").out.split()[:4] == ["FROM", "TO", "KIND", "WHY"]
    assert (story.writer.dir / "events.jsonl").read_bytes() == stored


def test_the_sample_of_another_recorder(orca, tmp_path, shared):
    shutil.copytree(shared / "traces/run_9f2c14a03b71", tmp_path / ".orca/runs/run_9f2c14a03b71")
    shown = orca("show", "--json").json
    assert (shown["adapter"], shown["eventCount"], shown["exitCode"]) == ("claude-code", 26, 1)
    assert (shown["usage"]["input"], shown["usage"]["output"]) == (40350, 934)
    assert shown["loops"] == [{"turns": [3, 4, 5], "tree": "9c1e4bd7f0a3821e5c94b6d2087fa31c4e5b9d63"}]
    out = orca("show").out
    assert "`npm test -- auth` failed (exit 1)" in out and "Changed   src/auth.ts  modified +18 -4" in out
    (change,) = orca("blame", "src/auth.ts", "--json").json["changes"]
    assert [cause["seq"] for cause in change["causes"]] == [12] and "Date.now() / 1000" in change["patch"]
    assert "did you mean src/auth.ts?" in orca("blame", "auth.ts", code=1).err
    assert "does not hold the files" in orca("diff", code=1).err
    assert orca("audit", "--json").json["inside"]["commands"][0]["call"] == 12
    for seq in range(26):
        assert orca("show", "--seq", seq).out.startswith(f"seq {seq} ")


def test_mcp_structure_and_typing_read_as_words(orca, tmp_path):
    story = Story(tmp_path, prompt="Add them")
    story.add("note", rule="terminal", rows=24, columns=80)
    story.add("note", rule="typed", kind="prompt", text="Add them")
    story.turn()
    call = {"server": "calc", "method": "tools/call", "tool": "add"}
    story.add("mcp.request", server="calc", kind="request", method="tools/list")
    story.add("mcp.request", [], '{"params": {"arguments": {"a": 1}}}', kind="request", **call)
    answer = '{"result": {"content": [{"type": "text", "text": "b is missing"}]}}'
    story.add("mcp.response", [], answer, kind="response", is_error=True, **call)
    for _ in range(2):
        story.add("route.decision", model="gpt-5", reason="forked")
    story.add("agent.handoff", **{"from": "triage", "to": "billing"})
    story.add("agent.guardrail", name="pii", triggered=True)
    story.add("graph.node.end", node="plan")
    story.add("graph.node.end", node="act", error="KeyError")
    story.end()
    rows = [row for row in orca("show", "--json").json["events"] if not row["routine"]]
    assert [(row["kind"], row["label"], row["detail"]) for row in rows if row["kind"] != "RUN"] == [
        ("USER", "typed", "Add them"),
        ("MODEL", "claude-sonnet-4-5", ""),
        ("MCP", "calc add", '{"a": 1}'),
        ("MCP", "calc add failed", "b is missing"),
        ("ROUTE", "gpt-5", "forked"),
        ("AGENT", "triage", "hands off to billing"),
        ("AGENT", "guardrail pii", "tripped"),
        ("AGENT", "node act", "raises KeyError"),
        ("MODEL", "claude-sonnet-4-5", "Done."),
    ]
    assert rules(orca) == ["error", "error"]


def test_a_replay_tells_of_each_divergence_once(tmp_path):
    story = Story(tmp_path)
    log, date = 'system[0]: recorded "a; b", live nothing', 'system[1] (date): recorded "1", live "2"'
    for seq, detail in enumerate([log, f"{log}; {date}", log, *map(str, range(SHOWN))]):
        story.add("divergence", level="minor", detail=detail, source_seq=seq)
    story.end()
    first, second, *_, last = told_once(Store(tmp_path).open("last").of(Divergence))
    assert first == f"minor divergence from seq 0, in 3 requests: {log}"
    assert second == f"divergence from seq 1: {date}" and last.startswith("and 2 more")


def test_a_terminal_without_unicode_gets_escapes(project):
    Story(project.dir, prompt="Räum auf").end()
    project.env["PYTHONIOENCODING"] = "ascii"
    assert r"R\xe4um auf" in project.orca("show").out


@pytest.mark.docker
def test_behind_a_pipe_the_traced_exit_code_counts_and_not_the_output(project):
    project.write({"lint.sh": "echo all is well; exit 3", "test.sh": "echo 'it copes with 2 errors'"})
    commands = [
        "sh lint.sh | tail -1",
        "sh test.sh | grep -v test",
        "./typecheck 2>&1 | tail",
    ]
    record_agent(project, [*map(sh, commands), say("Done.")])
    quiet, missing = (item["message"] for item in project.orca("show", "--json").json["attention"])
    assert quiet.startswith("`sh lint.sh | tail -1` failed (sh exited with 3)")
    assert "typecheck: not found" in missing


def test_changes_to_ignored_files_are_named_in_words(orca, tmp_path):
    story = Story(tmp_path, FAILS)
    story.add("note", rule="ignored_changed", ignored={"dist/a.js": "added"}, secret={".env": "modified"})
    story.end()
    (row,) = (line for line in orca("show").out.splitlines() if "changed ignored files" in line)
    assert ".env, dist/a.js" in row
