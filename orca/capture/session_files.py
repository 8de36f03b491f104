"""Keep, in the trace, a redacted copy of each earlier conversation that a run resumes.

Its replays get that copy and no other conversation. `orca.home` gives a recording the files, and saves them.
"""

import json
import os
import posixpath
import re
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from orca.adapters.claude_extras import project_name
from orca.adapters.sessions import Sessions
from orca.base.errors import OrcaError
from orca.base.log import Log
from orca.capture.capture import Capture, CaptureContext
from orca.home.bring_back import regular_files
from orca.home.conversations import MAX_SIZE, id_of
from orca.record.flow import ModelFlow
from orca.redact.restoration import restore
from orca.replay.stored_run import StoredRun
from orca.runtime.terminal import has_terminal
from orca.trace.notes import SessionFile
from orca.workspace import nofollow

_PROJECT = "/{project}/"
_MESSAGE_ID = re.compile(rb'"uuid": ?"([0-9a-f-]{36})"')
_HEAD = 1 << 20

Files = Mapping[str, bytes]


class SessionCapture(Capture):
    """Finds out which of the offered conversations the agent resumes, and gives a replay the same."""

    def __init__(self, context: CaptureContext, sessions: Sessions) -> None:
        super().__init__(context)
        self._sessions = sessions
        self._offered = context.offered
        self._unused = dict(context.offered.sizes)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Record the conversation that the command line names at once, and any other once it is used."""
        context, sessions = self.context, self._sessions
        if context.parent:
            files = _from_trace(context.parent, sessions)
            context.launch.files |= files
            self._record(files)
            yield
            return
        self._record_offered([self._offered.named])
        try:
            yield
        finally:
            written = self._written()
            self._record_offered({*map(id_of, written), *self._branched_from(written)})
            if len(ids := set(map(id_of, written))) == 1 and context.interactive and has_terminal():
                # The agent prints its own command for this, which would find nothing outside the sandbox.
                command = f"orca record {context.argv[0]} -- {sessions.resume} {min(ids)}"
                context.log(Log("info", "session.kept", f"to resume this session, run `{command}`"))

    async def before_request(self, flow: ModelFlow) -> None:
        """Look now too, so that a run that is killed later can still be replayed."""
        if self._unused and len(self._unused) == len(self._offered.sizes):
            self._record_offered(set(map(id_of, self._written())))

    def _written(self) -> list[str]:
        """The files that the agent has made or added to."""
        home, sizes = self._offered.home, self._offered.sizes
        files = regular_files(home, self._sessions.folder) if home else ()
        return [place for place, status in files if id_of(place) and status.st_size != sizes.get(place)]

    def _branched_from(self, written: list[str]) -> set[str]:
        """Branching a conversation leaves it unchanged. The new log names it, or repeats its messages."""
        new = [self._read(place) for place in written if place not in self._offered.sizes]
        found = set()
        for place in self._unused if new else ():
            first = _MESSAGE_ID.search(self._read(place)) if place.endswith(".jsonl") else None
            marks = [f'"forked_from_id":"{id_of(place)}"'.encode(), *([first[0]] if first else [])]
            if any(mark in log for mark in marks for log in new):
                found.add(id_of(place))
        return found

    def _record_offered(self, ids: Collection[str | None]) -> None:
        """Logs only grow, so the start of one is what the agent was given."""
        places = [place for place in self._unused if id_of(place) in ids]
        self._record({place: self._read(place, self._unused.pop(place)) for place in places})

    def _read(self, place: str, size: int = _HEAD) -> bytes:
        assert self._offered.home
        return _start_of(self._offered.home, place, size)

    def _record(self, files: Files) -> None:
        folder = f"/{project_name(self.context.launch.workdir)}/"
        for path, data in files.items():
            text = data.decode(errors="replace")
            records = list(map(_record_in, text.split("\n"))) if path.endswith(".jsonl") else [text]
            # The folder is not named, because a scrub can change the workdir.
            self.recorder.write(SessionFile(path=path.replace(folder, _PROJECT)), payload=records)


def _start_of(home: Path, place: str, size: int) -> bytes:
    folder, name = os.path.split(os.fsencode(place))
    try:
        with nofollow.opened(home, folder) as parent, open(nofollow.open_file(parent, name)[0], "rb") as file:
            return file.read(size)
    except OSError:
        return b""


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
        path = note.path.replace(_PROJECT, f"/{project_name(parent.workdir)}/", 1)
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
