"""Ways in which other recorders have failed their users, where no test of a single part shows the whole."""

import json

import pytest

from orca.trace.events import ToolCallEvent
from tests.capture.input.test_terminal import everything_in
from tests.compare.models import checkpoint_after
from tests.providers.test_logins import claude_login
from tests.support import agents
from tests.support.origin import ScriptedOrigin, call, say
from tests.support.project import Project
from tests.support.runs import CLAUDE_FLAGS, program, record_claude
from tests.support.watch import eventually, running

pytestmark = pytest.mark.docker


def test_redaction_takes_the_key_and_leaves_the_ids_and_signatures_that_a_fork_needs(project):
    key = "ghp_" + "q7Lm2Xv9" * 4 + "Tz4k"
    leak = call("Bash", {"command": f"echo {key} | wc -c"}, thinking="Count it.")
    run = record_claude(project, [leak, say("41.")]).json["runId"]
    trace = project.trace(run)
    assert key not in everything_in(trace)

    with ScriptedOrigin(say("Forked.")) as origin:  # it rejects an unpaired id and an altered signature
        project.use(origin)
        fork = ("--from", checkpoint_after(trace, 1), "--model", "claude-other")
        project.orca("replay", run, *fork)
    (seen,) = origin.requests
    assert seen.status == 200 and key not in everything_in(project.trace())
    (said,) = (message for message in seen.json["messages"] if message["role"] == "assistant")
    thinking, use = said["content"]
    assert thinking["signature"] in everything_in(trace)
    assert use["id"] == trace.of(ToolCallEvent)[0].attrs["tool_use_id"]
    assert key in use["input"]["command"]  # the model made it up, so the owner's fork has it as it was


def test_three_forks_at_once_share_a_login_and_spend_no_refresh_token(project):
    del project.env["ANTHROPIC_API_KEY"], project.env["OPENAI_API_KEY"]
    project.on_path(agents.claude_bin())
    login = claude_login(project.home / ".claude", "made-up-access")
    before = login.read_bytes()
    search = call("Bash", {"command": "cat ~/.claude/.credentials.json; printenv"})
    with ScriptedOrigin([search, say("Done.")], key="made-up-access") as origin:
        project.use(origin)
        project.orca("record", "claude", "--", "-p", "look", *CLAUDE_FLAGS)
        rows = project.orca("compare", "--models", "claude-other", "--repeat", 3, "--jobs", 3, "--json").json
    assert len({row["forkRunId"] for row in rows}) == 3
    assert [(seen.path.partition("?")[0], seen.status) for seen in origin.requests] == [
        ("/v1/messages", 200)
    ] * 8
    found = [text for seen in origin.requests if "claudeAiOauth" in (text := json.dumps(seen.json))]
    assert len(found) == 4 and not any("made-up-" in text for text in found)
    assert login.read_bytes() == before


def test_a_kill_under_a_snapshot_leaves_the_users_repositories_as_they_were(project, tmp_path):
    main = Project.under(tmp_path, "main")
    main.write({"README.md": "A project.\n"})
    main.commit()
    project.dir.rmdir()
    main.git("worktree", "add", "-qb", "other", project.dir)
    nested = Project.under(tmp_path, f"{project.dir.name}/vendor")
    nested.write({"lib.py": "VERSION = 1\n"})
    nested.commit()

    def git_files():
        paths = [project.dir / ".git", *(main.dir / ".git").rglob("*"), *(nested.dir / ".git").rglob("*")]
        return {path: path.read_bytes() for path in paths if path.is_file()}

    before = git_files()
    busy = """
        for number in range(5000):
            open(f"vendor/{number}.txt", "w").write(f"{number}\\n" * 100)
        ask("The snapshot of those begins as this arrives.")
    """
    with ScriptedOrigin(lambda _: process.kill() or say("Too late.")) as origin:
        project.use(origin)
        with running(project, "record", *program(project, busy)) as process:
            eventually(lambda: process.poll() is not None)
    assert len(origin.requests) == 1 and git_files() == before
    assert project.git("status", "--short", "README.md") == nested.git("status", "--short", "lib.py") == ""
