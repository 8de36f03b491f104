"""Carry out a fork's --prompt and --with. A rerun of that fork repeats them from the notes in its trace."""

import hashlib
import os
import stat
from contextlib import suppress

from orca.base.errors import OrcaError
from orca.capture.capture import CaptureContext
from orca.capture.file_history import FileCapture
from orca.proxy.fork_editor import ForkEditor
from orca.record.flow import ModelFlow
from orca.replay.stored_run import StoredRun
from orca.run.changes import is_read_at_start, path_problem
from orca.run.plan import Plan
from orca.trace.events import FsSnapshot, ModelRequest
from orca.trace.notes import FileGiven, PromptGiven
from orca.workspace import nofollow

_START = -1


class ForkChanges:
    """Applies the plan's changes, and those that its parent was made with."""

    def __init__(self, plan: Plan, context: CaptureContext, editor: ForkEditor | None) -> None:
        self._plan, self._context, self._editor = plan, context, editor
        self._inherited = _notes_by_request(plan.parent) if plan.parent else {}

    def at_start(self) -> None:
        """Before the first snapshot: give the files that an agent reads only once, and note a new task."""
        changes, fork = self._plan.changes, self._plan.fork
        self._repeat_files(_START)
        for path, content in changes.files.items():
            if is_read_at_start(path) or not (fork and fork.has_prefix):
                self._give(path, content)
        if changes.prompt and fork and not fork.has_prefix:
            self._context.recorder.write(PromptGiven(line=changes.prompt, replaces_task=True))

    async def repeat(self, flow: ModelFlow) -> None:
        """Make the changes that the parent made just before the request that `flow` matches."""
        seq = flow.source_seq or 0
        for note in self._inherited.get(seq, ()):
            if isinstance(note, PromptGiven):
                self._say(flow, note.line)
        if self._repeat_files(seq):
            await self._snapshot()

    async def at_fork(self, flow: ModelFlow) -> None:
        """Make the plan's changes, at the first live request."""
        changes, fork = self._plan.changes, self._plan.fork
        folder = self._context.folder
        files = {p: c for p, c in changes.files.items() if nofollow.read_path(folder, os.fsencode(p)) != c}
        for path, content in files.items():
            self._give(path, content)
        if files:
            await self._snapshot()
        if changes.prompt and fork and fork.has_prefix:
            self._say(flow, changes.prompt)

    def _say(self, flow: ModelFlow, text: str) -> None:
        self._context.recorder.write(PromptGiven(line=text))
        if self._editor:
            self._editor.history.add_prompt(flow.document, text)

    def _repeat_files(self, seq: int) -> bool:
        notes = [note for note in self._inherited.get(seq, ()) if isinstance(note, FileGiven)]
        if not (self._plan.may_restore_files and self._plan.parent):
            return False
        for note in notes:
            self._give(note.path, _content(self._plan.parent, note))
        return bool(notes)

    def _give(self, path: str, content: bytes) -> None:
        """Put a file in place of whatever is at `path`. No link is followed."""
        if problem := path_problem(path):
            raise OrcaError(f"cannot put {path} in the workdir: {problem}")
        folder, name = os.path.split(os.fsencode(path))
        with (
            nofollow.explained(f"put {path} in the workdir", "orca follows no link there"),
            nofollow.opened(self._context.folder, folder, create=True) as parent,
        ):
            executable = content.startswith(b"#!")
            with suppress(FileNotFoundError):
                mode = os.lstat(name, dir_fd=parent).st_mode
                executable = bool(mode & stat.S_IXUSR) if stat.S_ISREG(mode) else executable
                os.unlink(name, dir_fd=parent)
            nofollow.write_path(parent, name, content, 0o777 if executable else 0o666)
        note = FileGiven(path=path, sha256=hashlib.sha256(content).hexdigest())
        self._context.recorder.write(note, payload=content.decode("latin-1"))

    async def _snapshot(self) -> None:
        if files := self._context.find(FileCapture):
            await files.take(corrected=True)


def _notes_by_request(run: StoredRun) -> dict[int, list[FileGiven | PromptGiven]]:
    """A fork's changes, by the seq of the request that followed them."""
    found: dict[int, list[FileGiven | PromptGiven]] = {}
    pending: list[FileGiven | PromptGiven] = []
    for event in run.trace.events:
        if isinstance(event, FileGiven | PromptGiven):
            (pending if event.turn else found.setdefault(_START, [])).append(event)
        elif isinstance(event, ModelRequest) and pending and not event.side:
            found[event.seq], pending = pending, []
    return found


def _content(run: StoredRun, note: FileGiven) -> bytes:
    """The file from the next snapshot, or else the note's redacted copy: a snapshot lacks ignored files."""
    tree = next((event.tree for event in run.trace.of(FsSnapshot) if event.seq > note.seq), "")
    if run.shadow.has(tree) and (content := run.shadow.read(tree, note.path)) is not None:
        return content
    return str(run.trace.payload(note) or "").encode("latin-1", "replace")
