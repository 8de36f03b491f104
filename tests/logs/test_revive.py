"""`orca revive`, on logs that the real agents wrote, in projects that have moved on since."""

import json
import shutil
import sys
from dataclasses import replace

import pytest

from orca.logs import open_log
from orca.logs.stored import read_run
from orca.trace.events import FsSnapshot, ModelRequest, NetRequest
from orca.workspace.snapshot_store import SnapshotStore
from tests.compare.models import checkpoint_after
from tests.logs.stories import PASSWORD, begin, codex_shell, final_files, moved_on
from tests.run.test_rewind import COMMANDS, FIRST, SECOND, TOOLS, rewind
from tests.support import agents
from tests.support.bare import bare_claude, bare_codex
from tests.support.origin import ScriptedOrigin, call, say
from tests.support.runs import equal_edits
from tests.support.schemas import check_trace

pytestmark = [pytest.mark.docker, pytest.mark.heavy]

SLOW_PARENT = """
import asyncio
from orca.cli import main
from orca.revive.replies import LoggedReplies

async def answer(self, context, flow, answer=LoggedReplies.answer):
    if "x-openai-subagent" not in flow.http.headers and "/root/look" in flow.http.text:
        await asyncio.sleep(1)
    await answer(self, context, flow)

LoggedReplies.answer = answer
main()
"""


def revived(project, *arguments, code=0):
    """No key is set, and no origin is running."""
    keyless = {name: value for name, value in project.env.items() if not name.endswith("_API_KEY")}
    return project.orca("revive", *arguments, "--json", code=code, env=keyless).json


def bash(command, **options):
    return call("Bash", {"command": command}, **options)


def test_a_log_is_revived_with_the_same_files_and_then_replays(story):
    project, before = story.project, story.project.contents()
    result = revived(project, story.log)
    assert (result["faithful"], result["reasons"], result["base"]) == (True, [], story.base)
    assert result["checked"] >= 5 and not any("compact" in note for note in result["notes"])
    assert final_files(project, result["runId"]) == story.files
    assert project.contents() == before
    trace = project.trace(result["runId"])
    check_trace(trace.dir)
    assert all(event.blocked for event in trace.of(NetRequest))
    assert PASSWORD not in "".join(trace.body(event) or "" for event in trace.events)
    assert project.replayed(result["runId"])["liveCalls"] == 0


@pytest.mark.agents
@pytest.mark.slow
def test_a_subagent_that_asks_before_its_parent_does_not_answer_the_parents_call(story_of):
    story = story_of("codex")
    project = replace(story.project, program=(sys.executable, "-c", SLOW_PARENT))
    assert revived(project, story.log)["reasons"] == []


@pytest.mark.slow
def test_a_revived_run_is_forked_bisected_and_audited(story_of):
    project = (story := story_of("claude")).project
    run = revived(project, story.log)["runId"]
    step = project.orca("bisect", run, "--verify", "grep -q 'a - b' calc.py", "--json", code=None).json[
        "step"
    ]
    assert "a + b" in step["patch"]
    assert project.orca("audit", run, "--json", code=None).json["runId"] == run

    def other_model(ask):
        return say("Done.") if "forked" in "".join(ask.tool_results) else bash("echo forked | tee fork.txt")

    last = project.trace(run).of(ModelRequest)[-1]
    with ScriptedOrigin({"gpt-5-mini": other_model}) as origin:
        project.use(origin)
        fork = project.orca("replay", run, "--from", last.seq, "--model", "gpt-5-mini", "--json").json
    assert "Note it" in json.dumps(origin.requests[0].json)
    assert final_files(project, fork["forkRunId"]) == story.files | {"fork.txt": b"forked\n"}


@pytest.mark.agents
@pytest.mark.slow
def test_an_older_versions_log_is_revived_by_the_newer_agent(story_of):
    project = (story := story_of("codex-old")).project
    newer = project.env | {"PATH": f"{agents.codex_bin()}:{project.env['PATH']}"}
    result = project.orca("revive", story.log, "--json", env=newer).json
    assert project.trace(result["runId"]).manifest.adapter.harness_version == "0.169.0"
    assert final_files(project, result["runId"]) == story.files


def test_a_run_holds_all_that_a_revival_needs_of_its_log(story):
    def essence(step):
        calls, results = [call.id for call in step.calls], [result.id for result in step.results]
        return step.thread, step.prompts, step.sightings, step.compacts, step.model, calls, results

    log = open_log(story.log)
    header, steps = read_run(
        story.project.trace(story.project.orca("import", story.log, "--json").json["runId"])
    )
    assert header == log.header and list(map(essence, steps)) == list(map(essence, log.steps()))


