"""Conversations that the bare agents have, with no orca: several prompts, a subagent and a compaction."""

import json
import time
from dataclasses import dataclass
from pathlib import Path

from orca.trace.events import FsSnapshot
from orca.workspace.snapshot_store import SnapshotStore
from tests.support.bare import bare_claude, bare_codex
from tests.support.origin import call, calls, say
from tests.support.project import Project
from tests.support.runs import CALC

PASSWORD = "correct horse battery"
PATCH = "*** Begin Patch\n*** Update File: calc.py\n@@\n-    return a - b\n+    return a + b\n*** End Patch"


@dataclass
class Story:
    """A project that has moved on since the log was written. `files` is what the agent left."""

    project: Project
    log: Path
    base: str
    files: dict


def begin(folder):
    """A repository with uncommitted work: an edit that the agent reads, and a file that stays as it is."""
    project = Project.under(folder)
    project.write(CALC | {".gitignore": "__pycache__/\n.env\n", "notes.md": "old\n"})
    project.commit()
    project.write(
        {"notes.md": "uncommitted\n", "draft.txt": "untracked\n", ".env": f'DB_PASSWORD="{PASSWORD}"\n'}
    )
    return project, project.git("rev-parse", "HEAD").strip()


def work_files(project):
    """The files that git would commit, by path."""
    paths = project.git("ls-files", "-zco", "--exclude-standard").split("\0")[:-1]
    return {path: (project.dir / path).read_bytes() for path in paths if (project.dir / path).is_file()}


def moved_on(project, log, base):
    files = work_files(project)
    time.sleep(1.01 - time.time() % 1)  # git dates by the second, so these must not fall in the log's first
    for number in range(3):
        project.write(
            {"calc.py": f"# version {number}\n", "notes.md": f"{number}\n", f"later{number}.txt": "x\n"}
        )
        project.git("add", "-A")
        project.git("commit", "-qm", f"Move on {number}")
    return Story(project, log, base, files)


def claude_story(folder, pins="claude"):
    project, base = begin(folder)
    calc, notes = str(project.dir / "calc.py"), str(project.dir / "notes.md")
    main = iter(
        [
            calls(("Read", {"file_path": calc}), ("Read", {"file_path": notes}), thinking="Look first."),
            call("Bash", {"command": "python3 check.py; cat .env; git status --short; git log --oneline"}),
            call("Edit", {"file_path": calc, "old_string": "a - b", "new_string": "a + b"}, "It subtracts."),
            call(
                "Agent",
                {"description": "Look", "prompt": "INSPECT calc.py", "subagent_type": "general-purpose"},
            ),
            call("Bash", {"command": "sleep 2; mktemp -d"}),
            lambda ask: call("Bash", {"command": f"ls -a {ask.tool_results[-1].strip()}"}),
            say("Fixed add()."),
            call("Bash", {"command": "cat draft.txt >> notes.md"}),
            say("Noted."),
        ]
    )

    def script(ask):
        if "Your task is to create a detailed summary" in ask.last_text:
            return say("<summary>We fixed add().</summary>")
        if "INSPECT" in ask.texts[0]:
            return [call("Bash", {"command": "cat calc.py"}), say("It adds.")]
        notified = ask.roles[-1] != "assistant" and "<task-notification>" in ask.last_text[-3000:]
        return say("Seen.") if notified and "Note it" not in ask.last_text else next(main)

    return moved_on(
        project, bare_claude(project, script, "Fix add()", "/compact", "Note it", pins=pins), base
    )


def codex_shell(ask, command, **options):
    """A command, in the form that this version's default model uses."""
    if "exec_command" in ask.tools:
        return call("exec_command", {"cmd": command}, **options)
    return call("exec", f"text(await tools.exec_command({json.dumps({'cmd': command})}))", **options)


def codex_story(folder, pins="codex"):
    project, base = begin(folder)
    spawn = [call("collaboration.spawn_agent", {"task_name": "look", "message": "INSPECT calc.py"})]
    main = iter(
        [
            lambda ask: codex_shell(ask, "cat notes.md", thinking="Look first."),
            lambda ask: codex_shell(
                ask, "python3 check.py 2>&1; cat .env; git status --short; git log --oneline"
            ),
            lambda ask: (
                call("apply_patch", PATCH, "It subtracts.")
                if "apply_patch" in ask.tools
                else call("exec", f"text(await tools.apply_patch({json.dumps(PATCH)}))", "It subtracts.")
            ),
            *(spawn if pins == "codex" else []),
            lambda ask: codex_shell(ask, "sleep 2"),
            say("Fixed add()."),
            lambda ask: codex_shell(ask, "cat draft.txt >> notes.md", usage=(900_000, 5)),
            say("Noted."),
        ]
    )
    subagent = iter([lambda ask: codex_shell(ask, "cat calc.py"), say("It adds.")])

    def script(ask):
        if "CHECKPOINT COMPACTION" in ask.last_text:
            return say("We fixed add().")
        return next(subagent if "x-openai-subagent" in ask.headers else main)

    return moved_on(project, bare_codex(project, script, "Fix add()", "Note it", pins=pins), base)


def final_files(project, run):
    """The files with which a run ended."""
    trace = project.trace(run)
    store = SnapshotStore(trace.dir / "fs")
    return {path: store.blob(blob) for path, _, blob in store.files(trace.of(FsSnapshot)[-1].tree)}
