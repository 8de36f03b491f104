"""`orca rewind` on a real pseudo-terminal: with a small agent, and with the real Claude Code and Codex."""

import json
import os
import re
import signal
import stat
from pathlib import Path

import pytest

from orca import Orca
from orca.trace.events import ShellExec
from orca.trace.notes import ShellAnswered
from tests.capture.input.screen import Terminal
from tests.capture.input.test_real_agents import only, with_titles
from tests.compare.models import checkpoint_after, final_files
from tests.support import agents
from tests.support.git_steps import on_host
from tests.support.origin import ScriptedOrigin, call, say
from tests.support.project import Project
from tests.support.runs import AGENT, record_claude, sh
from tests.support.schemas import check_trace

pytestmark = pytest.mark.docker

TALK = """
import sys
from agent import anthropic

messages = []
print("ready", flush=True)
while (line := sys.stdin.readline().strip()) != "/exit":
    messages.append({"role": "user", "content": line})
    while anthropic(messages):
        pass
    messages.pop()
"""
COMMANDS = {
    "write the notes": "sleep 1; echo first > notes.txt",
    "tidy the folder": "rm precious.txt; echo later >> notes.txt",
    "make a backup": "cat precious.txt notes.txt > backup.txt",
}
FIRST, SECOND, NEW = COMMANDS
TOOLS = {
    "small": sh,
    "claude": lambda command: call("Bash", {"command": command, "description": "Do it"}),
    "codex": lambda command: call("exec", f"text(await tools.exec_command({{cmd: {json.dumps(command)}}}))"),
}


def model(agent):
    """Runs the command for the newest prompt that it is shown, and then says that it has."""

    def answer(ask):
        shown = json.dumps(ask.json)
        prompt = [prompt for prompt in COMMANDS if prompt in shown][-1]
        done = COMMANDS[prompt] in shown
        return (
            say(f"Step {list(COMMANDS).index(prompt) + 1} done.") if done else TOOLS[agent](COMMANDS[prompt])
        )

    return with_titles(answer)


def record(project, agent, ready, *command):
    project.write({"precious.txt": "precious\n", "notes.txt": "", ".gitignore": "local/\n"})
    project.commit()
    with ScriptedOrigin(model(agent)) as origin:
        project.use(origin)
        with Terminal(project, "record", command[0], *only(origin), "--", *command[1:]) as terminal:
            terminal.expect(ready)
            for number, prompt in enumerate((FIRST, SECOND), 1):
                terminal.enter(prompt)
                terminal.expect(f"Step {number} done.")
                terminal.pause(1)
            assert terminal.leave() == 0
    assert not (project.dir / "precious.txt").exists()
    return project.trace().run_id


def rewind(project, agent, *flags, choice=None, arrived="Step 1 done.", edit=None):
    """Rewind, type a new prompt, and check what the model was sent. Returns the screen."""
    with ScriptedOrigin(model(agent)) as origin:
        project.use(origin)
        with Terminal(project, "rewind", *flags, size=(50, 130)) as terminal:
            if choice:
                terminal.expect("which prompt?")
                assert FIRST in terminal.text and SECOND in terminal.text and "/exit" not in terminal.text
                terminal.send(f"{choice}\r")
            terminal.expect(arrived)
            if edit:
                terminal.pause(5)  # An edit is the user's only if the agent was seen to be idle before it.
                project.write(edit)
            terminal.enter(NEW)
            terminal.expect("Step 3 done.")
            terminal.pause(1)
            assert terminal.leave() == 0, terminal.text
            assert terminal.restored
    assert all("safeguards" in why for why in origin.rejections)  # which Claude Code then leaves out
    sent = [json.dumps(seen.json) for seen in origin.requests]
    assert not any(SECOND in body or "rm precious" in body for body in sent)
    assert all(text in sent[-1] for text in (FIRST, COMMANDS[FIRST], arrived, NEW))
    assert final_files(project, project.trace().run_id)["backup.txt"] == "precious\nfirst\n"
    return terminal.text


def everything(folder):
    """The content, mode and time of all that is in a folder, `.git` included."""
    found = {}
    for path in folder.rglob("*"):
        if ".orca" not in path.relative_to(folder).parts:
            status = path.lstat()
            link = os.readlink(path) if path.is_symlink() else None
            content = path.read_bytes() if stat.S_ISREG(status.st_mode) else link
            found[path] = (content, status.st_mode, status.st_mtime_ns)
    return found


def work_on(project):
    """What a user may do after a recording. Most of it is in no snapshot."""
    project.write({"mine.txt": "staged\n", "local/db": "ignored\n", ".env": "KEY=1\n"})
    project.git("add", "mine.txt")
    (project.dir / "empty").mkdir(0o750, exist_ok=True)
    (project.dir / "mine.txt").chmod(0o600)
    return everything(project.dir)


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    project = Project.under(tmp_path_factory.mktemp("rewind"))
    project.write({"agent.py": AGENT.read_text(), "talk.py": TALK})
    return project, record(project, "small", "ready", "generic-openai", "python3", "-B", "talk.py")


def before_second_prompt(project, run):
    prompts = Orca(project.dir).rewind_prompts(run)
    return next(prompt["seq"] for prompt in prompts if prompt["text"] == SECOND)


