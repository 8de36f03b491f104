"""The description of a sandbox to start, and the interfaces between a run and its sandbox."""

import socket
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any, Literal, Protocol

from orca.base.mount import Mount

ORPHAN_SECONDS = 30
"""How long a container may outlive a killed orca, to save the agent's work."""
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
    home: Path | None = None
    """A private host folder to use as HOME, so that what the agent writes there outlives a crash."""
    copies: Sequence[Mount] = ()
    """The agent's setup, where its settings expect it. Each gives way to any other mount at its place."""
    policies: Sequence[Mount] = ()
    """Read-only copies of the settings that the user's company keeps in /etc."""
    user_caches: bool = False
    """Whether the user's package caches are shown."""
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


@dataclass(frozen=True)
class FolderChanges:
    """The files in a folder that were added, modified or deleted. `paths` may hold fewer than `total`."""

    total: int
    paths: dict[str, str]
    unwatched: list[str]
    """The subfolders that could not be listed."""


Output = Callable[[Literal["stdout", "stderr"], bytes], None]
Traced = Callable[[list[dict[str, Any]]], None]
"""Takes rows about traced processes. They come from the supervisor, and never from the report socket."""


class Host(Protocol):
    """The callbacks through which a sandbox calls the run. All their arguments are untrusted."""

    def connected(self, sock: socket.socket, dialed: Dialed) -> None:
        """A client connected to a port opened with `Sandbox.listen`. The host now owns `sock`."""

    def reported(self, report: dict[str, Any]) -> None:
        """A shim or hook sent a report. Its `kind` says which."""

    def warned(self, message: str) -> None:
        """The runtime has something to tell the user."""
