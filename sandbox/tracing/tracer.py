"""Put the filter on the agent, answer its calls in a thread, and send the rows to the host.

The thread is in the supervisor because the agent cannot kill PID 1. It never writes to the channel, so a
slow host does not hold up the agent's calls.
"""

from __future__ import annotations

import _thread
import errno
import resource
import socket
import time
from collections.abc import Callable
from contextlib import suppress

from ..channel import MESSAGE, Channel
from ..loop import Loop
from . import seccomp
from .observer import Observer
from .table import Table, kernel_keeps_status

TICK_SECONDS = 1.0
STUCK_TICKS = 5
BATCH_BYTES = 256 << 10


class Tracer:
    """Traces one program and all its descendants. Raises `OSError` if this system cannot."""

    def __init__(
        self,
        loop: Loop,
        channel: Channel,
        folder: str,
        name_of: Callable[[str], str | None],
        watch: list[str],
    ) -> None:
        if reason := seccomp.why_unsupported():
            raise OSError(errno.ENOSYS, reason)
        self._loop, self._channel, self._watch = loop, channel, watch
        status_is_kept = kernel_keeps_status()
        self.table = Table(status_is_kept)
        self.observer = Observer(self.table, folder, name_of)
        calls = ["execve", "execveat", "connect", "socketcall", *(["open", "openat"] if watch else [])]
        # A signal can interrupt a paused call, which no program expects of exit_group. So avoid pausing it.
        self._filter = seccomp.program(calls if status_is_kept else [*calls, "exit"])
        self._ours, self.handover = socket.socketpair()
        self._current: seccomp.Call | None = None
        loop.before_urgent.append(self.flush)

    def install(self) -> None:
        """In the forked child, just before exec: install the filter, and send the parent its descriptor."""
        try:
            fd = seccomp.install(self._filter)
        except OSError as error:
            self.handover.send(f"the kernel refused the seccomp filter: {error.strerror}".encode())
        else:
            socket.send_fds(self.handover, [b"installed"], [fd])

    def listen(self) -> None:
        """In the parent, after the fork: start to answer the child's calls."""
        self.handover.close()
        with self._ours:
            said, fds, _, _ = socket.recv_fds(self._ours, 256, 1)
        if not fds:
            self.table.stop(said.decode() or "the agent did not start")
            return
        with suppress(OSError, ValueError):  # The table holds a descriptor for each running process.
            resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
        try:
            self.observer.watch(self._watch)
        except OSError as error:
            self.table.stop(f"{error.filename} cannot be watched: {error.strerror}")
        listener = seccomp.Listener(fds[0])
        _thread.start_new_thread(self._answer, (listener,))
        _thread.start_new_thread(self._stand_by, (listener,))

    def flush(self) -> None:
        """Send the rows so far, in messages, which only the supervisor can send."""
        for rows in self.table.take(BATCH_BYTES):
            self._channel.send(MESSAGE, 0, f'{{"event": "traced", "rows": {rows}}}'.encode())

    def _answer(self, listener: seccomp.Listener) -> None:
        while call := listener.receive():
            self._current = call
            try:
                if not self.table.stopped:
                    self.observer.observe(call)
            except Exception as error:
                # Most `OSError`s mean that the call is about to fail, or that the caller was killed.
                if not isinstance(error, OSError) or error.errno in (errno.EMFILE, errno.ENOSYS, errno.EPERM):
                    self.table.stop(f"it failed: {error!r}")
            self._current = None
            listener.resume(call)

    def _stand_by(self, listener: seccomp.Listener) -> None:
        """Flush now and then. Take over if the first thread is stuck, as on a file system that hangs."""
        call, ticks = None, 0
        while call is None or ticks < STUCK_TICKS:
            time.sleep(TICK_SECONDS)
            self._loop.soon(self.flush)
            call, ticks = self._current, ticks + 1 if self._current is call else 0
        self.table.stop(f"it was stuck on a call to {call.name}")
        self._loop.soon(self.flush)
        listener.resume(call)
        self._answer(listener)
