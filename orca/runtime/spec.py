"""The description of a sandbox to start, and the interfaces between a run and its sandbox."""

import socket
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any, Literal, Protocol

from orca.base.mount import Mount

HOST_IMAGE = "host"
GIB = 1 << 30


@dataclass(frozen=True)
class Limits:
    """What a sandbox may use. `cpus` of None means as many as the engine has."""

    memory: int = 8 * GIB
    cpus: float | None = None
    pids: int = 2048
    disk: int = 8 * GIB


@dataclass(frozen=True)
class Spec:
    """One sandbox. Every field is the user's choice or orca's; only `workdir` may come from a trace."""

    run_id: str
    folder: Path
    """The host folder that the agent works in."""
    workdir: str
    """Where that folder appears inside."""
    scratch: Path
    """A private folder for the runtime's own files. The caller removes it."""
    _: KW_ONLY
    user_programs: bool
    """Whether the `host` image shows the user's toolchains, besides the system's programs."""
    may_drop_guards: bool
    """Whether a limit that the engine cannot enforce is a warning. If not, it is an error."""
    image: str | None = None
    """`host`, an image's name or id, or None for the platform's default."""
    mounts: Sequence[Mount] = ()
    programs: Sequence[Path] = ()
    """Host executables whose installs the `host` image must hold."""
    limits: Limits = field(default_factory=Limits)
    runtime: str | None = None
    network: bool = False
    """True only for `--setup`."""
    trace: Path | None = None
    """The run's own folder, if it is outside `folder`. It counts against the disk limit."""


@dataclass(frozen=True)
class Exit:
    """How a process ended. `code` is 128+n after signal n, and 126 or 127 if it could not start."""

    code: int
    signal: str | None = None
    cause: str | None = None
    """Why, where the runtime knows: it could not start, or ran out of memory."""


@dataclass(frozen=True)
class Dialed:
    """What a client inside connected to. `host` is the name that it looked up, if it did."""

    port: int
    host: str | None = None


Output = Callable[[Literal["stdout", "stderr"], bytes], None]


class Host(Protocol):
    """The callbacks through which a sandbox calls the run. All their arguments are untrusted."""

    def connected(self, sock: socket.socket, dialed: Dialed) -> None:
        """A client connected to a port opened with `Sandbox.listen`. The host now owns `sock`."""

    def reported(self, report: dict[str, Any]) -> None:
        """A shim or hook sent a report. Its `kind` says which."""

    def warned(self, message: str) -> None:
        """The runtime has something to tell the user."""


class Process(Protocol):
    """A program that runs inside."""

    async def write(self, data: bytes) -> None:
        """Send input."""

    def close_stdin(self) -> None:
        """End the input."""

    def resize(self, rows: int, columns: int) -> None:
        """Change the size of its terminal."""

    def signal(self, number: int) -> None:
        """Signal its process group."""

    async def hidden_input(self) -> bool:
        """Whether its terminal is reading a line without showing it, as a password prompt does."""

    def wait(self) -> Awaitable[Exit]:
        """Wait for the exit and the last output. Raises `SandboxError` if the sandbox is lost."""


class Sandbox(Protocol):
    """A running supervisor, in a container or as a plain process."""

    facts: dict[str, Any]
    """What was enforced, as JSON for `run.start`."""
    home: str
    """The fresh HOME inside."""
    assets: str
    """Where the files of `sandbox/` are inside."""
    report_socket: str
    """The unix socket inside that takes reports, as lines of JSON."""
    env: Mapping[str, str]
    """The environment that every process starts from: PATH, HOME, SHELL and the like."""

    async def listen(self, port: int = 0) -> int:
        """Pass connections to this loopback port inside to `Host.connected`. Returns the port."""

    async def connect(self, port: int) -> socket.socket:
        """Connect to a loopback port inside."""

    async def write_files(self, files: Mapping[str, bytes]) -> None:
        """Create files, and their folders, at absolute paths inside."""

    async def read_files(self, folder: str, limit: int) -> dict[str, bytes]:
        """The regular files under a folder inside, by relative path, up to `limit` bytes in all."""

    async def which(self, program: str) -> str | None:
        """Where the PATH inside has this program."""

    async def spawn(
        self,
        argv: Sequence[str],
        *,
        env: Mapping[str, str],
        cwd: str,
        output: Output,
        terminal: tuple[int, int] | None = None,
        stdin: bool = False,
        shims: bool = True,
    ) -> Process:
        """Start a program with exactly `env`, on a terminal of (rows, columns) if one is given."""

    async def is_busy(self) -> bool:
        """Whether any program inside is running, or waiting for a CPU or a disk."""

    async def kill_all(self) -> None:
        """End every process but the supervisor, and deliver the reports that they left."""
