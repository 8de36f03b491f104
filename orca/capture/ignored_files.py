"""Keep the dependencies and ignored files that a run starts with, and note which it opens or changes."""

import asyncio
import os
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from itertools import islice

from orca.base.options import keep_limit_of
from orca.capture.capture import Capture, CaptureContext
from orca.capture.file_history import FileCapture
from orca.trace.notes import IgnoredChanged, NotKept
from orca.workspace import nofollow
from orca.workspace.history import keep_history
from orca.workspace.ignored.keeping import DEPENDENCIES, IGNORED, SECRET, IgnoredChange, IgnoredFiles
from orca.workspace.ignored.secrets import secret_values
from orca.workspace.ignored.survey import Survey, survey
from orca.workspace.kept.sets import KeptFiles

MAX_NAMED = 500
"""The most paths that a note lists, for each kind of file."""


class IgnoredFilesCapture(Capture):
    """Covers what the snapshots of `files` leave out. It is set up after the first snapshot."""

    def __init__(self, context: CaptureContext, files: FileCapture) -> None:
        super().__init__(context)
        self._files = files

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Keep the files before the agent starts, and note its changes once it has ended."""
        with nofollow.explained("list the ignored files"):
            ignored = await asyncio.to_thread(self._start)
        if left_out := self.context.start_state.left_out:
            self.recorder.write(NotKept(count=len(left_out), paths=dict(islice(left_out.items(), MAX_NAMED))))
        self._files.after_last.append(lambda: self._note_changes(ignored))
        with self._noting_opens(ignored):
            yield

    @contextmanager
    def _noting_opens(self, ignored: IgnoredFiles) -> Iterator[None]:
        if (watch := ignored.watch_opens()) is None:
            yield
            return
        loop = asyncio.get_running_loop()
        loop.add_reader(watch.descriptor, watch.drain)
        try:
            yield
        finally:
            loop.remove_reader(watch.descriptor)
            with closing(watch), suppress(OSError):  # Without the list, an export says that it lacks it.
                watch.save(self.recorder.writer.dir)

    def _start(self) -> IgnoredFiles:
        context = self.context
        ignored = IgnoredFiles(context.folder, self._survey(), self._files.paths())
        kept = KeptFiles(self.recorder.writer.dir, own=context.permissions.keeps_grants)
        if context.parent is None or context.in_place:
            budget = ignored.keep(kept, context.start_state, keep_limit_of(context.options))
            keep_history(kept, context.start_state, budget)
            # Keeping also meets the `.env` files inside ignored folders. A replay knows their values too.
            for value in secret_values(context.folder, context.start_state.secrets):
                self.recorder.redactor.know(value, "env")
        else:
            kept.inherit(context.parent.kept)
        ignored.watch()
        return ignored

    def _survey(self) -> Survey:
        return survey(self.context.folder, self._files.outer_ignores())

    async def _note_changes(self, ignored: IgnoredFiles) -> None:
        with nofollow.explained("list the ignored files"):
            found = await asyncio.to_thread(
                lambda: list(ignored.changes(self._survey(), self._files.paths()))
            )
        if found or ignored.unwatched:
            found.sort(key=lambda change: "__pycache__/" in change.path)
            note = IgnoredChanged(
                count=len(found),
                ignored=_named(found, IGNORED),
                secret=_named(found, SECRET),
                dependencies=_named(found, DEPENDENCIES),
                unwatched=sorted(map(os.fsdecode, ignored.unwatched))[:MAX_NAMED],
            )
            self.recorder.write(note)


def _named(changes: list[IgnoredChange], kind: str) -> dict[str, str]:
    return dict(islice(((each.path, each.status) for each in changes if each.kind == kind), MAX_NAMED))
