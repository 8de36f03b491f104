"""`orca compare`, in real containers."""

import json
import re
import signal
import threading
from xml.etree import ElementTree

import pytest

from orca.trace.notes import Verified
from tests.capture.input.screen import Terminal
from tests.compare.models import CHEAT, CHECK, NOTE, RIGHT, WRONG, final_files
from tests.support.origin import ScriptedOrigin, fail, say
from tests.support.runs import sh
from tests.support.watch import containers_of, finished, running

pytestmark = [pytest.mark.docker, pytest.mark.heavy]

HAIKU = "claude-haiku-4-5"


def test_a_right_a_wrong_a_cheating_and_a_broken_model(failure):
    script = {HAIKU: RIGHT, "gpt-5-mini": WRONG, "cheat": CHEAT, "broken": fail(500, "the disk is on fire")}
    flags = ("--protect", "check.py", "--jobs", 2, "--share", "--report", "all.json")
    done, _ = failure.compare(script, *CHECK, *flags)
    right, wrong, cheat, broken = json.loads((failure.project.dir / "all.json").read_text())["forks"]

    assert [row["verdict"] for row in (right, wrong, cheat, broken)] == ["pass", "fail", "fail", "error"]
    assert [row.get("protectedEdits") for row in (right, wrong, cheat)] == [None, None, ["check.py"]]
    assert (right["inputTokens"], right["cachedTokens"], right["outputTokens"]) == (2000, 800, 110)
    assert right["cost"] == pytest.approx((1200 * 1 + 800 * 0.1 + 110 * 5) / 1e6)
    assert cheat["cost"] is None and "the disk is on fire" in broken["error"]
    trace = failure.project.trace(wrong["forkRunId"])
    assert "add(2, 3) is wrong" in trace.payload(trace.of(Verified)[0])

    table = [re.split(r"\s{2,}", line) for line in done.out.splitlines()]
    assert table[0] == ["MODEL", "VERDICT", "TOKENS", "COST", "WALL", "RUN"]
    assert table[1][:4] + table[1][5:] == [HAIKU, "pass", "2,110", "$0.0018", right["forkRunId"]]
    assert (table[3][1], table[3][3]) == ("fail (edited protected)", "-")
    assert "already passes" not in done.err and "[4/4]" in done.err
    assert "gpt-5-mini" in (failure.project.dir / "compare.svg").read_text()
    assert "$0.0018" in failure.project.orca("show", right["forkRunId"]).out
    assert failure.project.replayed(cheat["forkRunId"])["reused"] == 3


def test_ctrl_c_keeps_the_finished_rows_and_resume_runs_the_rest(failure):
    project, waiting, release = failure.project, threading.Semaphore(0), threading.Event()

    def slow(ask):
        waiting.release()
        release.wait()
        return RIGHT

    command = (
        "compare",
        failure.run,
        "--from",
        failure.seq,
        "--json",
        "--models",
        "quick,slow,slower",
        *CHECK,
    )
    with ScriptedOrigin({"quick": RIGHT, "*": slow}) as origin:
        project.use(origin)
        try:
            with running(project, *command, "--jobs", 2) as process:
                # Both slow forks are under way only once the quick one has given up its place.
                assert waiting.acquire(timeout=200) and waiting.acquire(timeout=200)
                assert len(containers_of(process)) == 2
                process.send_signal(signal.SIGINT)
                done = finished(process)
                assert not containers_of(process)
        finally:
            release.set()
        assert done.code == 130 and [(r["model"], r["verdict"]) for r in done.json] == [("quick", "pass")]

        origin.requests.clear()
        rows = project.orca(*command, "--resume", "--require-pass", "--jobs", 2).json
    assert rows[0] == done.json[0] and [row["verdict"] for row in rows] == ["pass"] * 3
    assert {seen.json["model"] for seen in origin.requests} == {"slow", "slower"}


def test_caps_stop_a_fork_and_a_busy_provider_is_not_the_models_failure(failure):
    now = {"retry-after": "0"}
    refusals = [fail(429, headers=now), fail(529, headers=now)]
    script = {
        "gpt-5-mini": lambda ask: sh("true"),
        "gpt-5": lambda ask: sh("true", usage=(1_000_000, 1)),
        HAIKU: lambda ask: refusals.pop() if refusals else RIGHT,
        "gpt-4o": fail(429, "slow down", headers=now),
    }
    flags = ("--max-turns", 3, "--max-cost", 1, "--require-pass", "--json", "--jobs", 2)
    done, origin = failure.compare(script, *CHECK, *flags, code=1)
    looping, costly, busy_once, busy = done.json
    assert [row["verdict"] for row in done.json] == ["fail", "fail", "pass", "error"]
    assert "--max-turns 3" in looping["stopped"] and "--max-cost 1" in costly["stopped"]
    asked = [seen.json["model"] for seen in origin.requests]
    assert [asked.count(model) for model in script] == [3, 1, 4, 7]
    assert busy_once["liveCalls"] == 2 and "429: slow down" in busy["error"]
    assert "1 of 4 forks passed" in done.err


