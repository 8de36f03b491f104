"""The programs that the host starts: their input, output, terminal and end."""

from __future__ import annotations

import errno
import fcntl
import os
import signal
import struct
import termios
import time
from contextlib import suppress
from functools import partial

from . import system
from .channel import CHUNK, COUNT, CREDIT, DATA, STDERR, STDOUT, Channel
from .launchers import runs_a_task
from .loop import Loop
from .shim import mark_nested
from .tracing.tracer import Tracer

KILL_SECONDS = 10
FINAL_READS = 512  # enough to drain a pipe, yet bounded if a background job keeps writing


class Process:
    """One program. Its stream carries its input one way and its output the other."""

    def __init__(self, loop: Loop, channel: Channel, stream: int) -> None:
        self._loop, self._channel, self._stream = loop, channel, stream
        self._outputs: dict[int, int] = {}
        self._input: int | None = None
        self._terminal: int | None = None
        self._pending = bytearray()
        self._input_ended = False
        self.failure: str | None = None
        self.oom_kills = system.oom_kills()
        self.launching = True
        self.pid = 0

    def open_terminal(self, rows: int, columns: int) -> list[int]:
        """The child's three descriptors, on a new terminal."""
        self._terminal, child = os.openpty()
        self.resize(rows, columns)
        self._input = os.dup(self._terminal)
        self._read_from(os.dup(self._terminal), STDOUT)
        return [child, os.dup(child), os.dup(child)]

    def open_pipes(self, stdin: bool) -> list[int]:
        """The child's three descriptors, on pipes."""
        if stdin:
            source, self._input = os.pipe()
            os.set_blocking(self._input, False)
        else:
            source = os.open(os.devnull, os.O_RDONLY)
        ends = [source]
        for kind in (STDOUT, STDERR):
            ours, theirs = os.pipe()
            self._read_from(ours, kind)
            ends.append(theirs)
        return ends

    def resize(self, rows: int, columns: int) -> None:
        """Set the terminal's size."""
        if self._terminal is not None:
            fcntl.ioctl(self._terminal, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def hidden_input(self) -> bool:
        """Whether the terminal reads a line without showing it, as a password prompt does."""
        if self._terminal is None:
            return False
        modes: int = termios.tcgetattr(self._terminal)[3]
        return modes & (termios.ECHO | termios.ICANON) == termios.ICANON

    def receive(self, kind: int, payload: bytes) -> None:
        """Take input, or its end, from the host."""
        if kind == DATA:
            self._pending += payload
        else:
            self._input_ended = True
            if self._terminal is not None:
                self._pending += termios.tcgetattr(self._terminal)[6][termios.VEOF]
        self._write()

    def ended(self, status: int) -> None:
        """Deliver the output so far, then the exit."""
        for fd in list(self._outputs):
            for _ in range(FINAL_READS):
                if not self._read(fd):
                    break
        self._close_input()
        if self._terminal is not None:
            os.close(self._terminal)
        code, name = system.outcome(status)
        if code == 128 + signal.SIGKILL and system.oom_kills() > self.oom_kills:
            self.failure = "it ran out of memory"
        self._channel.tell("exit", self._stream, code=code, signal=name, cause=self.failure)

    def _read_from(self, fd: int, kind: int) -> None:
        os.set_blocking(fd, False)
        self._outputs[fd] = kind
        self._loop.watch(fd, partial(self._read, fd))

    def _read(self, fd: int) -> bool:
        try:
            data = os.read(fd, CHUNK)
        except BlockingIOError:
            return False
        except OSError:  # A terminal raises EIO once its last user has closed it.
            data = b""
        if data:
            self._channel.send(self._outputs[fd], self._stream, data)
        else:
            self._loop.watch(fd)
            del self._outputs[fd]
            os.close(fd)
        return bool(data)

    def _write(self) -> None:
        try:
            taken = len(self._pending) if self._input is None else os.write(self._input, self._pending)
        except BlockingIOError:
            taken = 0
        except OSError:
            taken = len(self._pending)
        del self._pending[:taken]
        if self._input_ended and not self._pending:
            self._close_input()
        elif taken and not self._input_ended:
            self._channel.send(CREDIT, self._stream, COUNT.pack(taken))
        if self._input is not None:
            self._loop.watch(self._input, write=self._write if self._pending else None)

    def _close_input(self) -> None:
        if self._input is not None:
            self._loop.watch(self._input)
            os.close(self._input)
            self._input = None


class Processes:
    """Starts, tracks and reaps programs, including the orphans that the supervisor inherits."""

    def __init__(self, loop: Loop, channel: Channel) -> None:
        self._loop, self._channel = loop, channel
        self.running: dict[int, Process] = {}
        self.next_tracer: Tracer | None = None
        """Traces the next program that is started."""
        self._last_script: tuple[str, dict[str, str], float] | None = None

    def spawn(
        self,
        stream: int,
        argv: list[str],
        env: dict[str, str],
        cwd: str,
        terminal: list[int] | None,
        stdin: bool,
        shims: bool,
    ) -> None:
        """Start a program in a session of its own. One that cannot start exits with 126 or 127."""
        process = Process(self._loop, self._channel, stream)
        ends = process.open_terminal(*terminal) if terminal else process.open_pipes(stdin)
        failures, failure = os.pipe()
        tracer, self.next_tracer = self.next_tracer, None
        try:
            process.pid = os.fork()
            if process.pid == 0:
                _become(argv, env, cwd, ends, failure, shims, tracer)
            if tracer:
                tracer.listen()
        finally:
            for fd in (*ends, failure):
                os.close(fd)
            with open(failures, "rb") as pipe:
                process.failure = pipe.read(1024).decode(errors="replace") or None
        self.running[stream] = process

    def is_launcher(self, pid: int) -> bool:
        """Whether `pid` is a shell that only starts the agent: the first one, or a task runner's."""
        for process in self.running.values():
            if process.pid == pid and process.launching:
                process.launching = False
                return True
        return runs_a_task(pid, self.pids())

    def pids(self) -> set[int]:
        """The ids of the programs that the host started."""
        return {process.pid for process in self.running.values()}

    def reap(self) -> bool:
        """Collect the children that have ended. True if any are left."""
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                return False
            if not pid:
                return True
            for stream in [stream for stream, process in self.running.items() if process.pid == pid]:
                self._loop.run_urgent()
                self.running.pop(stream).ended(status)

    def kill_all(self) -> None:
        """End every other process, and wait for that."""
        deadline = time.monotonic() + KILL_SECONDS
        while self.reap():
            if time.monotonic() > deadline:
                raise OSError(errno.EBUSY, "a process would not end")
            for process in self.running.values():
                system.kill(-process.pid)
            system.kill_children()
            time.sleep(0.001)
        self._loop.run_urgent()

    def set_last_script(self, script: str | None, env: dict[str, str], seconds: float) -> None:
        """Keep a shell script for `run_last_script`, or with None forget it."""
        self._last_script = (script, env, seconds) if script else None

    def run_last_script(self) -> None:
        """Call this once the host has gone and the other programs have ended. Nobody reads the output."""
        if self._last_script:
            script, env, seconds = self._last_script
            deadline, self.next_tracer = time.monotonic() + seconds, None
            self.spawn(0, ["/bin/sh", "-c", f"exec >/dev/null 2>&1\n{script}"], env, "/", None, False, False)
            while self.reap() and self.running and time.monotonic() < deadline:
                time.sleep(0.01)
            self.kill_all()


def _become(
    argv: list[str],
    env: dict[str, str],
    cwd: str,
    ends: list[int],
    failure: int,
    shims: bool,
    tracer: Tracer | None,
) -> None:
    """In the forked child, reset descriptors and signals and exec the program. Never returns."""
    code, subject = 126, cwd
    try:
        os.setsid()
        for target, fd in enumerate(ends):
            os.dup2(fd, target)
        if os.isatty(0):
            fcntl.ioctl(0, termios.TIOCSCTTY, 0)
        for fd in map(int, os.listdir("/dev/fd")):
            if fd > 2 and fd not in (failure, tracer and tracer.handover.fileno()):
                os.closerange(fd, fd + 1)
        for number in signal.valid_signals():
            with suppress(OSError):
                signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        # Its own files in /proc are writable only if it is dumpable, which is safe with the channel closed.
        system.prctl(system.PR_SET_DUMPABLE, 1)
        environment = {os.fsencode(name): os.fsencode(value) for name, value in env.items()}
        mark_nested(environment, not shims)
        os.chdir(cwd)
        subject = argv[0]
        if tracer:
            tracer.install()
        os.execvpe(argv[0], argv, environment)
    except Exception as error:
        if isinstance(error, FileNotFoundError) and subject is not cwd:
            code = 127
        os.write(failure, os.fsencode(f"{subject[:512]}: {getattr(error, 'strerror', error)}"))
    finally:
        os._exit(code)
