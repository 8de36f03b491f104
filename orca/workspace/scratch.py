"""Each run's temporary folder. Its owner holds a lock on it, which shows whether that process still lives."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from orca.base.dirs import cache_dir
from orca.workspace import nofollow


@contextmanager
def scratch_folder(run_id: str) -> Iterator[Path]:
    """Make a private folder. It is removed afterwards, unless it holds an unfinished recovery task."""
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
                if not _has_tasks(folder):
                    remove_tree(folder)


def subfolder(scratch: Path, name: str) -> Path:
    """Make a private folder for one part of a run, inside its scratch folder."""
    (scratch / name).mkdir(0o700, exist_ok=True)
    return scratch / name


def remove_tree(path: Path) -> None:
    """Remove a folder that an agent has had, following no link. It need not exist."""
    with suppress(FileNotFoundError), nofollow.opened(path.parent) as parent:
        nofollow.remove(parent, os.fsencode(path.name))


def tasks_folder(scratch: Path) -> Path:
    """Where a run's recovery tasks are, given its scratch folder or one inside it."""
    root = (cache_dir() / "scratch").resolve()
    return next((each for each in scratch.parents if each.parent == root), scratch) / "tasks"


def sweep(dry_run: bool = False) -> list[Path]:
    """Remove and list the scratch folders of dead runs, except those that still have work to recover."""
    swept = []
    for folder in abandoned_folders(with_tasks=False):
        with suppress(OSError):
            if not dry_run:
                remove_tree(folder)
            swept.append(folder)
    return swept


def has_work_to_recover() -> bool:
    """Whether a dead run left an unfinished recovery task. It is cheap enough for every command to ask."""
    return any(abandoned_folders(with_tasks=True))


def abandoned_folders(*, with_tasks: bool) -> Iterator[Path]:
    """The scratch folders whose owners have died. Each stays locked until the next is asked for."""
    root = (cache_dir() / "scratch").resolve()
    folders = []
    with suppress(OSError), _locked(root, fcntl.LOCK_EX):  # No folder is between being made and being locked.
        folders = sorted(root.iterdir())
    for folder in (each for each in folders if _has_tasks(each) == with_tasks):
        with ExitStack() as lock:
            try:
                lock.enter_context(_locked(folder, fcntl.LOCK_EX | fcntl.LOCK_NB))
            except OSError:
                continue
            if _has_tasks(folder) == with_tasks:
                yield folder


def _has_tasks(folder: Path) -> bool:
    return any((folder / "tasks").glob("*.json"))


@contextmanager
def _locked(folder: Path, how: int) -> Iterator[None]:
    with nofollow.opened(folder) as descriptor:
        fcntl.flock(descriptor, how)
        yield
