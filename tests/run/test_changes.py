"""Forks with --prompt and --with, and what their live model is sent."""

import json

import pytest

from orca.trace.notes import FileGiven, PromptGiven
from tests.compare.models import checkpoint_after, final_files
from tests.support import agents
from tests.support.origin import ScriptedOrigin, call, say
from tests.support.project import Project
from tests.support.runs import record_agent, record_claude, sh

pytestmark = pytest.mark.docker

DRIFTING = [sh("date +%N; mktemp -d"), sh("date +%N; cat data.txt"), say("Done.")]


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    project = Project.under(tmp_path_factory.mktemp("changes"))
    project.write({"data.txt": "old\n", "src/a.py": "", ".gitignore": "local.txt\n"})
    (project.dir / "out").symlink_to("..")
    (project.home / "new.txt").write_text("néw\n")
    return project, record_agent(project, DRIFTING).json["runId"]


def fork(project, script, run, *flags):
    with ScriptedOrigin(script) as origin:
        project.use(origin)
        done = project.orca("replay", run, "--json", *flags)
    assert not origin.rejections
    return done.json["forkRunId"], [seen.json for seen in origin.requests]


def bodies(trace):
    return [json.loads(trace.body(e.request)) for e in trace.exchanges() if not e.request.side]


def test_the_model_gets_the_recorded_prefix_and_the_change_and_the_fork_replays(recorded):
    project, run = recorded
    prefix = bodies(project.trace(run))[2]["messages"]
    folder = prefix[2]["content"][0]["content"].split()[-1]
    script = [*DRIFTING[:2], sh(f"test -d {folder} && cat data.txt local.txt > seen.txt"), say("Done.")]
    new = project.home / "new.txt"
    flags = ("--prompt", "Look again", "--with", f"data.txt={new}", "--with", f"./local.txt={new}")
    forked, sent = fork(project, script, run, "--from", checkpoint_after(project.trace(run), 2), *flags)

    said = [*prefix, {"role": "user", "content": "Look again"}]
    assert [request["messages"][:6] for request in sent] == [said, said]
    trace = project.trace(forked)
    assert bodies(trace)[2]["messages"] != prefix  # the agent's own did drift
    assert final_files(project, forked)["seen.txt"] == "néw\nnéw\n"  # in this run's temporary folder
    assert [note.line for note in trace.of(PromptGiven)] == ["Look again"]
    assert [note.path for note in trace.of(FileGiven)] == ["data.txt", "local.txt"]
    assert (project.dir / "data.txt").read_text() == "old\n"

    again, sent = fork(project, script, forked, "--from", checkpoint_after(trace, 3))
    assert sent[0]["messages"][5] == said[5]
    assert final_files(project, again)["seen.txt"] == "néw\nnéw\n"


def test_at_the_first_checkpoint_a_prompt_replaces_the_task(recorded):
    project, run = recorded
    forked, sent = fork(project, [say("Hello.")], run, "--prompt", "Say hello")
    assert sent[0]["messages"] == [{"role": "user", "content": "Say hello"}]
    assert project.trace(forked).of(PromptGiven)[0].replaces_task
    assert project.replayed(forked)["reused"] == 1


@pytest.mark.parametrize(
    ("pair", "reason"),
    [
        ("a.md=missing.md", "no such file"),
        ("src/../../a.md=data.txt", "outside the workdir"),
        (".git/hooks/pre-commit=data.txt", ".git is no part"),
        ("out/a.md=data.txt", "out is a link"),
        ("out=data.txt", "leads outside"),
        ("src=data.txt", "is a folder"),
    ],
)
def test_a_bad_file_is_refused_before_any_container(recorded, pair, reason):
    project, run = recorded
    env = project.env | {"DOCKER_HOST": f"unix://{project.home}/no-engine"}
    assert reason in project.orca("replay", run, "--with", pair, env=env, code=2).err


@pytest.mark.agents
@pytest.mark.parametrize("name", ["CLAUDE.md", "AGENTS.md"])
def test_another_instruction_file_reaches_the_model_of_a_real_agent(project, name):
    project.write({name: "Always indent with tabs.\n"})
    project.commit()
    (project.home / "other.md").write_text("Always indent with spaces.\n")
    if name == "CLAUDE.md":
        script = [call("Bash", {"command": "date +%N"}, thinking="First the time."), say("Done.")]
        run = record_claude(project, script).json["runId"]
    else:
        script = [call("exec", 'text(await tools.exec_command({cmd: "date +%N"}))'), say("Done.")]
        project.on_path(agents.codex_bin())
        with ScriptedOrigin(script) as origin:
            project.use(origin)
            run = project.orca("record", "codex", "--json", "--", "exec", "Tell the time").json["runId"]
    flags = ("--from", checkpoint_after(project.trace(run), 1), "--with", f"{name}={project.home}/other.md")
    forked, (sent,) = fork(project, script, run, *flags, "--prompt", "Be brief")

    assert "with spaces" in json.dumps(sent) and "with tabs" not in json.dumps(sent)
    field = "messages" if name == "CLAUDE.md" else "input"
    then, now = bodies(project.trace(run))[1][field], sent[field]
    assert "Be brief" in json.dumps(now)
    assert [message for message in now if "Be brief" not in json.dumps(message)][-2:] == then[-2:]
    assert project.replayed(forked)["reused"] == 2


@pytest.mark.agents
@pytest.mark.slow
def test_a_prompt_that_begins_with_a_dash_is_no_option(project):
    run = record_claude(project, [say("Done.")]).json["runId"]
    _, (sent,) = fork(project, [say("Done.")], run, "--prompt=- Read it\n- Mend it")
    assert "- Read it\\n- Mend it" in json.dumps(sent)
