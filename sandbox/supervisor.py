"""PID 1 of the sandbox. It does what the host asks, and ends everything when the host goes."""

from __future__ import annotations

import itertools
import json
import marshal
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib._bootstrap_external import MAGIC_NUMBER

from . import files, reports, shim, system
from .activity import activity
from .channel import MESSAGE, Channel, HostGone
from .dns import serve_names
from .effects import Effects
from .loop import Loop, nonblocking_pipe
from .processes import Process, Processes
from .shells import Gate, ShellCall
from .streams import Ports
from .tracing.tracer import Tracer
from .watch import Watches


class Supervisor:
    """Dispatches the host's requests to the ports, processes and file operations."""

    def __init__(self, channel: Channel, folder: str, dns: bool) -> None:
        self._channel, self._folder = channel, folder
        self._loop = loop = Loop()
        self._names = serve_names(loop) if dns else None
        self._name_of = self._names.name_of if self._names else None
        self._ports = Ports(loop, channel, self._name_of)
        self._tracer: Tracer | None = None
        self._processes = processes = Processes(loop, channel)
        effects, gate = Effects(loop, channel, processes.pids), Gate()
        watches = Watches()
        self._operations: dict[str, Callable[..., object]] = {
            "hello": lambda: None,
            "listen": self._ports.listen,
            "listen_for_any_name": self._listen_for_any_name,
            "connect": self._ports.connect,
            "write": files.write,
            "read": files.read,
            "sizes": files.sizes,
            "exists": os.path.lexists,
            "which": files.which,
            "watch": watches.start,
            "changes": watches.changes,
            "trace": self._trace,
            "watch_effects": effects.watch,
            "names": effects.names,
            "hold": gate.hold,
            "release": gate.release,
            "spawn": processes.spawn,
            "kill_all": processes.kill_all,
            "if_orphaned": processes.set_last_script,
            "is_busy": system.is_busy,
            "activity": self._activity,
            "resize": partial(self._if_running, Process.resize),
            "hidden_input": partial(self._if_running, Process.hidden_input),
            "signal": partial(self._if_running, lambda process, number: system.kill(-process.pid, number)),
        }
        numbers = itertools.count(1)
        reports.serve(loop, f"{folder}/report.sock", partial(reports.Reporter, loop, channel))
        reports.serve(
            loop,
            f"{folder}/shim.sock",
            lambda link: ShellCall(
                loop, channel, link, next(numbers), processes.is_launcher, self._traced_id, effects, gate
            ),
        )
        self._watch_signals()
        loop.watch(channel.incoming, self._receive)

    def run(self) -> None:
        """Serve until the host goes, and leave no process behind."""
        try:
            with suppress(HostGone):
                self._loop.run()
        finally:
            self._channel.mute()
            self._processes.kill_all()
            self._processes.run_last_script()

    def _receive(self) -> None:
        for kind, stream, payload in self._channel.receive():
            if kind == MESSAGE:
                self._serve(stream, **json.loads(payload))
            elif stream in self._processes.running:
                self._processes.running[stream].receive(kind, payload)
            else:
                self._ports.receive(kind, stream, payload)

    def _serve(self, request: int, /, operation: str, **arguments: object) -> None:
        try:
            reply = {"result": self._operations[operation](**arguments)}
        except OSError as error:
            reply = {"error": error.strerror or str(error)}
        if request:
            self._channel.tell("reply", request, **reply)

    def _trace(self, watch: list[str]) -> None:
        name_of = self._name_of or (lambda address: None)
        self._tracer = Tracer(self._loop, self._channel, self._folder, name_of, watch)
        self._processes.next_tracer = self._tracer

    def _listen_for_any_name(self) -> None:
        def report(name: str) -> None:
            self._channel.report(json.dumps({"kind": "lookup", "name": name}).encode())

        if self._names:
            self._names.on_lookup = report
        if self._tracer:
            self._tracer.observer.before_named_connect = self._ports.open_on_demand

    def _traced_id(self, pid: int) -> int | None:
        return self._tracer.table.id_of(pid) if self._tracer else None

    def _activity(self, program: str | None) -> object:
        return activity([process.pid for process in self._processes.running.values()], program)

    def _if_running(self, action: Callable[..., object], stream: int, **arguments: object) -> object:
        process = self._processes.running.get(stream)
        return action(process, **arguments) if process else None

    def _watch_signals(self) -> None:
        received, wakeup = nonblocking_pipe()
        signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        # From inside its namespace, PID 1 gets only the signals that it has a handler for.
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, signal.SIG_DFL if os.getpid() == 1 else lambda *_: None)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())

        def signalled() -> None:
            if set(os.read(received, 4096)) != {signal.SIGCHLD}:
                raise HostGone
            self._processes.reap()

        self._loop.watch(received, signalled)


def _prepare(folder: str) -> None:
    """Create HOME, and the two files that the shims run: a link to this Python, and shim.py compiled."""
    os.makedirs(f"{folder}/home", 0o700, exist_ok=True)
    os.symlink(os.path.realpath(sys.executable), f"{folder}/python")
    with open(shim.__file__, "rb") as source:
        code = compile(source.read(), "orca-shim", "exec", dont_inherit=True, optimize=2)
    with open(f"{folder}/shim.pyc", "wb") as compiled:
        compiled.write(MAGIC_NUMBER + bytes(12) + marshal.dumps(code))


def _tidy(folder: str) -> None:
    """Remove the run's folder. Under --no-sandbox it would otherwise stay if orca was killed."""
    with suppress(OSError):
        for name in ("python", "shim.pyc", "shim.sock", "report.sock"):
            os.unlink(f"{folder}/{name}")
        os.rmdir(f"{folder}/home")
        os.rmdir(folder)


def main(folder: str, dns: bool) -> None:
    """Serve the host on stdin and stdout."""
    # Otherwise the agent, which has the same uid, could open the channel through /proc.
    system.prctl(system.PR_SET_DUMPABLE, 0)
    system.prctl(system.PR_SET_CHILD_SUBREAPER, 1)
    _prepare(folder)
    Supervisor(Channel(0, 1), folder, dns).run()
    _tidy(folder)
    os._exit(0)