@pytest.mark.slow
def test_it_says_from_which_turn_it_is_not_faithful(tmp_path):
    """The log is gone, too, so the imported run is all that there is."""
    project, base = begin(tmp_path)
    (outside := project.home / "outside.txt").write_text("only on the host\n")
    script = [
        bash("echo one > one.txt; cat notes.md >/dev/null"),
        bash(f"cp {outside} two.txt"),
        say("Done."),
    ]
    story = moved_on(project, bare_claude(project, script, "Copy it"), base)
    run = project.orca("import", story.log, "--json").json["runId"]
    story.log.unlink()
    result = revived(project, run, code=1)
    lost, failed, differing = result["reasons"]
    assert differing.startswith("turn 2: two.txt ends up")
    assert not result["faithful"] and "uncommitted content of notes.md" in lost
    assert failed.startswith("turn 2: Bash `cp ") and "[error]" in failed
    assert final_files(project, result["runId"])["one.txt"] == b"one\n"
    assert "not faithful to the log" in project.orca("show", result["runId"], code=None).out


def test_edits_of_equal_size_do_not_leave_python_with_stale_bytecode(project):
    project.write({"value.py": "print(0)\n", ".gitignore": "__pycache__/\n"})
    project.commit()
    result = revived(project, bare_claude(project, [*equal_edits(bash), say("Done.")], "Go"))
    assert (result["faithful"], result["checked"] >= 5) == (True, True)


def test_a_file_that_no_tool_showed_is_held_against_the_project(project):
    """Of the two random files, one is still as the conversation left it."""
    project.write({"src/a.txt": "a\n"})
    project.commit()
    script = [
        bash("ls -a; mv src lib"),
        bash("od -N16 /dev/urandom | tee kept.txt > changed.txt"),
        say("Done."),
    ]
    log = bare_claude(project, script, "Go")
    project.write({"changed.txt": "later\n"})
    result = revived(project, log, code=1)
    assert result["reasons"] == [
        "turn 2: kept.txt ends up other than the conversation left it in your project"
    ]
    assert result["notes"] == ["no file or commit of the project confirms the final changed.txt"]
    assert set(final_files(project, result["runId"])) == {"lib/a.txt", "kept.txt", "changed.txt"}


@pytest.mark.slow
def test_a_package_that_the_agent_installed_is_not_there_at_the_start(project):
    project.write({".gitignore": "node_modules/\n", "node_modules/old/index.js": "old\n"})
    project.commit()
    install = (
        "ls node_modules; mkdir node_modules/new; touch node_modules/new/index.js node_modules/old/cache"
    )
    result = revived(project, bare_claude(project, [bash(install), say("Done.")], "Install it"))
    assert result["notes"] == ["the start lacks node_modules/new, installed during the conversation"]
    assert len(project.orca("list", "--json").json) == 2
    project.replayed(result["runId"])


@pytest.mark.slow
def test_uncommitted_work_that_no_tool_showed_is_taken_from_the_next_commit(tmp_path):
    project, base = begin(tmp_path)
    log = bare_claude(project, [bash("wc -c notes.md"), say("Done.")], "Count")
    project.git("commit", "-qam", "Keep the notes")
    story = moved_on(project, log, base)
    result = revived(project, log, code=1)
    (doubt,) = result["reasons"]
    assert doubt.endswith("notes.md is as it was next committed") and result["fromTurn"] == 0
    assert final_files(project, result["runId"]) == story.files


@pytest.mark.slow
def test_a_call_that_was_refused_is_not_run(project):
    project.write({"keep.txt": "precious\n"})
    project.commit()
    script = [
        call("Read", {"file_path": str(project.dir / "keep.txt")}),
        bash("rm keep.txt"),
        say("I may not."),
    ]
    log = bare_claude(project, script, "Tidy up", flags=["--disallowedTools", "Bash(rm:*)"])
    result = revived(project, log)
    assert any("Bash was refused" in note for note in result["notes"])
    assert final_files(project, result["runId"]) == {"keep.txt": b"precious\n"}


@pytest.mark.agents
@pytest.mark.slow
def test_an_uncommitted_file_that_shows_up_late_is_put_at_the_start(tmp_path):
    """This version's log lists no uncommitted files, and names no commit."""
    project, base = begin(tmp_path)
    script = [bash("true"), call("Read", {"file_path": str(project.dir / "notes.md")}), say("Read.")]
    story = moved_on(project, bare_claude(project, script, "Read it", pins="claude-old"), base)
    result = revived(project, story.log)
    assert (result["base"], result["baseFrom"]) == (base, "reflog")
    assert final_files(project, result["runId"]) == story.files
    assert len(project.orca("list", "--json").json) == 2


@pytest.mark.agents
@pytest.mark.slow
@pytest.mark.parametrize("pins", ["codex", "codex-old"])
def test_a_command_that_the_user_let_out_of_codexs_sandbox_is_run(project, pins):
    """Nobody can approve in `codex exec`, so the request is written into the log afterwards."""
    project.write({"a.txt": "a\n"})
    project.commit()
    log = bare_codex(project, [lambda ask: codex_shell(ask, "cp a.txt b.txt"), say("Done.")], "Go", pins=pins)
    asking = r"\"sandbox_permissions\":\"require_escalated\",\"justification\":\"May I?\",\"cmd\":"
    assert log.write_text(log.read_text().replace(r"\"cmd\":", asking)) and "May I?" in log.read_text()
    assert final_files(project, revived(project, log)["runId"])["b.txt"] == b"a\n"


