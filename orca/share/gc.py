"""Removes old runs, and what killed runs left behind."""

import math
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from orca.base.dirs import cache_dir
from orca.base.errors import OrcaError, UsageError
from orca.base.words import seconds_in
from orca.home.saved import SavedSetups
from orca.permissions import grants
from orca.share.other_copies import conversations_before, made_from
from orca.share.staging import drop_grants, is_copy, is_live, staging
from orca.trace import files
from orca.trace.layout import BLOBS
from orca.trace.payloads import blob_name
from orca.trace.reader import Trace
from orca.trace.store import RunSummary, Store
from orca.workspace.cache import drop_unused_packs, purge_cache, shared_packs
from orca.workspace.kept.upkeep import free_chunks
from orca.workspace.programs import free_programs
from orca.workspace.scratch import remove_tree

_DRAFT_SECONDS = 3600  # a run's folder has its draft name for a moment only


@dataclass(frozen=True)
class Garbage:
    """What `orca gc` removes."""

    runs: Sequence[Path] = ()
    spared: Sequence[str] = ()
    """Runs past the limits that are still being written, or that a surviving run descends from."""
    blobs: Sequence[Path] = ()
    worktrees: Sequence[Path] = ()
    conversations: Sequence[Path] = ()
    bytes: int = 0
    with_work: Sequence[Path] = ()
    """The folders of removed rewinds that stay, because they may hold the only copy of a commit."""


def parse_duration(text: str) -> float:
    """Seconds, from the likes of `90m` and `2w`."""
    if (seconds := seconds_in(text)) is None:
        raise UsageError(
            f"{text!r} is not a duration", "give a number and one of s, m, h, d or w, such as 7d"
        )
    return seconds


def collect(store: Store, *, older_than: float | None, keep: int | None, dry_run: bool) -> Garbage:
    """Remove the runs that are past both limits, and the blobs and shared content that no run needs."""
    if dry_run or not store.root.exists():
        garbage = _find(store, older_than, keep)
        remaining = [run.dir for run in store.runs() if run.dir not in garbage.runs]
        with files.failing_as("read the shared store"):
            freed = free_chunks(store.project, lambda: remaining, dry_run=True)
        return replace(garbage, bytes=garbage.bytes + freed)
    with files.failing_as("remove old runs"), staging(store) as area:
        garbage = _find(store, older_than, keep)
        for run in garbage.runs:
            drop_grants(run)
            run.rename(area / run.name)  # gone in one step
        for folder in (*garbage.worktrees, *_half_created(store)):
            remove_tree(folder)
        for file in (*garbage.blobs, *garbage.conversations):
            file.unlink()
        SavedSetups(store.project).prune([run.name for run in garbage.runs], [r.run_id for r in store.runs()])
        for run in garbage.runs:
            remove_tree(area / run.name)
        if garbage.runs and not store.runs():
            purge_cache(store.project)
        return replace(garbage, bytes=garbage.bytes + free_shared(store))


def free_shared(store: Store) -> int:
    """Delete what no run needs from the shared store, and return the size of the chunks among it."""
    drop_unused_packs(store.project)
    free_programs()
    return free_chunks(store.project, lambda: [run.dir for run in store.runs()])


def _find(store: Store, older_than: float | None, keep: int | None) -> Garbage:
    runs = store.runs()
    expired = _expired(runs, older_than, keep)
    needed = _with_ancestors(runs, [run for run in runs if run not in expired or is_live(run.dir)])
    removed = [run.dir for run in runs if run.run_id not in needed]
    blobs = [blob for run in runs if run.run_id in needed for blob in _orphans(run.dir)]
    kept_folders = (cache_dir() / "worktrees" / run.name for run in removed if not is_copy(run))
    folders = list(filter(files.is_folder, kept_folders))
    with_work = list(filter(_has_git_work, folders))
    worktrees = [folder for folder in folders if folder not in with_work]
    since = _first_own([run for run in runs if run.run_id in needed])
    conversations = conversations_before(store.project, since) if removed else []
    doomed = [path for folder in (*removed, *worktrees) for path in files.walk(folder)]
    size = _freed([*doomed, *shared_packs(store.project)])
    size += sum(file.lstat().st_size for file in (*blobs, *conversations))
    spared = [run.run_id for run in runs if run in expired and run.run_id in needed]
    return Garbage(removed, spared, blobs, worktrees, conversations, size, with_work)


def _has_git_work(folder: Path) -> bool:
    """Whether a rewind's copy has objects of its own. Its commits and stashes are in no other place."""
    objects = folder / ".git/objects"
    borrows = (objects / "info/alternates").exists()
    return borrows and any(path.parent.name != "info" for path in files.walk(objects))


def _first_own(runs: list[RunSummary]) -> float:
    """When the user's oldest remaining run began. A conversation that ended earlier is not theirs."""
    own = (run for run in runs if grants.entry_path(run.run_id).exists())
    return min((datetime.fromisoformat(run.created_at).timestamp() for run in own), default=math.inf)


def _expired(runs: list[RunSummary], older_than: float | None, keep: int | None) -> set[RunSummary]:
    if older_than is None and keep is None:
        return set()
    now = datetime.now(UTC)
    return {
        run
        for run in runs[keep or 0 :]
        if older_than is None or (now - datetime.fromisoformat(run.created_at)).total_seconds() > older_than
    }


def _with_ancestors(runs: list[RunSummary], survivors: list[RunSummary]) -> set[str]:
    parents = {run.run_id: made_from(run) for run in runs}
    needed: set[str] = set()
    for survivor in survivors:
        run_id: str | None = survivor.run_id
        while run_id is not None and run_id not in needed:
            needed.add(run_id)
            run_id = parents.get(run_id)
    return needed


def _orphans(run_dir: Path) -> list[Path]:
    """Find the blobs that no event names. A damaged or unsealed log could name more, so it yields none."""
    stored = list(files.walk(run_dir / BLOBS))
    with suppress(OrcaError):
        if stored and (trace := Trace(run_dir)).integrity() == "verified" and not trace.problems:
            named = {run_dir / name for event in trace.events if (name := blob_name(event.payload))}
            return [path for path in stored if path not in named]
    return []


def _half_created(store: Store) -> list[Path]:
    drafts = filter(files.is_folder, store.runs_dir.glob(".run_*.new"))
    return [path for path in drafts if time.time() - path.lstat().st_mtime > _DRAFT_SECONDS]


def _freed(paths: list[Path]) -> int:
    """The size of the files whose hard links are all among these paths."""
    links: Counter[tuple[int, int, int]] = Counter()
    for path in paths:
        with suppress(FileNotFoundError):  # A recording may replace a shared pack at any time.
            status = path.lstat()
            links[status.st_ino, status.st_nlink, status.st_size] += 1
    return sum(size for (_, total, size), found in links.items() if found >= total)
