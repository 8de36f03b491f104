"""The supervisor's side of a shell shim: it taps the output and writes the reports. See shim.py."""

from __future__ import annotations

import json
import marshal
import os
import signal
import socket
import time
from collections.abc import Callable
from contextlib import suppress

from . import system
from .channel import CHUNK, MAX_PAYLOAD, Channel
from .effects import Effects, Start
from .loop import Loop
from .taps import Tap, tap

MAX_HELD = MAX_PAYLOAD // 8
"""The longest call that is held. The host might never get the report of a longer one."""


class Gate:
    """Keeps shells from starting until the host has said whether it has their answer."""

    def __init__(self) -> None:
        self.closed = False
        self.waiting: dict[str, ShellCall] = {}

    def hold(self, closed: bool) -> None:
        """Start or stop holding new shells."""
        self.closed = closed

    def release(self, call: str, answer: tuple[int, str, str] | None) -> None:
        """Let a shell run, or have its shim give this exit code, stdout and stderr."""
        if shell := self.waiting.pop(call, None):
            shell.release(answer)


class ShellCall:
    """One shell command, from the shim's first message to the report of its result."""

    def __init__(
        self,
        loop: Loop,
        channel: Channel,
        link: socket.socket,
        number: int,
        skip: Callable[[int], bool],
        traced_id: Callable[[int], int | None],
        effects: Effects,
        gate: Gate,
    ) -> None:
        self._loop, self._channel, self._link, self._id, self._skip = loop, channel, link, str(number), skip
        self._traced_id, self._effects, self._gate = traced_id, effects, gate
        self._start: Start | None = None
        self._relays: dict[str, int] = {}
        self._buffer = b""
        self._fds: list[int] = []
        self._taps: list[Tap] = []  # stdout's, then stderr's unless the two are one
        self._started = time.monotonic()
        self._duration = 0.0
        self._shell: int | None = None
        self._status: int | None = None
        self._open = True
        loop.watch_urgent(link.fileno(), self._read)

    def _read(self) -> None:
        try:
            data, fds, _, _ = socket.recv_fds(self._link, CHUNK, 2)
            self._fds += fds
            self._buffer += data
            if not data or len(self._buffer) > MAX_PAYLOAD or len(self._fds) > 2:
                raise EOFError
            if self._taps:
                self._take_lines()
            elif len(self._buffer) >= 4 + int.from_bytes(self._buffer[:4], "big"):
                self._begin()
        except BlockingIOError:
            pass
        except (OSError, EOFError, ValueError):
            self._lost()

    def _begin(self) -> None:
        pid, outputs, cwd, *argv = self._buffer[4:].decode(errors="replace").split("\0")
        held = self._gate.closed and len(self._buffer) < MAX_HELD
        self._buffer = b""
        if self._skip(int(pid)) or outputs not in ("", "1", "2", "12") or len(outputs) != len(self._fds):
            self._link.send(b"pass")
            self._close()
            return
        process = self._traced_id(int(pid))
        details = {name: value for name, value in (("process", process), ("held", held)) if value}
        self._report("shell.exec", argv=argv, cwd=cwd, **details)
        fds, self._fds = dict(zip(outputs, self._fds)), []
        if len(fds) == 2 and _one_file(fds["1"], fds["2"]):
            os.close(fds["2"])
            self._taps = [tap(fds["1"], self._progress)]
        else:
            self._taps = [tap(fds[name], self._progress) if name in fds else Tap() for name in "12"]
        ends = zip("12", (self._taps[0].replacement, self._taps[-1].replacement))
        self._relays = {name: fd for name, fd in ends if fd is not None}
        if held:
            self._gate.waiting[self._id] = self
        else:
            self._go()

    def release(self, answer: tuple[int, str, str] | None) -> None:
        """Go on after being held."""
        try:
            if answer:
                self._relays["0"] = file = os.memfd_create("answer")
                os.write(file, marshal.dumps((answer[0], answer[1].encode(), answer[2].encode())))
            self._go()
        except OSError:
            self._lost()

    def _go(self) -> None:
        self._start, self._started = self._effects.began(), time.monotonic()
        relays, self._relays = self._relays, {}
        answer = f"record{''.join(relays)}".encode()
        try:
            if relays:
                socket.send_fds(self._link, [answer], list(relays.values()))
            else:
                self._link.send(answer)
        finally:
            for fd in set(relays.values()):
                os.close(fd)

    def _take_lines(self) -> None:
        *lines, self._buffer = self._buffer.split(b"\n")
        for number in map(int, lines):
            if not 0 <= number < 1 << 31:
                raise ValueError(number)
            if self._shell is None:
                self._shell = number
            elif self._status is None:
                self._ended(number)
                self._finish_if_delivered()

    def _ended(self, status: int) -> None:
        self._status = status
        self._duration = time.monotonic() - self._started
        for each in self._taps:
            each.shell_ended()

    def _progress(self) -> None:
        if self._status is not None:
            self._loop.soon(self._finish_if_delivered)

    def _finish_if_delivered(self) -> None:
        if self._open and self._status is not None and all(each.delivered() for each in self._taps):
            self._finish(self._status)

    def _lost(self) -> None:
        """Handle a shim that was killed, by killing its shell, which is what the caller meant to kill."""
        if self._taps and self._status is None:
            if self._shell and self._shell != os.getpid():
                system.kill(self._shell)
            self._ended(signal.SIGKILL)
        if self._open and self._status is not None:
            self._finish(self._status)
        self._close()

    def _finish(self, status: int) -> None:
        code, name = system.outcome(status)
        stdout, stderr = (*self._taps, Tap())[:2]
        self._report(
            "shell.result",
            exit_code=code,
            signal=name,
            duration_ms=round(self._duration * 1000),
            stdout=stdout.excerpt.text(),
            stderr=stderr.excerpt.text(),
            stdout_bytes=stdout.excerpt.size,
            stderr_bytes=stderr.excerpt.size,
            merged=len(self._taps) == 1,
            truncated=stdout.excerpt.truncated or stderr.excerpt.truncated,
            unseen=[output for output, each in zip(("stdout", "stderr"), self._taps) if not each.seen],
        )
        if self._start:
            self._effects.ended(self._id, self._start, self._duration)
        self._close()

    def _report(self, kind: str, **fields: object) -> None:
        self._channel.report(
            json.dumps({"kind": kind, "id": self._id, **fields}, ensure_ascii=False).encode()
        )

    def _close(self) -> None:
        if self._open:
            self._open = False
            self._loop.watch_urgent(self._link.fileno())
            self._link.close()
            self._gate.waiting.pop(self._id, None)
            for fd in {*self._fds, *self._relays.values()}:
                with suppress(OSError):
                    os.close(fd)


def _one_file(first: int, second: int) -> bool:
    status = os.fstat(first)
    return bool(status.st_ino) and os.path.samestat(status, os.fstat(second))  # Some sockets have no inode.
