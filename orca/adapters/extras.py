"""What an adapter brings of the user's setup besides instruction files: hooks, plugins and memory."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Places:
    """Where an adapter looks for them."""

    folder: Path
    """The user's settings folder on the host."""
    inside: str
    """The same folder in the sandbox."""
    workdir: str
    repository: str
    """The main worktree of the project's repository, or the workdir if there is none."""


@dataclass(frozen=True)
class Memory:
    """A folder of Markdown notes that the agent reads, and adds to."""

    host: Path
    inside: str
    """Its place under the fresh HOME."""
    kept: str = ""
    """The subfolder whose changes come back to the host, ending in a slash. Empty for all of it."""
    shown: bool = True
    """False for a folder that all projects share. The agent can add to it, but does not see what it holds."""


@dataclass
class Extras:
    """An adapter's findings. It only reads settings: `orca.home` copies the files, and checks them."""

    sources: list[Path]
    """The files that it read. If the agent can write one, no path outside the settings folder is copied."""
    settings: dict[str, Any] = field(default_factory=dict)
    """Settings about the memory. `prepare` gets them in `Launch.extras`."""
    memories: list[Memory] = field(default_factory=list)
    programs: dict[str, Any] = field(default_factory=dict)
    """Settings that make the agent run programs. `prepare` gets them too, but only in a sandbox."""
    files: dict[str, Any] = field(default_factory=dict)
    """JSON files of that kind, by name in the settings folder."""
    paths: list[Path] = field(default_factory=list)
    """The files and folders that those programs are in. A script that a command names need not be listed."""
    policies: dict[str, str] = field(default_factory=dict)
    """The files that the user's company manages, by their path in the sandbox, where they are read-only."""
    left_out: dict[str, str] = field(default_factory=dict)
    """What the run goes without, and how to bring it."""

    policy_programs: list[Any] = field(default_factory=list)
    """The settings among `policies`, so that the scripts that they name are found."""

    def commands(self) -> Iterator[str]:
        """Every command line and argument in `programs`, `files` and the policies."""
        return _commands([self.programs, self.files, self.policy_programs], named=False)


def _commands(value: Any, named: bool) -> Iterator[str]:
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _commands(item, name in ("command", "args", "notify"))
    elif isinstance(value, list):
        for item in value:
            yield from _commands(item, named)
    elif named and isinstance(value, str):
        yield value
