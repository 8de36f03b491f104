"""Capture a shell's output without changing what the agent receives."""

from __future__ import annotations

import _thread
import fcntl
import os
import select
import socket
import stat
import sys
import termios
from collections.abc import Callable
from contextlib import suppress

from .channel import CHUNK
from .excerpt import HALF, Excerpt


class Tap:
    """An output that is not captured: a terminal, a device, or a closed descriptor. The base of all taps."""

    seen = False
    replacement: int | None = None
    """What the shell writes to instead."""

    def __init__(self) -> None:
        self.excerpt = Excerpt()

    def shell_ended(self) -> None:
        """Note how much the shell had written when it exited."""

    def delivered(self) -> bool:
        """Whether the agent has all that was written before the shell ended."""
        return True


class FileTap(Tap):
    """A regular file. The shell writes to it directly, and the new part is read back."""

    seen = True

    def __init__(self, fd: int) -> None:
        super().__init__()
        self._reader = os.open(f"/dev/fd/{fd}", os.O_RDONLY | os.O_NONBLOCK)  # `fd` may be write-only.
        self._fd = fd
        self._start = self._position()

    def shell_ended(self) -> None:
        with suppress(OSError):
            size = max(0, self._position() - self._start)
            self.excerpt.add(os.pread(self._reader, min(size, 2 * HALF), self._start))
            if size > 2 * HALF:
                self.excerpt.add(os.pread(self._reader, HALF, self._start + size - HALF))
                self.excerpt.size = size
        os.close(self._reader)
        os.close(self._fd)

    def _position(self) -> int:
        if fcntl.fcntl(self._fd, fcntl.F_GETFL) & os.O_APPEND:
            return os.fstat(self._fd).st_size
        return os.lseek(self._fd, 0, os.SEEK_CUR)


class Relay(Tap):
    """A pipe or socket. The shell gets another of the same kind, which is copied until its last writer goes.

    That takes a thread: the agent shares the descriptor's flags, so it cannot be made non-blocking.
    """

    seen = True

    def __init__(self, fd: int, is_socket: bool, progress: Callable[[], None]) -> None:
        super().__init__()
        ends = [end.detach() for end in socket.socketpair()] if is_socket else os.pipe()
        self._source, self.replacement = ends
        self._target = fd
        self._progress = progress
        self._lock = _thread.allocate_lock()
        self._copied = 0
        self._goal: int | None = None
        self._closed = False
        try:
            _thread.start_new_thread(self._run, ())
        except RuntimeError as error:
            for end in ends:
                os.close(end)
            raise OSError("no thread to spare") from error

    def shell_ended(self) -> None:
        with self._lock:
            waiting = b"" if self._closed else fcntl.ioctl(self._source, termios.FIONREAD, bytes(4))
            self._goal = self.excerpt.size + int.from_bytes(waiting, sys.byteorder)

    def delivered(self) -> bool:
        return self._closed or self._copied >= (self._goal or 0)

    def _run(self) -> None:
        with suppress(OSError):
            self._copy()
        with self._lock:
            self._closed = True
            os.close(self._source)
            os.close(self._target)
        self._progress()

    def _copy(self) -> None:
        poll = select.poll()
        poll.register(self._source, select.POLLIN)
        poll.register(self._target, 0)  # If the agent closes its end, close ours, so the shell gets SIGPIPE.
        while any(fd == self._source for fd, _ in poll.poll()):
            with self._lock:
                data = os.read(self._source, CHUNK)
                self.excerpt.add(data)
            if not data:
                return
            self._write(memoryview(data))
            self._copied += len(data)
            if self._goal is not None and self._copied - len(data) < self._goal <= self._copied:
                self._progress()

    def _write(self, data: memoryview) -> None:
        while data:
            try:
                data = data[os.write(self._target, data) :]
            except BlockingIOError:
                poll = select.poll()
                poll.register(self._target, select.POLLOUT)
                poll.poll()


def tap(fd: int, progress: Callable[[], None]) -> Tap:
    """Create the right tap for `fd`, which it then owns. A thread calls `progress` on delivery."""
    with suppress(OSError):
        mode = os.fstat(fd).st_mode
        if stat.S_ISREG(mode):
            return FileTap(fd)
        if stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode):
            return Relay(fd, stat.S_ISSOCK(mode), progress)
    os.close(fd)
    return Tap()
