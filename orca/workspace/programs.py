"""Keeps each version of an agent's program that a run was recorded with, once for all of a user's projects.

    programs/VERSION/files/   the install. Large files are hard links, so they cost nothing until an update
    programs/VERSION/runs/    a link to each run that needs it

An updater replaces a large file and does not rewrite it. If one does, the copy no longer has its VERSION.
"""

import hashlib
import os
import re
import shutil
import stat
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from orca.base.dirs import state_dir
from orca.workspace.scratch import remove_tree
from orca.workspace.store.objects import MIB

_VERSION = re.compile(r"[0-9a-f]{32}")


class Measured(NamedTuple):
    """`version` is a hash of the names, sizes and times of an install's files."""

    version: str
    size: int


def measure(parts: Sequence[Path]) -> Measured:
    """Measure an install, which is some files and folders that lie side by side."""
    files = sorted(found for part in parts for found in _files(str(part), part.name))
    return Measured(hashlib.sha256(ascii(files).encode()).hexdigest()[:32], sum(each[1] for each in files))


def keep_program(parts: Sequence[Path], version: str, run_dir: Path) -> None:
    """Keep an install for as long as this run exists."""
    if kept_program(version) is None:
        free_programs()
        _root().mkdir(0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix="tmp_", dir=_root()) as draft:
            (files := Path(draft, "files")).mkdir()
            for part in parts:
                if part.is_dir():
                    shutil.copytree(part, files / part.name, symlinks=True, copy_function=_link_or_copy)
                else:
                    _link_or_copy(str(part), str(files / part.name))
            hold_program(version, run_dir)
            target = _root() / version / "files"
            if kept_program(version) is None:  # unless another recording has just made it
                remove_tree(target)
                with suppress(OSError):
                    files.rename(target)
    hold_program(version, run_dir)


def hold_program(version: str, run_dir: Path) -> None:
    """Note that this run needs a version."""
    if _VERSION.fullmatch(version):
        (runs := _root() / version / "runs").mkdir(0o700, parents=True, exist_ok=True)
        with suppress(FileExistsError):
            (runs / run_dir.name).symlink_to(run_dir.absolute())


def kept_program(version: str) -> list[Path] | None:
    """The parts of a kept install, unless they are gone or have changed."""
    with suppress(OSError):
        parts = list((_root() / version / "files").iterdir()) if _VERSION.fullmatch(version) else []
        if measure(parts).version == version:
            return parts
    return None


def free_programs() -> None:
    """Delete the versions whose runs are all gone."""
    for runs in _root().glob("*/runs"):
        with suppress(OSError):
            if (links := list(runs.iterdir())) and not any(link.exists() for link in links):
                remove_tree(runs.parent)


def _root() -> Path:
    return state_dir() / "programs"


def _files(path: str, name: str) -> Iterator[tuple[str, int, int]]:
    status = os.lstat(path)
    if stat.S_ISDIR(status.st_mode):
        for inner in set(os.listdir(path)) - {"__pycache__"}:
            yield from _files(f"{path}/{inner}", f"{name}/{inner}")
    else:
        yield name, status.st_size, status.st_mtime_ns


def _link_or_copy(source: str, target: str) -> None:
    with suppress(OSError):  # it is on another file system, or is another user's
        if os.stat(source).st_size > MIB:
            return os.link(source, target)
    shutil.copy2(source, target)
