"""Record the date that each git command was given, and give it the same date in a replay.

A commit's id is a hash over its dates, so this makes the ids of a replay equal to the recorded ones.
sandbox/shims/git stands in for git, and shares a folder in the sandbox with this module:

    workdir     the path of the project
    log/used    a line `KEY SECONDS ZONE` for each command, which the shim appends
    KEY         in a replay, the recorded dates for this key
    live        present once a fork has gone live, when dates are the present time again
"""

import os
import posixpath
import re
import shlex
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, suppress

from orca.base.dirs import bundled
from orca.base.errors import OrcaError
from orca.capture.capture import Capture, CaptureContext
from orca.record.flow import ModelFlow
from orca.runtime.rootfs import REAL_SHELLS, SYSTEM_GIT
from orca.trace.notes import GitDates
from orca.trace.reader import Trace

MAX_LOG = 4 << 20
"""The most bytes of the log that are read, which is about 100,000 commands."""
MAX_KEYS = 200
_LINE = re.compile(r"^((?:project|elsewhere)\.[a-z-]{1,40}) (\d{1,12} [+-]\d{4})$", re.MULTILINE | re.ASCII)


class GitDateCapture(Capture):
    """Writes the shim's new log lines as a note, before each model request and at the end."""

    def __init__(self, context: CaptureContext) -> None:
        super().__init__(context)
        self._folder = posixpath.join(posixpath.dirname(context.sandbox.home), "git-dates")
        self._written = 0
        self._is_replaying = context.parent is not None

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Give the shim its folder, and put it before a git that the image has not replaced with it."""
        context = self.context
        files = {"workdir": os.fsencode(context.launch.workdir) + b"\n", "log/used": b""}
        if context.parent:
            files |= _queues(context.parent.trace)
        git = await context.sandbox.which("git")
        if git and not (context.options.sandbox and git == SYSTEM_GIT):
            files["bin/git"] = self._shim_for(git)
            context.launch.env["PATH"] = f"{self._folder}/bin:{context.launch.env['PATH']}"
        context.launch.files |= {f"{self._folder}/{name}": data for name, data in files.items()}
        try:
            yield
        finally:
            await self._write_new_lines()

    async def before_request(self, flow: ModelFlow) -> None:
        """Record the dates of the last turn. From a fork's first live request on, stop giving old ones."""
        await self._write_new_lines()
        if self._is_replaying and flow.source_seq is None:
            self._is_replaying = False
            await self.context.sandbox.write_files({f"{self._folder}/live": b""})

    async def _write_new_lines(self) -> None:
        with suppress(OrcaError):  # the run notices by itself that the sandbox is lost
            log = (await self.context.sandbox.read_files(f"{self._folder}/log", MAX_LOG)).get("used", b"")
            lines = [found[0] for found in _LINE.finditer(log[self._written :].decode(errors="replace"))]
            self._written = max(self._written, len(log))
            if lines:
                self.recorder.write(GitDates(count=len(lines)), payload="\n".join(lines))

    def _shim_for(self, git: str) -> bytes:
        script = (bundled("sandbox") / "shims" / "git").read_text()
        if not self.context.options.sandbox:
            script = script.replace(f"#!{REAL_SHELLS}/sh", "#!/bin/sh")
        script = script.replace(f"'{REAL_SHELLS}/git'", shlex.quote(git))
        return os.fsencode(script.replace("'/run/orca/git-dates'", shlex.quote(self._folder)))


def _queues(trace: Trace) -> dict[str, bytes]:
    """For each key, the line of shell that passes its recorded dates to the shim."""
    dates = defaultdict(list)
    for key, date in _recorded_dates(trace):
        dates[key].append(date)
    return {key: shlex.join(["_orca_pick", *dates[key]]).encode() for key in list(dates)[:MAX_KEYS]}


def _recorded_dates(trace: Trace) -> Iterator[tuple[str, str]]:
    for note in trace.of(GitDates):
        text = trace.payload(note)
        yield from _LINE.findall(text if isinstance(text, str) else "")
