"""`orca import`, on logs that the real agents wrote."""

import json
import random
import shutil

import pytest

from orca import Orca, OrcaError
from orca.report import content
from orca.trace.events import AgentStart, ModelResponse, ToolCallEvent, ToolResultEvent
from orca.trace.notes import LogDetails, TypedInput
from tests.logs.stories import PASSWORD
from tests.support.schemas import check_trace


@pytest.fixture
def lines(story_of):
    return story_of("claude").log.read_bytes().splitlines(keepends=True)


def imported(project, lines):
    (project.home / "log.jsonl").write_bytes(b"".join(lines))
    return Orca(project.dir).import_log(project.home / "log.jsonl")


def test_a_log_becomes_a_run_that_the_reports_read(story):
    project = story.project
    (run,) = project.orca("import", "--all", "--json").json["runs"]
    assert (run["prompt"], run["skipped"], run["log"]) == ("Fix add()", {}, str(story.log))
    trace = project.trace(run["runId"])
    check_trace(trace.dir)
    assert [note.line for note in trace.of(TypedInput) if note.line != "/compact"] == ["Fix add()", "Note it"]
    calls, results = trace.of(ToolCallEvent), trace.of(ToolResultEvent)
    assert len(calls) >= 5 and sorted(result.causes[0] for result in results) == [call.seq for call in calls]
    replies = trace.of(ModelResponse)
    assert {"It subtracts.", "Noted."} <= {content.said(trace, reply) for reply in replies}
    assert replies[0].input_tokens > 1000 and trace.manifest.created_at <= replies[0].ts
    assert sum(note.compacts for note in trace.of(LogDetails)) == 1
    if trace.manifest.adapter.harness_version != "0.136.0":
        (subagent,) = trace.of(AgentStart)
        assert "INSPECT calc.py" in trace.cause(subagent, ToolCallEvent).input.values()

    stored = "".join(trace.body(event) or "" for event in trace.events)
    assert "DB_PASSWORD" in stored and PASSWORD not in stored
    orca = Orca(project.dir)
    assert "lacks file changes" in json.dumps(orca.show(run["runId"])["attention"])
    assert "cut off" not in json.dumps(orca.show(run["runId"]))
    assert orca.export(run["runId"], project.home / "page.html")["bytes"] > 10_000
    for command in ("replay", "diff"):
        assert "orca revive" in project.orca(command, run["runId"], code=1).err
    again = project.orca("import", story.log, "--json").json
    assert (again["runId"], again["status"]) == (run["runId"], "unchanged")


def test_only_the_logs_of_this_project_are_found(story_of, project):
    shutil.copytree(story_of("claude").project.home / ".claude/projects", project.home / ".claude/projects")
    assert "found no log" in project.orca("import", "--all").out


def test_a_growing_log_replaces_its_run(project, lines):
    half = imported(project, [*lines[: len(lines) // 2], b'{"type":"assist'])
    whole = imported(project, lines)
    assert (half["status"], half["skipped"]) == ("new", {"cut off": 1})
    assert (whole["status"], whole["skipped"], whole["runId"]) == ("updated", {}, half["runId"])
    assert whole["turns"] > half["turns"] and len(Orca(project.dir).list()) == 1


def test_a_scrub_is_not_undone(project, lines):
    run = imported(project, lines[:-1])["runId"]
    Orca(project.dir).scrub(run, match=["It subtracts"])
    with pytest.raises(OrcaError, match="undo the scrub"):
        imported(project, lines)


def test_a_secret_that_has_been_replaced_since_is_redacted(project, lines):
    shown = {"filePath": "/app/.env", "content": "DB_PASS=last years", "startLine": 1}
    result = {"type": "tool_result", "tool_use_id": "toolu_1", "content": "1\tDB_PASS=last years"}
    line = {"type": "user", "timestamp": "2030-01-01T00:00:00Z", "message": {"content": [result]}}
    run = imported(project, [*lines, json.dumps(line | {"toolUseResult": {"file": shown}}).encode()])
    trace = project.trace(run["runId"])
    stored = "".join(f"{trace.body(event)}{trace.payload(event)}" for event in trace.events)
    assert "DB_PASS=<secret:" in stored and "last years" not in stored


def test_a_run_that_came_with_a_copy_of_the_store_gives_way_to_the_users_log(story_of, project):
    log = project.home / ".claude/projects/app/session.jsonl"
    log.parent.mkdir(parents=True)
    shutil.copy(story_of("claude").log, log)
    run = project.orca("import", log, "--json").json["runId"]
    with (project.trace(run).dir / "redactions.json").open("a") as file:
        file.write("\n")
    assert project.orca("import", log, "--json").json["status"] == "updated"


def test_lines_that_cannot_be_used_are_counted(project, lines):
    turns = imported(project, lines)["turns"]
    odd = [
        b'{"type":"novel\\u001b[2J"}\n',
        b"\xff\xfe\n",
        b"[1]\n",
        b'{"type":"user","timestamp":7}\n',
        b"\n",
    ]
    windows = [line.replace(b"\n", b"\r\n") for line in lines]
    (project.home / "odd.jsonl").write_bytes(b"".join([b"\xef\xbb\xbf", *windows[:30], *odd, *windows[30:]]))
    done = project.orca("import", project.home / "odd.jsonl", "--json")
    assert done.json["skipped"] == {"unknown type novel\x1b[2J": 1, "not JSON": 2, "malformed user": 1}
    assert done.json["turns"] == turns and "4 lines" in done.err and "\x1b" not in done.err


def test_no_value_of_a_wrong_type_is_fatal(story, project):
    chance = random.Random(0)

    def spoiled(value):
        if chance.random() < 0.03:
            return chance.choice([None, 7, "x\ud800", [], [[]], {}, {"type": []}, True])
        if isinstance(value, dict):
            return {key: spoiled(item) for key, item in value.items()}
        return [spoiled(item) for item in value[:8]] if isinstance(value, list) else value

    text = [line for line in story.log.read_text().splitlines() if '"api-request' not in line]
    for number in range(8):
        lines = [*text[:5], *(json.dumps(spoiled(json.loads(line))) for line in text[5:])]
        (project.home / f"{number}.jsonl").write_text("\n".join(lines))
        run = Orca(project.dir).import_log(project.home / f"{number}.jsonl")
        assert run["turns"] and project.trace(run["runId"]).problems == []


def test_a_file_that_is_no_log_is_refused(project):
    project.write({"data.jsonl": '{"a": 1}\n'})
    assert "holds no conversation" in project.orca("import", "data.jsonl", code=1).err
    assert "either a file or --all" in project.orca("import", code=2).err
