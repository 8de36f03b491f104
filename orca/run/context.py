"""A run under way, as its capture layers see it."""

import socket
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from orca.adapters import Launch
from orca.base.log import Log, OnLog
from orca.base.text import printable
from orca.run.plan import CallerStreams, Plan, RunResult
from orca.runtime.spec import Dialed, Sandbox

if TYPE_CHECKING:
    from orca.capture.file_history import FileHistory
    from orca.capture.mcp.configs import McpConfigs
    from orca.capture.shells import Shells
    from orca.record.recorder import Recorder
    from orca.replay.replayer import Replayer

OnConnection = Callable[[socket.socket, Dialed], None]


class SandboxDispatcher:
    """Hands what comes from inside to whoever asked for it, and drops the rest."""

    def __init__(self, log: OnLog) -> None:
        self.ports: dict[int, OnConnection] = {}
        self.reports: dict[str, Callable[[dict[str, Any]], None]] = {}
        """By the report's `kind`."""
        self._log = log

    def connected(self, sock: socket.socket, dialed: Dialed) -> None:
        """A client inside connected."""
        if accept := self.ports.get(dialed.port):
            accept(sock, dialed)
        else:
            sock.close()

    def reported(self, report: dict[str, Any]) -> None:
        """A shim or hook sent a report."""
        if receive := self.reports.get(str(report.get("kind"))):
            receive(report)

    def warned(self, message: str) -> None:
        """The runtime has something to say."""
        self._log(Log("warn", "sandbox.warning", printable(message)))


@dataclass(kw_only=True)
class ProxyContext:
    """What the proxy needs of a run. One that is attached has no more than this."""

    plan: Plan
    io: CallerStreams
    recorder: "Recorder"
    launch: Launch
    outcome: RunResult
    replayer: "Replayer | None"


@dataclass(kw_only=True)
class Run(ProxyContext):
    """Until the agent starts, a layer may change `launch`."""

    sandbox: Sandbox
    dispatcher: SandboxDispatcher
    folder: Path
    """The agent's files on the host. Everything in it is untrusted."""
    port: int
    """The proxy's port inside."""
    shells: "Shells"
    files: "FileHistory | None" = None
    mcp: "McpConfigs | None" = None
    at_request: list[Callable[[int | None], Awaitable[None]]] = field(default_factory=list)
