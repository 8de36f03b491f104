"""Stands in for a stdio MCP server: `python -I -S mcp_shim.py PORT NAME`.

It knows nothing of MCP. Every line goes to the host, which decides where it goes on, and whether the real
server is ever started. After NAME, each line between the two begins with a letter:

         to the host                     from the host
    A    the agent wrote this            give this to the agent
    S    the server wrote this           give this to the server
    R                                    run the server: {argv, env, cwd}
    E    the agent is leaving            close the server's input, or exit if there is no server
    X    the server exited with this     exit with this
"""

from __future__ import annotations

import json
import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Iterable
from contextlib import suppress
from typing import IO, NoReturn


class Shim:
    """One connection to the host, and at most one server."""

    def __init__(self, port: int, name: str) -> None:
        self._host = socket.create_connection(("127.0.0.1", port))
        self._host.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._sending = threading.Lock()
        self._server: subprocess.Popen[bytes] | None = None
        self._signalled = False
        self._tell(name.encode())

    def run(self) -> NoReturn:
        """Relay the agent's input to the host, and carry out the host's instructions until told to exit."""
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, self._pass_signal)
        threading.Thread(target=self._hear_agent, daemon=True).start()
        with suppress(OSError):
            for line in self._host.makefile("rb"):
                self._obey(line[:1], line[1:])
        self._exit(1)

    def _obey(self, kind: bytes, rest: bytes) -> None:
        server_input = self._server.stdin if self._server else None
        if kind == b"A":
            _write(sys.stdout.buffer, rest)
        elif kind == b"R":
            self._start(**json.loads(rest))
        elif kind == b"X":
            self._exit(int(rest))
        elif server_input:
            with suppress(OSError, ValueError):  # it has ended, and `_hear_server` will say so
                _write(server_input, rest) if kind == b"S" else server_input.close()
        elif kind == b"E":
            self._exit(0)

    def _start(self, argv: list[str], env: dict[str, str], cwd: str | None) -> None:
        from sandbox.shim import mark_nested

        # Do not record the server's shells: they are not the agent's commands, and a replay runs none.
        environment = {**os.environb, **{os.fsencode(k): os.fsencode(v) for k, v in env.items()}}
        mark_nested(environment)
        try:
            pipe = subprocess.PIPE
            self._server = subprocess.Popen(argv, env=environment, cwd=cwd, stdin=pipe, stdout=pipe)
        except (OSError, ValueError) as error:
            print(f"orca: cannot start the MCP server: {error}", file=sys.stderr, flush=True)
            self._tell(b"X127")
        else:
            threading.Thread(target=self._hear_server, args=(self._server,), daemon=True).start()

    def _hear_agent(self) -> None:
        self._relay(b"A", sys.stdin.buffer)
        self._tell(b"E")

    def _hear_server(self, server: subprocess.Popen[bytes]) -> None:
        self._relay(b"S", server.stdout or ())
        status = server.wait()
        if self._signalled:
            self._tell(b"E")
        self._tell(b"X%d" % (status if status >= 0 else 128 - status))

    def _relay(self, kind: bytes, lines: Iterable[bytes]) -> None:
        with suppress(OSError):
            for line in lines:
                self._tell(kind + line.rstrip(b"\n"))

    def _tell(self, line: bytes) -> None:
        with self._sending, suppress(OSError):
            self._host.sendall(line + b"\n")

    def _pass_signal(self, number: int, _: object) -> None:
        if self._server is None:
            os._exit(128 + number)
        self._signalled = True
        self._server.send_signal(number)

    def _exit(self, code: int) -> NoReturn:
        if self._server:
            self._server.kill()
        os._exit(code)


def _write(file: IO[bytes], data: bytes) -> None:
    file.write(data)
    file.flush()


if __name__ == "__main__":
    sys.path.append(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
    sys.dont_write_bytecode = True
    Shim(int(sys.argv[1]), sys.argv[2]).run()
