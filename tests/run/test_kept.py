"""Dependencies and ignored files are kept, so that a run replays after the project has lost them."""

import os
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from orca import Orca
from orca.trace.events import ToolResultEvent
from orca.trace.notes import IgnoredChanged
from orca.workspace.kept.sets import KeptFiles
from tests.support import agents
from tests.support.origin import ScriptedOrigin, call, say
from tests.support.project import Project
from tests.support.runs import record_agent, sh

pytestmark = pytest.mark.docker

TOKEN = "correct-horse-battery"
STEPS = {
    "module": ".venv/bin/python -B -c 'import dependency; print(dependency.X)'",
    "before": ".venv/bin/python -B -c 'import later' 2>&1 | tail -1",
    "install": "echo 'Y = 7' > $(echo .venv/lib/*/site-packages)/later.py",
    "after": ".venv/bin/python -B -c 'import later; print(later.Y)'",
    "ignored": "cat dist/version.txt notes.local node_modules/pad/index.js",
    "times": "stat -c '%a %Y' dist/version.txt dist source.txt",
    "template": "echo PORT=2 >> .env.example; cat .env.example",
    "changes": "echo 2.0 > dist/version.txt; rm notes.local; echo x > dist/new; echo A=1 > .env.test",
}


def results(project, run):
    trace = project.trace(run)
    return dict(zip(STEPS, map(trace.payload, trace.of(ToolResultEvent)), strict=True))


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    """One recording, after which the user rewrites or deletes all that it depended on."""
    project = Project.under(tmp_path_factory.mktemp("kept"))
    ignore = ".venv\nnode_modules\ndist\n*.local\n.env*\n!.env.example\n"
    project.write({".gitignore": ignore, "source.txt": "", ".env.example": "PORT=1\n"})
    project.commit()
    subprocess.run(["/usr/bin/python3", "-m", "venv", "--without-pip", project.dir / ".venv"], check=True)
    module = next((project.dir / ".venv/lib").glob("*/site-packages")) / "dependency.py"
    module.write_text("X = 41\n")
    project.write(
        {"dist/version.txt": "1.0\n", "notes.local": "note\n", "node_modules/pad/index.js": "pad\n"}
    )
    project.write({".env": f"API_TOKEN={TOKEN}\n", "dist/.env": f"A={TOKEN}\n", "dist/app.js": TOKEN[::-1]})
    (project.dir / "dist/version.txt").chmod(0o640)
    for seconds, name in enumerate(("source.txt", "dist/version.txt", "dist"), 1000):
        os.utime(project.dir / name, (seconds, seconds))
    done = record_agent(project, [*map(sh, STEPS.values()), say("Done.")]).json
    with module.open("r+") as file:
        file.write("X = 99\n")
    shutil.rmtree(project.dir / "node_modules")
    return SimpleNamespace(project=project, run=done["runId"], warnings=done["warnings"])


def test_a_replay_gets_dependencies_and_ignored_files_as_they_were(recording):
    project, then = recording.project, results(recording.project, recording.run)
    assert recording.warnings == []
    assert (then["module"], then["after"]) == ("exit 0\n41\n", "exit 0\n7\n")
    assert "No module named 'later'" in then["before"]
    assert then["ignored"] == "exit 0\n1.0\nnote\npad\n"
    assert then["times"] == "exit 0\n640 1001\n755 1002\n644 1000\n"
    assert then["template"] == "exit 0\nPORT=1\nPORT=2\n"

    rewritten = project.replayed(recording.run)
    assert (results(project, rewritten["traceRunId"]), rewritten["leftOut"]) == (then, [])

    # A replay of the replay: it has inherited the files, and the first wrote nothing into the store.
    shutil.rmtree(project.dir / ".venv")
    assert results(project, project.replayed(rewritten["traceRunId"])["traceRunId"]) == then


def test_changes_outside_the_snapshots_are_noted_by_name(recording):
    (note,) = recording.project.trace(recording.run).of(IgnoredChanged)
    assert note.ignored == {"notes.local": "deleted", "dist/new": "added", "dist/version.txt": "modified"}
    assert note.secret == {".env.test": "added"}
    assert [(os.path.basename(path), how) for path, how in note.dependencies.items()] == [
        ("later.py", "added")
    ]
    assert "+PORT=2" in recording.project.orca("diff", recording.run, "--json").json["patch"]


def test_claude_code_gets_its_ignored_permission_rules_as_they_were(project):
    rules = '{"permissions": {"allow": ["Bash(python3 check.py)"]}}'
    project.write({".gitignore": "*.local.json\n", ".claude/settings.local.json": rules})
    project.write({"check.py": "print('allowed')"})
    project.on_path(agents.claude_bin())
    with ScriptedOrigin([call("Bash", {"command": "python3 check.py"}), say("Done.")]) as origin:
        project.use(origin)
        run = project.orca("record", "claude", "--json", "--", "-p", "Check it").json["runId"]
    shutil.rmtree(project.dir / ".claude")
    project.orca("export", run, "--format", "bundle", "--complete", "-o", "../run.zip")
    replay = project.trace(project.replayed(run)["traceRunId"])
    assert [replay.payload(result) for result in replay.of(ToolResultEvent)] == ["allowed"]

    # No tool call names the file. The bundle has it because the agent opened it.
    (project.dir.parent / "elsewhere").mkdir()
    imported = Orca(project.dir.parent / "elsewhere").import_run("../run.zip")
    carried = KeptFiles(Path(imported["runDir"]), own=False).read("ignored")
    assert carried == {b".claude/settings.local.json": rules.encode()}


def test_past_the_limit_the_recording_and_its_replay_say_what_is_left_out(project):
    project.write({".gitignore": "data\ndist\n", "data/big": "x" * (2 << 20), "dist/small": "small\n"})
    done = record_agent(project, [sh("cat dist/small"), say("Done.")], "--keep-limit", "1m")
    assert done.json["warnings"] == ["kept.left_out"]
    assert "data (over --keep-limit)" in done.err
    shutil.rmtree(project.dir / "dist")
    replay = project.orca("replay", "--json")
    assert (replay.json["reproduced"], replay.json["leftOut"]) == (True, ["data"])
    assert "no kept copy of data (over --keep-limit)" in replay.err


def test_a_template_is_an_ordinary_file_for_a_stranger_too(project, tmp_path):
    project.write({".gitignore": ".env\n", ".env.example": "PORT=1\n", ".env": f"API_TOKEN={TOKEN}\n"})
    record_agent(project, [sh(STEPS["template"]), say("Done.")])
    project.orca("export", "--format", "bundle", "-o", tmp_path / "run.zip")
    folder = Path(
        Project.under(tmp_path / "stranger").replayed(tmp_path / "run.zip", "--worktree")["worktree"]
    )
    assert (folder / ".env.example").read_text() == "PORT=1\nPORT=2\n" and not (folder / ".env").exists()
