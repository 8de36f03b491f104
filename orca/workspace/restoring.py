"""Gives a checkout of a run the dependencies and ignored files that the run kept."""

import json
import os
from contextlib import suppress
from pathlib import Path

from orca.workspace import nofollow
from orca.workspace.ignored.dependencies import interpreters
from orca.workspace.ignored.keeping import DEPENDENCIES, IGNORED
from orca.workspace.ignored.survey import survey
from orca.workspace.kept.sets import LACKING, KeptFiles
from orca.workspace.snapshot_store import SnapshotStore
from orca.workspace.stage import Stage
from orca.workspace.store.objects import StoreError, parse_id
from orca.workspace.store.trees import differences


def restore_kept(stage: Stage, kept: KeptFiles, setup_cache: Path | None, *, user_programs: bool) -> None:
    """Put a run's kept files into a checkout of it. What --setup has installed takes their place."""
    installed = set(survey(setup_cache).dependencies) if setup_cache else set()
    for kind in (DEPENDENCIES, IGNORED):
        try:
            if kind in kept.sets():
                kept.restore(kind, stage.folder, installed)
                if kind == DEPENDENCIES and user_programs:
                    stage.programs += interpreters(stage.folder, set(kept.paths(kind)) - installed)
        except StoreError as error:
            what = "the dependencies" if kind == DEPENDENCIES else "the ignored files"
            stage.conditions.left_out[what] = f"their kept copy cannot be used: {error.problem}"
    if kept.is_carried and LACKING in kept.sets():
        stage.conditions.left_out |= _lacking(kept)


def _lacking(kept: KeptFiles) -> dict[str, str]:
    """What the sender of a complete bundle left out of it, each with the reason."""
    try:
        reasons = json.loads(next(kept.each(LACKING))[1])
        return {name: str(reason) for name, reason in reasons.items()}
    except (StoreError, StopIteration, ValueError, AttributeError, RecursionError):
        return {"whatever the sender left out": "the bundle's list is damaged"}


def date_changes(folder: Path, snapshots: SnapshotStore, first: str, tree: str) -> None:
    """In a checkout of a later snapshot, give the present time to each file that differs from the first.

    The kept build outputs were made from the first snapshot. With its old time, a changed source would look
    built already to `make`, or to Python's bytecode cache. A deleted file that was kept too is removed.
    """
    trees = snapshots.trees
    trees.measure(parse_id(first))
    for path, _, new in differences(trees, parse_id(first), trees, parse_id(tree)):
        parent, name = os.path.split(path)
        with suppress(OSError), nofollow.opened(folder, parent) as inner:
            if new:
                os.utime(name, dir_fd=inner, follow_symlinks=False)
            else:
                os.unlink(name, dir_fd=inner)
