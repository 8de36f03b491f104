"""Merges the agent's changes to the index into the user's, path by path. No I/O."""

import os
from collections.abc import Iterable

from orca.workspace.nofollow import MAX_DEPTH
from orca.workspace.repo.gitdir import Files
from orca.workspace.store.gitindex import SKIP_WORKTREE, STAGE, IndexEntry, parse_index
from orca.workspace.store.objects import EXECUTABLE, FILE, FOLDER, GITLINK, LINK, is_safe_name

Index = dict[bytes, list[IndexEntry]]
"""The entries of each path. A path with a merge conflict has several."""


def read_index(files: Files) -> Index:
    """The index among a worktree's files. Raises `ValueError` if it is damaged."""
    index: Index = {}
    for entry in parse_index(files.get(b"index", b""), files.get):
        index.setdefault(entry.path, []).append(entry)
    return index


def changed_paths(before: Index, after: Index) -> list[bytes]:
    """The paths whose staged content or flags differ. Cached file times do not count."""
    paths = (path for path in before.keys() | after.keys() if before.get(path) != after.get(path))
    return sorted(path for path in paths if _staged(before, path) != _staged(after, path))


def _staged(index: Index, path: bytes) -> list[tuple[int, bytes, int, int]]:
    return [(each.mode, each.oid, each.flags, each.extended) for each in index.get(path, ())]


def seen_from_host(index: Index, host: Index, prefix: bytes) -> Index:
    """Undo the skip-worktree flags that hid everything outside the subfolder `prefix` from the agent."""

    def restored(entry: IndexEntry) -> IndexEntry:
        own = host[entry.path][0].extended & SKIP_WORKTREE if entry.path in host else 0
        return entry._replace(extended=entry.extended & ~SKIP_WORKTREE | own)

    return {path: each if path.startswith(prefix) else [*map(restored, each)] for path, each in index.items()}


def merge_indexes(base: Index, agent: Index, host: Index) -> tuple[list[IndexEntry], list[bytes]]:
    """The host's entries with the agent's changes since `base`, and the paths where the host's were kept.

    Raises `ValueError` if the result is not an index that git could have written.
    """
    merged, conflicts = dict(host), []
    for path in changed_paths(base, agent):
        if _staged(host, path) not in (_staged(base, path), _staged(agent, path)):
            conflicts.append(path)
        elif path in agent:
            _check(agent[path])
            merged[path] = agent[path]
        else:
            merged.pop(path, None)
    _check_folders(path for path, entries in merged.items() if not entries[0].flags & STAGE)
    return [entry for path in sorted(merged) for entry in merged[path]], conflicts


def _check(entries: list[IndexEntry]) -> None:
    path, stages = entries[0].path, [entry.flags & STAGE for entry in entries]
    modes = (FOLDER,) if path.endswith(b"/") else (FILE, EXECUTABLE, LINK, GITLINK)
    names = path.removesuffix(b"/").split(b"/")
    if (
        not all(map(is_safe_name, names))
        or len(names) > MAX_DEPTH
        or any(entry.mode not in modes for entry in entries)
        or stages != sorted(set(stages))
        or (0 in stages and len(stages) > 1)
    ):
        raise ValueError(f"its entry for {os.fsdecode(path[:200])!r} is unsafe")


def _check_folders(paths: Iterable[bytes]) -> None:
    """Refuse a path that is both a file and a folder: a checkout could write through it as a link."""
    files, seen = {path.removesuffix(b"/") for path in paths}, set()
    for path in files:
        while (path := path.rpartition(b"/")[0]) and path not in seen:
            if path in files:
                raise ValueError(f"{os.fsdecode(path[:200])!r} is both a file and a folder in it")
            seen.add(path)
