"""Note what the agent changes in its HOME and its private git folders, which no snapshot holds."""

import posixpath
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from orca.base.errors import OrcaError
from orca.capture.capture import Capture
from orca.trace.notes import PrivateChanged


class PrivateFilesCapture(Capture):
    """It is set up once orca has filled HOME, and cleaned up once every process has ended."""

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Have the supervisor list the folders before and after."""
        context, sandbox = self.context, self.context.sandbox
        own = posixpath.join(context.launch.workdir, ".git")  # the agent may run `git init`
        gits = {folder: posixpath.join(at, ".git") for at, folder in context.git_folders.items()}
        names = {sandbox.home: "~", own: ".git"} | gits
        for folder in names:
            await sandbox.watch(folder, skip=[] if folder == sandbox.home else ["objects"])
        try:
            yield
        finally:
            await self._note_changes(names)

    async def _note_changes(self, names: dict[str, str]) -> None:
        count, home, git, unwatched = 0, dict[str, str](), dict[str, str](), list[str]()
        for folder, name in names.items():
            try:
                found = await self.context.sandbox.changes(folder)
            except OrcaError:  # the sandbox is gone
                unwatched.append(name)
                continue
            count += found.total
            (home if name == "~" else git).update(
                (f"{name}/{path}", how) for path, how in found.paths.items()
            )
            unwatched += (f"{name}/{path}".rstrip("/") for path in found.unwatched)
        if count or unwatched:
            self.recorder.write(PrivateChanged(count=count, home=home, git=git, unwatched=unwatched))