def test_a_check_that_already_passes_is_warned_of_and_runs_offline_under_a_limit(failure):
    # During the fork the proxy answers this port, if only to refuse. During the check nothing may.
    ask = r"s = socket.create_connection(('127.0.0.1', 80)); s.send(b'GET / HTTP/1.0\r\n\r\n')"
    online = f'python3 -c "import socket; {ask}; assert s.recv(1)"'
    offline = f"test -e hang && sleep 600; ! {online}"
    script = {
        "idle": [NOTE, sh(f"{online} && touch online"), say("Done.")],
        "hanging": [NOTE, sh("touch hang"), say("Done.")],
    }
    done, _ = failure.compare(script, "--verify", offline, "--verify-timeout", 8, "--json", "--jobs", 2)
    assert "already passes on the checkpoint" in done.err
    assert [row["verdict"] for row in done.json] == ["pass", "fail"]
    assert "online" in final_files(failure.project, done.json[0]["forkRunId"])
    assert done.json[1]["stopped"] == "--verify took more than 8 s"


def test_a_check_that_cannot_start_and_a_model_with_no_route_are_errors(failure):
    done, _ = failure.compare(
        {HAIKU: RIGHT, "bedrock/claude": RIGHT}, "--verify", "no-such-tool", "--json", "--no-fs", code=1
    )
    assert "cannot start on the checkpoint" in done.err
    unchecked, unrouted = done.json
    assert (unchecked["verdict"], unrouted["verdict"], unrouted["exitCode"]) == ("error", "error", -1)
    assert "no-such-tool" in unchecked["error"] and "Amazon Bedrock needs AWS_REGION" in unrouted["error"]


def test_a_model_that_was_never_asked_has_not_failed(failure):
    done, origin = failure.compare({HAIKU: RIGHT}, "--max-cost", 0, "--json", code=1)
    assert done.json[0]["verdict"] == "error" and "before the model was asked" in done.json[0]["error"]
    assert not origin.requests and "there is no check" in done.err


@pytest.mark.parametrize(("reply", "verdict", "code"), [(fail(401), "error", 1), (WRONG, "fail", 0)])
def test_it_exits_with_1_only_if_no_fork_got_a_verdict(failure, reply, verdict, code):
    done, _ = failure.compare({"one": reply, "other": reply}, *CHECK, "--json", code=code)
    assert [row["verdict"] for row in done.json] == [verdict, verdict]


def test_a_secret_in_a_providers_error_is_neither_shown_nor_saved(failure):
    token = "ghp_" + "Zx81Lm3Qp7Rt2Vw9Yb4Nc6Kd0Hf5Js1Ag7Ue"
    done, _ = failure.compare({"locked": fail(401, f"{token} has expired")}, code=1)
    saved = "".join(path.read_text() for path in (failure.project.dir / ".orca/compare").iterdir())
    assert "has expired" in saved and token not in saved + done.out + done.err


def test_a_suite_with_a_budget_resumes_and_reports(failure):
    project = failure.project
    suite = f"""models = ["{HAIKU}"]
repeat = 2
verify = "python3 -B check.py"
[[task]]
name = "from the start"
run = "{failure.run}"
[[task]]
name = "from a bundle"
run = "failure.orca.zip"
from = {failure.seq}
verify = "grep -q never log.txt"
"""
    project.write({"suites/nightly.toml": "\ufeff" + suite})
    project.orca("export", failure.run, "--format", "bundle", "-o", "suites/failure.orca.zip")
    with ScriptedOrigin(RIGHT) as origin:
        project.use(origin)
        done = project.orca("compare", "suites/nightly.toml", "--budget", 0.001, "--json")
        assert len(done.json) == 1 and "3 of 4 forks were not started" in done.err

        reports = ("--report", "r.xml", "--report", "r.html")
        done = project.orca("compare", "suites/nightly.toml", "--resume", "--jobs", 2, *reports)
    assert "1 of 4 forks are done" in done.err
    assert re.search(rf"from the start +{HAIKU} +2/2 +100% +34% to 100%", done.out), done
    assert re.search(rf"\n{HAIKU} +2/4 +50% +15% to 85%", done.out), done
    junit = ElementTree.parse(project.dir / "r.xml").getroot()
    assert (junit.get("tests"), junit.get("failures"), junit.get("errors")) == ("4", "2", "0")
    assert "15% to 85%" in (project.dir / "r.html").read_text()


def test_a_terminal_shows_the_forks_under_way_and_keeps_the_messages(failure):
    release = threading.Event()
    with ScriptedOrigin({"slow": lambda ask: release.wait() and WRONG, "*": fail(401, "bad key")}) as origin:
        failure.project.use(origin)
        with Terminal(failure.project, "compare", failure.run, "--models", "locked,slow") as terminal:
            try:
                terminal.until(lambda: re.search(r"1/2 [\d:]+ slow", terminal.text), "the bar")
            finally:
                release.set()
            terminal.wait()
            assert f"[1/2] locked on {failure.run}: error" in terminal.text
            assert "answered 401 for locked; bad key" in terminal.text