def test_a_strangers_log_gets_the_commit_and_nothing_else(tmp_path):
    project, base = begin(tmp_path)
    log = bare_claude(project, [bash("cat .env draft.txt; git log --oneline"), say("Done.")], "Look around")
    theirs = shutil.move(log, tmp_path / "theirs.jsonl")
    result = revived(project, theirs, code=1)
    trace = project.trace(result["runId"])
    start = SnapshotStore(trace.dir / "fs").files(trace.of(FsSnapshot)[0].tree)
    assert {path for path, _, _ in start} == {".gitignore", "calc.py", "check.py", "notes.md"}
    seen = "".join(trace.body(event) or "" for event in trace.events)
    assert ".env: No such file" in seen and "not a git repository" in seen
    assert result["base"] == base and not trace.run_start.trusted
    assert "no commit feed" in project.orca("revive", theirs, "--base", "feed", code=1).err


def test_a_log_cannot_name_its_base_by_a_ref(project):
    project.write({"a.txt": "a\n"})
    project.commit()
    project.write({"a.txt": "private\n"})
    project.git("stash")
    meta = {"id": "1", "cwd": "/work", "timestamp": (now := "2026-01-01T00:00:00Z")}
    lines = [
        {"type": "session_meta", "timestamp": now, "payload": meta | {"git": {"commit_hash": "stash"}}},
        {"type": "response_item", "timestamp": now, "payload": {"role": "assistant", "content": []}},
    ]
    (project.home / "theirs.jsonl").write_text("\n".join(map(json.dumps, lines)))
    assert "names no commit" in project.orca("revive", project.home / "theirs.jsonl", code=1).err


def stored_text(project, run):
    trace = project.trace(run)
    raw = (trace.dir / "events.jsonl").read_text() + (trace.dir / "manifest.json").read_text()
    return raw + "".join(trace.body(event) or "" for event in trace.events)


def test_what_the_imported_run_hides_stays_out_of_its_revival_and_the_index(project):
    project.write({"a.txt": "a\n"})
    project.commit()
    project.env["STRIPE_KEY"] = key = "tangoFoxtrot uniform whiskey"
    script = [bash(f"printenv STRIPE_KEY # {'long ' * 9}{key}"), say("Acme Bank it is.")]
    log = bare_claude(project, script, f"Is it {key}?")
    result = revived(project, log, code=1)
    run, imported = result["runId"], result["logRunId"]
    assert "printenv" in result["reasons"][0] and project.orca("search", "Acme", "--json").json
    index = (project.dir / ".orca/index.sqlite").read_text(errors="replace")
    assert "tangoFox" not in stored_text(project, imported) + stored_text(project, run) + index

    assert project.orca("gc", "--keep", "1", "--json").json["removed"] == []
    scrubbed = project.orca("scrub", imported, "--match", "Acme Bank", "--json").json
    assert (scrubbed["clean"], scrubbed["relatives"]) == (False, [run])
    assert "Acme" not in stored_text(project, revived(project, log, code=1)["runId"])


def test_a_log_that_has_lost_a_call_or_a_subagent_is_not_faithful(project):
    """Neither leaves a trace in the files, or in any other result."""
    project.write({"a.txt": "a\n"})
    project.commit()
    task = {"description": "Look", "prompt": "INSPECT", "run_in_background": True}
    main = iter([bash("true DAMAGED"), bash("true"), call("Agent", task), bash("sleep 1")])
    log = bare_claude(
        project, lambda ask: say("Ok.") if "INSPECT" in ask.texts[0] else next(main, say("Ok.")), "Go"
    )
    shutil.rmtree(log.with_suffix(""))
    log.write_text(log.read_text().replace("DAMAGED", '"'))
    result = revived(project, log, code=1)
    reasons = "\n".join(result["reasons"])
    assert "and not the call" in reasons and "subagent whose log is missing" in reasons
    assert any("of the log could not be used" in note for note in result["notes"])


@pytest.mark.agents
@pytest.mark.slow
@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_a_revived_run_is_rewound_to_its_second_prompt(project, agent):
    project.write({"precious.txt": "precious\n"})
    project.commit()
    tool = TOOLS[agent]
    script = [say("Hello."), tool(COMMANDS[FIRST]), tool(COMMANDS[SECOND]), say("Tidied.")]
    log = {"claude": bare_claude, "codex": bare_codex}[agent](project, script, "Hi", FIRST)
    run = revived(project, log)["runId"]
    point = checkpoint_after(project.trace(run), 2)
    rewind(project, agent, run, "--to", point, arrived="The user stopped me here.")
