"""Route the connections and reports that come out of a sandbox."""

import socket
from collections.abc import Callable
from typing import Any

from orca.base.log import Log, OnLog
from orca.base.text import printable
from orca.runtime.spec import Dialed


class SandboxDispatcher:
    """Implements `Host`. A connection to a port that has no handler is closed."""

    def __init__(self, log: OnLog) -> None:
        self.ports: dict[int, Callable[[socket.socket, Dialed], None]] = {}
        self.other_ports: Callable[[socket.socket, Dialed], None] | None = None
        self.on_report: list[Callable[[dict[str, Any]], None]] = []
        self._log = log

    def connected(self, sock: socket.socket, dialed: Dialed) -> None:
        """Give a connection to the handler of its port."""
        if accept := self.ports.get(dialed.port, self.other_ports):
            accept(sock, dialed)
        else:
            sock.close()

    def reported(self, report: dict[str, Any]) -> None:
        """Give a report from a shim or a hook to every receiver."""
        for receive in self.on_report:
            receive(report)

    def warned(self, message: str) -> None:
        """Show the user a warning from the runtime."""
        self._log(Log("warn", "sandbox.warning", printable(message)))
