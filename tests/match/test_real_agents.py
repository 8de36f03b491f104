"""Two runs of a real agent: the second must find its answers in the first."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from orca.adapters import claude, codex, gemini, opencode
from orca.match.results import Match
from orca.wire.dialect import dialect_for
from orca.wire.model import Tool
from tests.match.conversations import after, matcher, request, take
from tests.support import agents

OFFLINE = ["unshare", "--map-root-user", "--net"]


def parse(path, body):
    return dialect_for("POST", path).parse_request(path, body)


@pytest.fixture
def run(tmp_path):
    if not shutil.which("unshare") or subprocess.run([*OFFLINE, "true"], capture_output=True).returncode:
        pytest.skip("needs a network namespace")
    workdir = tmp_path / "project"
    workdir.mkdir()

    def run(scenario, home="home", shell="/bin/bash", notes=None):
        home = tmp_path / home
        shutil.rmtree(home, ignore_errors=True)
        (home / ".claude").mkdir(parents=True)
        if notes:
            (home / ".claude" / "CLAUDE.md").write_text(notes)
        programs = agents.codex_bin() if scenario == "codex" else agents.claude_bin()
        command = [
            *OFFLINE,
            sys.executable,
            "-m",
            "tests.match.capture",
            scenario,
            programs,
            workdir,
            home,
            shell,
        ]
        output = subprocess.check_output(command, cwd=Path(__file__).parents[2])
        return [parse(*seen) for seen in json.loads(output)]

    return run


def replay(recorded, live, rules):
    cursor = matcher(*recorded, rules=rules)
    return [cursor.take(request) for request in live]


@pytest.mark.agents
def test_claude_is_exact_at_home_and_major_on_another_machine(run):
    recorded = run("claude", notes="Use tabs.")
    again = replay(recorded, run("claude", notes="Use tabs."), claude.RULES)
    assert [(match.key, match.level) for match in again] == [(0, "exact"), (1, "exact")]
    elsewhere = replay(recorded, run("claude", home="other", shell="/bin/sh"), claude.RULES)
    assert [(match.key, match.level) for match in elsewhere] == [(0, "major"), (1, "major")]


@pytest.mark.agents
def test_claude_with_large_output_a_background_job_and_a_subagent(run):
    recorded, live = run("busy claude"), run("busy claude")
    results = replay(recorded, live, claude.RULES)
    matches = [result for result in results if isinstance(result, Match)]
    # How many turns the closing notices take depends on when the jobs end.
    assert all(isinstance(result, Match) or result.unprompted for result in results)
    assert len(matches) >= 6
    bindings = matches[-1].bindings
    assert sorted(map(len, bindings)) == [9, 9, 17, 36], "the output file, job, subagent and session"
    for old, new in bindings.items():
        assert (old in repr(recorded), old in repr(live)) == (True, False)
        assert (new in repr(recorded), new in repr(live), len(new)) == (False, True, len(old))


@pytest.mark.agents
def test_codex_is_minor_and_its_session_is_paired(run):
    recorded, live = run("codex"), run("codex")
    first, second = replay(recorded, live, codex.RULES)
    assert (first.level, second.level) == ("exact", "minor")
    old, new = (json.loads(run[1].messages[-1].blocks[0].content[-1].text) for run in (recorded, live))
    sessions = {str(old["session_id"]): str(new["session_id"])}
    assert second.bindings == {old: new for old, new in sessions.items() if old != new}


@pytest.mark.parametrize(
    ("agent", "path", "rules"),
    [
        ("gemini", "/v1beta/models/gemini-2.5-pro:streamGenerateContent", gemini.RULES),
        ("opencode", "/v1/chat/completions", opencode.RULES),
    ],
)
@pytest.mark.parametrize(("date", "levels"), [("25", {"exact"}), ("26", {"exact", "minor"})])
def test_captured_runs_match(shared, agent, path, rules, date, levels):
    def load(name, day):
        texts = (file.read_text() for file in sorted((shared / "captures" / agent / name).iterdir()))
        moved = (
            text.replace("Dec 25", f"Dec {day}").replace("December 25", f"December {day}") for text in texts
        )
        return [parse(path, json.loads(text)) for text in moved]

    recorded = load("run1", "25")
    matches = replay(recorded, load("run2", date), rules)
    assert sorted(match.key for match in matches) == list(range(len(recorded)))
    assert {match.level for match in matches} <= levels
    assert matches[-1].level == max(levels)


@pytest.mark.parametrize(
    ("rules", "date"),
    [
        (gemini.RULES, "Today's date is Friday, December {}, 2026 (formatted according to the locale)."),
        (opencode.RULES, "Today's date: Fri Dec {} 2026"),
    ],
)
@pytest.mark.parametrize(("day", "level"), [(25, "exact"), (26, "minor")])
def test_another_day_is_drift_for_gemini_and_opencode(rules, date, day, level):
    recorded, live = (request("Fix add()", system=date.format(number)) for number in (25, day))
    match = take(recorded, live, rules)
    assert match.level == level and all(difference.cause == "date" for difference in match.differences)


@pytest.mark.parametrize(
    ("skills", "differs"), [(["review", "deploy"], False), (["deploy", "rollback"], True)]
)
def test_the_order_of_geminis_skills_is_drift_and_another_skill_is_not(skills, differs):
    def offering(names):
        text = f"Activates a specialized agent skill by name (Available: {str(names)[1:-1]}). Returns it."
        schema = {"description": "The name of the skill to activate.", "enum": names}
        system = "\n".join(f"<skill>\n<name>{name}</name>\n</skill>" for name in names)
        return request("Fix add()", system=system, tools=(Tool("activate_skill", text, schema),))

    assert bool(take(offering(["deploy", "review"]), offering(skills), gemini.RULES).unexplained) == differs


def test_opencodes_session_id_is_paired():
    old, new = "ses_" + "a1" * 13, "ses_" + "b2" * 13
    assert take(after(f"task_id: {old}"), after(f"task_id: {new}"), opencode.RULES).bindings == {old: new}