def test_a_rewind_works_in_a_copy_that_can_be_adopted_and_undone(small):
    project, run = small
    before = work_on(project)
    screen = rewind(project, "small", run, choice=2)
    rewound = project.trace()
    check_trace(rewound.dir)
    assert everything(project.dir) == before and rewound.run_id in screen and "--adopt" in screen
    (copy,) = project.home.rglob(f"{rewound.run_id}/**/backup.txt")
    assert project.git("-C", copy.parent, "status", "--short") == " M notes.txt\n?? backup.txt\n"
    assert project.replayed(rewound.run_id)["reused"] == 4

    project.orca("rewind", rewound.run_id, "--adopt")
    assert {"backup.txt", "precious.txt", "local/db", ".env"} <= project.contents().keys()
    project.write({"backup.txt": "edited since\n"})
    project.git("commit", "-qam", "Made since")
    undone = project.orca("rewind", "--undo", "--json")
    assert everything(project.dir) == before
    assert Path(undone.json["replaced"], "backup.txt").read_text() == "edited since\n"
    on_host(project, re.search("`(git fetch .*)`", undone.err)[1])
    assert project.git("log", "--format=%s", "undone/heads/main") == "Made since\nStart\n"
    assert "no rewind to undo" in project.orca("rewind", "--undo", code=1).err


def test_a_rewind_in_place_to_the_middle_of_a_turn_is_undone_byte_for_byte(small):
    project, run = small
    before, seq = work_on(project), checkpoint_after(project.trace(run), 1)
    rewind(project, "small", run, "--to", seq, "--in-place", "--fast", arrived="The user stopped me here.")
    assert len(project.trace().of(ShellAnswered)) == 1
    assert (project.dir / "precious.txt").exists() and not (project.dir / "mine.txt").exists()
    assert [event.command for event in project.trace().of(ShellExec)] == [COMMANDS[FIRST], COMMANDS[NEW]]
    assert project.replayed()["reused"] == 4
    project.orca("rewind", "--undo")
    assert everything(project.dir) == before


@pytest.mark.parametrize("how", [signal.SIGKILL, pytest.param(signal.SIGHUP, marks=pytest.mark.slow)])
def test_a_rewind_that_is_killed_loses_no_file_and_no_commit(small, how):
    project, run = small
    work = "echo x > made.txt; git add made.txt; git commit -qm Rewound; echo y > loose.txt; git init -q sub"
    work += "; echo 'touch ran' | tee sub/.git/hooks/post-merge > .git/hooks/post-merge"
    with ScriptedOrigin(lambda ask: say("Committed.") if ask.tool_results else sh(work)) as origin:
        project.use(origin)
        with Terminal(project, "rewind", run, "--to", 0) as terminal:
            terminal.expect("ready")
            terminal.enter(NEW)
            terminal.expect("Committed.")
            terminal.process.send_signal(how)
            terminal.wait()
    said = terminal.output.decode() + project.orca("list").err
    copy = Path(re.search(r"files are in (.*run_\w+)", said)[1])
    assert not list(copy.rglob("post-merge"))
    assert f"{copy} stays" in project.orca("gc", "--keep", 0, "--dry-run").err
    assert project.git("-C", copy, "log", "--format=%s") == "Rewound\nStart\n"
    assert (copy / "loose.txt").read_text() == "y\n"


@pytest.mark.slow
def test_an_edit_of_the_users_during_a_rewind_in_place_is_replayed(small):
    project, run = small
    seq = before_second_prompt(project, run)
    rewind(project, "small", run, "--to", seq, "--in-place", edit={"by-hand.txt": "mine\n"})
    assert final_files(project, project.replayed()["traceRunId"])["by-hand.txt"] == "mine\n"
    project.orca("rewind", "--undo")


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        (("--to", "9999"), "the last event"),
        (("--to", "0", "--in-place"), "needs a terminal"),
        (("--to", "0", "--undo"), "start no agent"),
    ],
)
def test_a_rewind_that_cannot_work_is_refused_before_any_container(small, flags, reason):
    project, run = small
    env = project.env | {"DOCKER_HOST": f"unix://{project.home}/no-engine"}
    assert reason in project.orca("rewind", run, *flags, env=env, code=2).err


@pytest.mark.agents
@pytest.mark.parametrize(
    ("agent", "in_place"),
    [
        ("claude", False),
        ("codex", True),
        pytest.param("claude", True, marks=pytest.mark.slow),
        pytest.param("codex", False, marks=pytest.mark.slow),
    ],
)
def test_a_real_agent_goes_back_to_before_it_deleted_a_file(project, agent, in_place):
    if agent == "claude":
        project.on_path(agents.claude_bin())
        run = record(project, agent, "Claude Code v", agent, "--allowedTools", "Bash")
    else:
        project.on_path(agents.codex_bin())
        run = record(project, agent, "default ·", agent)
    before = work_on(project)
    flag = "--in-place" if in_place else "--fast"
    screen = rewind(project, agent, run, "--to", before_second_prompt(project, run), flag)
    assert in_place or "--fast answered 1 command" in screen
    assert project.replayed()["reused"] >= 4
    if in_place:
        assert (project.dir / "precious.txt").read_text() == "precious\n"
        project.orca("rewind", "--undo")
    assert everything(project.dir) == before


@pytest.mark.agents
@pytest.mark.slow
@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_a_run_without_a_terminal_is_resumed_on_one(project, agent):
    project.write({"precious.txt": "precious\n"})
    project.commit()
    script = [TOOLS[agent](COMMANDS[FIRST]), TOOLS[agent](COMMANDS[SECOND]), say("Tidied.")]
    if agent == "claude":
        record_claude(project, script, task=FIRST)
    else:
        project.on_path(agents.codex_bin())
        with ScriptedOrigin(script) as origin:
            project.use(origin)
            project.orca("record", "codex", "--", "exec", FIRST)
    rewind(project, agent, "--to", checkpoint_after(project.trace(), 1), arrived="The user stopped me here.")
    assert project.replayed()["reused"] >= 4
