"""The agent's own conversations, carried from one recording to the next.

Each run has a fresh HOME, so they wait in the user's state folder, as the agent wrote them. A run that
resumes one keeps a redacted copy in its trace, and its replays get that copy and nothing else.
"""

import hashlib
import json
import os
import posixpath
import re
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from orca.adapters.sessions import ANY, LATEST, SESSION_ID, Sessions
from orca.base.dirs import state_dir
from orca.base.errors import OrcaError
from orca.base.files import write_private
from orca.base.log import Log
from orca.redact.restoration import restore
from orca.replay.stored_run import StoredRun
from orca.run.context import Run
from orca.runtime.terminal import has_terminal

RULE = "session"
MAX_SIZE = 64 << 20
"""Of what one run is given, and of what it may add."""
_PROJECT = "/{project}/"
_TIME = re.compile(rb'"timestamp":"([\dT:.-]{19,30})')

Files = Mapping[str, bytes]


@asynccontextmanager
async def carry_sessions(run: Run) -> AsyncIterator[None]:
    """Give the agent the conversation that it asks for, and keep those of a recording."""
    plan, sessions = run.plan, run.plan.adapter.sessions
    if sessions is None:
        yield
    elif plan.parent:
        files = _from_trace(plan.parent, sessions)
        run.launch.files |= files
        _write_down(run, files)
        yield
    else:
        shelf = shelves_of(Path(plan.workdir)) / plan.adapter.id
        wanted = sessions.resumed(plan.argv[1:])
        given = _from_shelf(shelf, wanted) if wanted else {}
        run.launch.files |= given
        if wanted != ANY:
            _write_down(run, given)
        try:
            yield
        finally:
            touched = await _shelve(run, sessions, shelf, given)
            if wanted == ANY:  # only now is it known which; the others are none of this run's business
                _write_down(run, {path: data for path, data in given.items() if id_of(path) in touched})
            if len(touched) == 1 and run.io.interactive and has_terminal():  # its own advice finds nothing
                command = f"orca record {plan.argv[0]} -- {sessions.resume} {min(touched)}"
                run.io.log(Log("info", "session.kept", f"to resume this session, run `{command}`"))


def shelves_of(project: Path) -> Path:
    """Where a project's conversations wait, in a folder for each agent."""
    return state_dir() / "sessions" / hashlib.sha256(bytes(project)).hexdigest()[:32]


def _from_shelf(shelf: Path, wanted: str) -> Files:
    """The files of the wanted conversations, oldest first. Past the limit the oldest are left out."""
    paths = sorted(
        (path for path in shelf.rglob("[!.]*") if path.is_file()), key=lambda p: p.stat().st_mtime_ns
    )
    names = [str(path.relative_to(shelf)) for path in paths]
    if wanted == LATEST and names:
        wanted = id_of(names[-1])
    files, room = {}, MAX_SIZE
    for name in reversed(names):
        if wanted in (ANY, id_of(name)) and (room := room - (shelf / name).stat().st_size) >= 0:
            files[name] = (shelf / name).read_bytes()
    if room < 0 and wanted != ANY:
        raise OrcaError(f"the conversation {wanted} is over {MAX_SIZE >> 20} MiB", "start a new one")
    return dict(reversed(files.items()))


async def _shelve(run: Run, sessions: Sessions, shelf: Path, given: Files) -> set[str]:
    """Keep what the agent wrote, the latest last. Returns the ids of those conversations."""
    touched = set()
    try:
        folder = posixpath.join(run.sandbox.home, sessions.folder)
        files = await run.sandbox.read_files(folder, 2 * MAX_SIZE)
        for name in sorted(files, key=lambda name: max(_TIME.findall(files[name]), default=b"")):
            path = posixpath.join(sessions.folder, name)
            if id_of(path) and files[name] != given.get(path):
                touched.add(id_of(path))
                shelf.parent.parent.mkdir(0o700, parents=True, exist_ok=True)
                write_private(shelf / path, files[name])
                os.utime(shelf / path, ns=(time.time_ns(),) * 2)  # the kernel's own stamps are too coarse
    except (OrcaError, OSError, ValueError) as error:
        run.recorder.warn(f"this conversation cannot be resumed: {error}")
    return touched


def _write_down(run: Run, files: Files) -> None:
    for path, data in files.items():
        lines = [_record_in(line) for line in data.decode(errors="replace").split("\n")]
        named = path.replace(_folder_for(run.plan.workdir), _PROJECT)  # a scrub can change the workdir
        records = lines if path.endswith(".jsonl") else [data.decode(errors="replace")]
        run.recorder.event("note", "orca", attrs={"rule": RULE, "path": named}, payload=records)


def _record_in(line: str) -> Any:
    """As JSON, so that the redactor knows a signature from a secret just as it does in a request."""
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        return line
    return record if isinstance(record, dict) else line


def _from_trace(parent: StoredRun, sessions: Sessions) -> Files:
    """A trace may name any path, and gets only those of a conversation."""
    files, room = {}, 2 * MAX_SIZE  # placeholders can be longer than their secrets
    for note in parent.trace.notes(RULE):
        path = note.text("path").replace(_PROJECT, _folder_for(parent.workdir), 1)
        records = parent.trace.payload(note)
        inside = path == posixpath.normpath(path) and path.startswith(f"{sessions.folder}/")
        if not (inside and path.isprintable() and id_of(path) and isinstance(records, list)):
            message = f"the conversation at seq {note.seq} of {parent.trace.run_id} is damaged"
            raise OrcaError(message, "get a fresh copy of the run")
        lines = (
            r if isinstance(r, str) else json.dumps(r, separators=(",", ":"), ensure_ascii=False)
            for r in records
        )
        if parent.secrets:
            lines = (restore(line, parent.secrets).text for line in lines)
        files[path] = "\n".join(lines).encode(errors="replace")
        if (room := room - len(files[path])) < 0:
            raise OrcaError(f"the conversations in {parent.trace.run_id} are over {2 * MAX_SIZE >> 20} MiB")
    return files


def _folder_for(workdir: str) -> str:
    """How Claude Code names a project's folder of conversations."""
    return f"/{re.sub('[^A-Za-z0-9]', '-', workdir)}/"


def id_of(path: str) -> str:
    """The first past `.agent/folder/project/`, since a project's name may look like one."""
    found = SESSION_ID.search(path.split("/", 3)[-1])
    return found[0] if found else ""
