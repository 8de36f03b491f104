"""Turn a paused call into a row of the table, or into nothing if it is of no interest."""

from __future__ import annotations

import errno
import os
import re
import stat
from collections.abc import Callable, Iterable
from contextlib import closing, suppress

from .caller import AT_FDCWD, Caller, read_start
from .seccomp import Call
from .table import Table

REAL_SHELLS = "/opt/orca/real/"
_SOCKETCALL_CONNECT = 3
_SHIM_SETTINGS = 8  # how many words come before the shell's own in the command line of shim.py
_OPTION = re.compile(r"[-+][-\w]*")
_WILL_FAIL = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)


class Observer:
    """Reads each call's arguments. Another thread could change them afterwards, so nothing is enforced."""

    def __init__(self, table: Table, folder: str, name_of: Callable[[str], str | None]) -> None:
        self._table, self._name_of = table, name_of
        self._shim = [f"{folder}/python", "-I", "-S", f"{folder}/shim.pyc"]
        # orca's own services, and the cache that glibc tries before it looks up any name or user
        paths = (f"{folder}/shim.sock", f"{folder}/report.sock", "/var/run/nscd/socket")
        self._routine = [{"address": "127.0.0.1", "port": 53}, *({"address": path} for path in paths)]
        self._watched: dict[tuple[int, int], str] = {}
        self.before_named_connect: Callable[[str, int], object] | None = None
        """Called with the address and port, while a connect to a name that was looked up is paused."""

    def watch(self, paths: Iterable[str]) -> None:
        """Report opens of these files, by whatever name or link they are reached."""
        for path in paths:
            status = os.fstat(os.open(path, os.O_PATH))  # Left open, so that no new file gets its inode.
            self._watched[status.st_dev, status.st_ino] = path

    def observe(self, call: Call) -> None:
        """Record a call. Raises `OSError` if the caller has been killed meanwhile."""
        name, arguments = call.name, call.arguments
        with closing(Caller(call.thread, call.pointer_size)) as caller:
            if name in ("execve", "open"):
                arguments = [AT_FDCWD, *arguments]
            if name in ("execve", "execveat"):
                self._exec(caller, *arguments[:3])
            elif name in ("open", "openat"):
                self._open(caller, *arguments[:2])
            elif name == "exit":
                self._table.exiting(caller.pid(), arguments[0])
            elif name == "connect" or arguments[0] == _SOCKETCALL_CONNECT:
                self._connect(caller, call)

    def _exec(self, caller: Caller, directory: int, path: int, words: int) -> None:
        try:
            program = called = caller.string(path) or ""
            try:
                program = caller.resolve(directory, called)
                mode = os.stat(program).st_mode
                if not (stat.S_ISREG(mode) and mode & 0o111):
                    return
                if program.startswith("/proc/"):  # a deleted file, or a memfd
                    program = os.readlink(program)
            except OSError as error:
                if error.errno in _WILL_FAIL:  # as most do in a search of PATH
                    return
            argv, cut = caller.argv(words)
        except OSError:
            self._table.started(caller.pid(), "", program="", argv=[], cwd="", cut=True)
            return
        pid, cwd = caller.pid(), ""
        if not self._is_shim_stage(pid, called, argv):
            with suppress(OSError):
                cwd = caller.cwd()
            self._table.started(pid, called, program=program, argv=argv, cwd=cwd, cut=cut or None)

    def _is_shim_stage(self, pid: int, called: str, argv: list[str]) -> bool:
        """Whether a shell shim is only passing on a command line that has been reported already."""
        is_shell = called.startswith(REAL_SHELLS) and "/" not in called[len(REAL_SHELLS) :]
        if not is_shell and (called != self._shim[0] or argv[: len(self._shim)] != self._shim):
            return False
        program = self._table.program_of(pid)
        if program is None or program.shim_words is None:
            return False
        new = set(argv[1 if is_shell else _SHIM_SETTINGS :]) - program.shim_words
        with suppress(OSError):
            # A shim is a script, and so is a program that names one in its `#!` line, perhaps with an option.
            if all(map(_OPTION.fullmatch, new)) and read_start(program.path, 2) == b"#!":
                if is_shell:
                    program.shim_words = None
                return True
        return False

    def _connect(self, caller: Caller, call: Call) -> None:
        try:
            address, size = call.arguments[1:3]
            if call.name == "socketcall":
                address, size = caller.pointer(address, 1), caller.pointer(address, 2)
            peer = caller.socket_address(address, size)
        except OSError:
            peer = {"address": ""}
        if peer and peer not in self._routine:
            ipv4 = peer["address"].removeprefix("::ffff:")  # as Java writes every address
            host = self._name_of(ipv4) if "port" in peer and ":" not in ipv4 else None
            if host and self.before_named_connect:
                self.before_named_connect(ipv4, peer["port"])
            self._table.acted(caller.pid(), "connect", **peer, host=host)

    def _open(self, caller: Caller, directory: int, address: int) -> None:
        try:
            name = caller.string(address) or ""
        except PermissionError:
            self._table.acted(caller.pid(), "open", path="")
            return
        if (found := caller.identity(directory, name)) and (path := self._watched.get(found)):
            self._table.acted(caller.pid(), "open", path=path)
