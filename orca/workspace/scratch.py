"""Throw-away folders. Each is locked for as long as its owner lives, so a sweep knows the dead ones."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from orca.base.dirs import cache_dir
from orca.workspace import nofollow


@contextmanager
def scratch_folder(run_id: str) -> Iterator[Path]:
    """A new private folder, which is removed afterwards."""
    root = cache_dir() / "scratch"
    with ExitStack() as stack:
        with nofollow.explained("make a scratch folder"):
            root.mkdir(mode=0o700, parents=True, exist_ok=True)
            folder = root.resolve() / f"{run_id}-{os.urandom(4).hex()}"
            with _locked(root, fcntl.LOCK_SH):
                folder.mkdir(mode=0o700)
                stack.enter_context(_locked(folder, fcntl.LOCK_EX))
        try:
            yield folder
        finally:
            with suppress(OSError):  # What is left is the next sweep's.
                remove_tree(folder)


def subfolder(scratch: Path, name: str) -> Path:
    """Make a private folder for one part of a run, inside its scratch folder."""
    (scratch / name).mkdir(0o700, exist_ok=True)
    return scratch / name


def remove_tree(path: Path) -> None:
    """Remove a folder that an agent has had, following no link. It need not exist."""
    with suppress(FileNotFoundError), nofollow.opened(path.parent) as parent:
        nofollow.remove(parent, os.fsencode(path.name))


def sweep(dry_run: bool = False) -> list[Path]:
    """Remove the scratch folders whose owners have died, and list them."""
    root = cache_dir() / "scratch"
    if not root.is_dir():
        return []
    with _locked(root, fcntl.LOCK_EX):  # No folder is between being made and being locked.
        folders = sorted(root.iterdir())
    swept = []
    for folder in folders:
        with suppress(OSError), _locked(folder, fcntl.LOCK_EX | fcntl.LOCK_NB):
            if not dry_run:
                remove_tree(folder)
            swept.append(folder)
    return swept


@contextmanager
def _locked(folder: Path, how: int) -> Iterator[None]:
    with nofollow.opened(folder) as descriptor:
        fcntl.flock(descriptor, how)
        yield
