"""What a fork changes besides its model: a prompt (--prompt) and files (--with), and their checks."""

import os
import posixpath
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from orca.base.errors import UsageError
from orca.workspace.exclusions import is_excluded
from orca.workspace.snapshot_store import SnapshotStore
from orca.workspace.store.objects import FOLDER, LINK, parse_id

MAX_FILE = 16 << 20
MAX_PROMPT = 100_000
"""In bytes. A task is often one argument, and Linux takes none over 128 KiB."""


@dataclass(frozen=True)
class Changes:
    """A prompt, and the content of files by their path in the workdir. Creating one checks both."""

    prompt: str | None = None
    files: Mapping[str, bytes] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.prompt is not None and (not self.prompt.strip() or "\0" in self.prompt):
            raise UsageError("--prompt is empty, or is not text", "write what to say to the agent")
        if len((self.prompt or "").encode(errors="replace")) > MAX_PROMPT:
            raise UsageError(f"--prompt is over {MAX_PROMPT} bytes", "put the text in a file, with --with")
        for path in self.files:
            if problem := path_problem(path):
                raise UsageError(f"--with {path}: {problem}", "give a file's path, relative to the workdir")
            if inner := next((other for other in self.files if other.startswith(f"{path}/")), None):
                raise UsageError(f"--with {inner}: {path} is given as a file", "drop one of the two")

    def __bool__(self) -> bool:
        return self.prompt is not None or bool(self.files)

    @classmethod
    def read(cls, prompt: str | None, sources: Mapping[str, str | Path], base: Path) -> "Changes":
        """Read each source file. A relative one is looked for in `base`."""
        files = {}
        for path, name in sources.items():
            source = base / os.path.expanduser(name)
            if not source.is_file():
                raise UsageError(
                    f"--with {path}={name}: there is no such file", f"it was looked for at {source}"
                )
            if source.stat().st_size > MAX_FILE:
                raise UsageError(
                    f"--with {path}={name}: it is over {MAX_FILE >> 20} MiB", "use --mount for it"
                )
            files[path if path.endswith("/") else posixpath.normpath(path)] = source.read_bytes()
        return cls(prompt, files)

    def check_against(self, snapshots: SnapshotStore, tree: str) -> None:
        """Refuse a path that a link or a folder in a snapshot is in the way of."""
        for path in self.files:
            if problem := _obstacle(snapshots, tree, path):
                raise UsageError(f"--with {path}: {problem}", "give the file's real path in the workdir")


def path_problem(path: str) -> str | None:
    """Why no file may be given at this path, if there is a reason."""
    names = path.split("/")
    if path.startswith(("/", "~/")) or ".." in names:
        return "that is outside the workdir"
    if "\0" in path or {"", "."} & set(names):
        return "that is not the path of a file"
    if excluded := next((name for name in names if is_excluded(os.fsencode(name))), None):
        return f"{excluded} is no part of a run's files"
    return None


def is_read_at_start(path: str) -> bool:
    """Whether an agent may take a file for instructions or settings, which it reads only as it starts."""
    return path.startswith(".") or path.lower().endswith(".md")


def _obstacle(snapshots: SnapshotStore, tree: str, path: str) -> str | None:
    *folders, name = os.fsencode(path).split(b"/")
    entries = snapshots.trees.entries(parse_id(tree))
    for folder in folders:
        if folder not in entries:
            return None
        mode, oid = entries[folder]
        if mode != FOLDER:
            return f"{os.fsdecode(folder)} is a {'link' if mode == LINK else 'file'}, and not a folder"
        entries = snapshots.trees.entries(oid)
    mode, oid = entries.get(name, (0, b""))
    if mode == LINK:  # one that stays inside, such as CLAUDE.md to AGENTS.md, is replaced by the file
        target = posixpath.join(posixpath.dirname(path), os.fsdecode(snapshots.blob(oid.hex())))
        return (
            "it is a link that leads outside the workdir"
            if path_problem(posixpath.normpath(target))
            else None
        )
    return "it is a folder" if mode == FOLDER else None
