"""Change a store safely: build the change in a locked temporary folder, then move it into place."""

import fcntl
import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from orca.base.errors import OrcaError
from orca.permissions import grants
from orca.trace import files
from orca.trace.layout import EVENTS, RUN_ID
from orca.trace.store import Store
from orca.workspace.scratch import remove_tree

_PREFIX = ".staging-"
_REPLACED = "replaced"


@contextmanager
def staging(store: Store) -> Iterator[Path]:
    """Lock the store against other imports, scrubs and collections, and yield an empty folder in it."""
    store.create()
    lock = os.open(store.runs_dir, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        for abandoned in store.runs_dir.glob(f"{_PREFIX}*"):  # its owner would still hold the lock
            _clear(abandoned)
        area = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=store.runs_dir))
        try:
            yield area
        finally:
            _clear(area)
    finally:
        os.close(lock)


def swap(run_dir: Path, new: Path, area: Path) -> None:
    """Put `new` in a run's place. If that is cut short, the next `staging` brings the old run back."""
    run_dir.rename(files.make_inside(area, f"{_REPLACED}/{run_dir.name}"))
    new.rename(run_dir)


def empty_area(area: Path) -> None:
    """Delete all that a staging folder holds, once the change is complete."""
    for path in area.iterdir():
        remove_tree(path)


def is_live(run_dir: Path) -> bool:
    """Whether a recorder is still writing this run."""
    with suppress(OSError), files.open_inside(run_dir, EVENTS) as log:
        return not files.try_lock(log)
    return False


def refuse_live(run_dir: Path) -> None:
    """Raise if the run is still being recorded, since it can then be neither copied nor rewritten."""
    if is_live(run_dir):
        raise OrcaError(f"{run_dir.name} is still being recorded", "wait for it to end")


def is_copy(run_dir: Path) -> bool:
    """Whether the user's own run of this id is in another project, so that its grants are not this run's."""
    with suppress(OSError, ValueError, KeyError):
        return bool(json.loads(grants.entry_path(run_dir.name).read_bytes())["dir"] != str(run_dir.resolve()))
    return False


def drop_grants(run_dir: Path) -> None:
    """Forget what was granted to the run in this folder."""
    if not is_copy(run_dir):
        grants.forget(run_dir.name)


def _clear(area: Path) -> None:
    if not files.is_folder(area):
        return
    if files.is_folder(area / _REPLACED):
        for old in (area / _REPLACED).iterdir():
            if RUN_ID.fullmatch(old.name) and not os.path.lexists(area.parent / old.name):
                old.rename(area.parent / old.name)
    remove_tree(area)
