"""Keep the agent's own session files from one recording to the next, so that it can resume a conversation.

Each run has a fresh HOME, so the files are saved in the user's state folder, as the agent wrote them. A run
that resumes a session keeps a redacted copy in its trace, and its replays get that copy and nothing else.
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
from orca.base.dirs import state_dir, write_private
from orca.base.errors import OrcaError
from orca.base.log import Log
from orca.capture.capture import Capture, CaptureContext
from orca.redact.restoration import restore
from orca.replay.stored_run import StoredRun
from orca.runtime.terminal import has_terminal
from orca.trace.notes import SessionFile

MAX_SIZE = 64 << 20
"""The most bytes that one run is given, and the most that it may add."""
_PROJECT = "/{project}/"
_TIME = re.compile(rb'"timestamp":"([\dT:.-]{19,30})')

Files = Mapping[str, bytes]


class SessionCapture(Capture):
    """Gives the agent the session that it asks for, and saves those that a recording writes."""

    def __init__(self, context: CaptureContext, sessions: Sessions) -> None:
        super().__init__(context)
        self._sessions = sessions

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Put the session files into the fresh HOME, and afterwards save what the agent added."""
        context, sessions = self.context, self._sessions
        if context.parent:
            files = _from_trace(context.parent, sessions)
            context.launch.files |= files
            self._record(files)
            yield
            return
        saved = saved_sessions_dir(Path(context.launch.workdir)) / context.adapter.id
        wanted = sessions.resumed(context.argv[1:])
        given = _from_saved(saved, wanted) if wanted else {}
        context.launch.files |= given
        if wanted != ANY:
            self._record(given)
        try:
            yield
        finally:
            touched = await self._save(saved, given)
            if wanted == ANY:  # only now is it known which one was resumed; the others stay out of the trace
                self._record({path: data for path, data in given.items() if id_of(path) in touched})
            if len(touched) == 1 and context.interactive and has_terminal():
                # The agent prints its own command for this, which would find nothing outside the sandbox.
                command = f"orca record {context.argv[0]} -- {sessions.resume} {min(touched)}"
                context.log(Log("info", "session.kept", f"to resume this session, run `{command}`"))

    async def _save(self, saved: Path, given: Files) -> set[str]:
        """Save the files that the agent wrote, the latest last. Returns the ids of those sessions."""
        touched = set()
        try:
            folder = posixpath.join(self.context.sandbox.home, self._sessions.folder)
            files = await self.context.sandbox.read_files(folder, 2 * MAX_SIZE)
            for name in sorted(files, key=lambda name: max(_TIME.findall(files[name]), default=b"")):
                path = posixpath.join(self._sessions.folder, name)
                if id_of(path) and files[name] != given.get(path):
                    touched.add(id_of(path))
                    saved.parent.parent.mkdir(0o700, parents=True, exist_ok=True)
                    write_private(saved / path, files[name])
                    os.utime(saved / path, ns=(time.time_ns(),) * 2)  # the kernel's own stamps are too coarse
        except (OrcaError, OSError, ValueError) as error:
            self.recorder.warn(f"this conversation cannot be resumed: {error}")
        return touched

    def _record(self, files: Files) -> None:
        for path, data in files.items():
            lines = [_record_in(line) for line in data.decode(errors="replace").split("\n")]
            named = path.replace(
                _folder_for(self.context.launch.workdir), _PROJECT
            )  # a scrub can change the workdir
            records = lines if path.endswith(".jsonl") else [data.decode(errors="replace")]
            self.recorder.write(SessionFile(path=named), payload=records)


def saved_sessions_dir(project: Path) -> Path:
    """Where a project's session files are saved, in a folder for each agent."""
    return state_dir() / "sessions" / hashlib.sha256(bytes(project)).hexdigest()[:32]


def _from_saved(saved: Path, wanted: str) -> Files:
    """The files of the wanted conversations, oldest first. Past the limit the oldest are left out."""
    paths = sorted(
        (path for path in saved.rglob("[!.]*") if path.is_file()), key=lambda p: p.stat().st_mtime_ns
    )
    names = [str(path.relative_to(saved)) for path in paths]
    if wanted == LATEST and names:
        wanted = id_of(names[-1])
    files, room = {}, MAX_SIZE
    for name in reversed(names):
        if wanted in (ANY, id_of(name)) and (room := room - (saved / name).stat().st_size) >= 0:
            files[name] = (saved / name).read_bytes()
    if room < 0 and wanted != ANY:
        raise OrcaError(f"the conversation {wanted} is over {MAX_SIZE >> 20} MiB", "start a new one")
    return dict(reversed(files.items()))


def _record_in(line: str) -> Any:
    """Parse a line as JSON, so that the redactor can tell a signature from a secret, as in a request."""
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        return line
    return record if isinstance(record, dict) else line


def _from_trace(parent: StoredRun, sessions: Sessions) -> Files:
    """The session files in a trace. A trace is untrusted, so a path that is not a session's is refused."""
    files, room = {}, 2 * MAX_SIZE  # placeholders can be longer than their secrets
    for note in parent.trace.of(SessionFile):
        path = note.path.replace(_PROJECT, _folder_for(parent.workdir), 1)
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
    """The session id in a path, after `.agent/folder/project/`, since a project's name may look like one."""
    found = SESSION_ID.search(path.split("/", 3)[-1])
    return found[0] if found else ""
