"""Keeps the git objects of a run's repositories, so that it replays after the project has pruned them.

Git never changes a file in `objects/`, so a later recording stores only the new ones.
"""

import os
import stat
import tempfile
from collections.abc import Callable
from pathlib import Path

from orca.base.errors import OrcaError
from orca.workspace.ignored.start_state import StartState
from orca.workspace.kept.sets import KeptFiles
from orca.workspace.repo.gitstate import base_config
from orca.workspace.repo.privategit import write_git_dir
from orca.workspace.repo.repository import Repository
from orca.workspace.store.objects import StoreError
from orca.workspace.transfer import search_store

HISTORY = "history-"
"""Begins the name of each such set. The repository's number follows."""
_OBJECTS = b"objects"


def keep_history(kept: KeptFiles, state: StartState, budget: int) -> None:
    """Keep the objects of each repository, whole or not at all. `state` learns what was left out."""
    for number, git in enumerate(state.repositories):
        if git.common is None:
            continue
        try:
            result = kept.keep(f"{HISTORY}{number}", git.common, [_OBJECTS], budget)
            why, budget = next(iter(result.left_out.values()), None), budget - result.size
        except OrcaError as error:
            why = error.message
        if why:
            state.left_out[os.fsdecode(git.at + b".git")] = why


def kept_history(
    kept: KeptFiles, number: int, today: Repository | None, blank: Callable[[], Path]
) -> Repository | None:
    """A repository with the objects that a run started with. It is `today` while that has all their files."""
    try:
        if (name := f"{HISTORY}{number}") not in kept.sets() or not kept.paths(name):
            return today
        with kept.opened() as folders:
            paths = [path for path, item in folders.walk(kept.sets()[name]) if stat.S_ISREG(item.mode)]
        needed = (path for path in paths if not path.startswith(b"objects/info/"))
        if today and all(os.path.isfile(today.common / os.fsdecode(path)) for path in needed):
            return today
        kept.restore(name, folder := blank())
    except StoreError:  # The project may still have the objects. The caller says so if it has not.
        return today
    write_git_dir(folder, {b"HEAD": b"ref: refs/heads/main\n", b"config": base_config()})
    return Repository(folder, folder, folder)


def history_holds(kept: KeptFiles, name: str, holds: Callable[[bytes], bool]) -> bool:
    """Whether any object of a kept history matches. A search of its compressed files would miss it."""
    with tempfile.TemporaryDirectory(prefix="orca-history-") as folder:
        kept.restore(name, Path(folder))
        return bool(search_store(Path(folder), holds))
