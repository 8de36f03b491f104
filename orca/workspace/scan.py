"""Turns a live folder into git trees, reading only what changed since the last scan."""

import errno
import os
import stat
import time
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass, field
from functools import partial
from operator import attrgetter, itemgetter

from orca.base.errors import OrcaError
from orca.workspace import nofollow
from orca.workspace.exclusions import is_environment, is_excluded, is_private_key, is_template, may_be_key
from orca.workspace.ignore import IGNORE_FILE, MAX_IGNORE_FILE, Rules, is_ignored
from orca.workspace.nofollow import MAX_DEPTH
from orca.workspace.store.objects import (
    EXECUTABLE,
    FILE,
    FOLDER,
    LINK,
    MAX_BYTES,
    MAX_ENTRIES,
    MIB,
    Entry,
    encode_tree,
    means_dot_git,
)
from orca.workspace.store.writer import StoreWriter

Stamp = tuple[int, ...]
"""The `stat` fields that show whether a file changed. An empty stamp forces the file to be read again."""

stamp_of: Callable[[os.stat_result], Stamp] = attrgetter(
    "st_size", "st_ctime_ns", "st_mtime_ns", "st_ino", "st_mode"
)
inode_of: Callable[[Stamp], int] = itemgetter(3)
_SECOND = 1_000_000_000
_GONE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)
_OUT_OF_RESOURCES = (errno.EMFILE, errno.ENFILE, errno.ENOMEM)


@dataclass(slots=True)
class ScannedFolder:
    """What one scan found in a folder. It is never changed afterwards."""

    stamp: Stamp = ()
    rules: Rules = ()
    has_ignore_file: bool = False
    files: list[bytes] = field(default_factory=list)
    """The files and links that are not ignored."""
    stamps: list[Stamp] = field(default_factory=list)
    leaves: dict[bytes, Entry] = field(default_factory=dict)
    """Those of `files` that could be stored."""
    folders: dict[bytes, "ScannedFolder"] = field(default_factory=dict)
    tree: bytes | None = None
    """None if there is nothing to store."""
    own_bytes: int = 0
    entries: int = 0
    size: int = 0
    """These two count all that is stored below it."""

    def walk(self, prefix: bytes = b"") -> Iterator[tuple[bytes, "ScannedFolder"]]:
        """This folder and all below it, each with its prefix."""
        yield prefix, self
        for name, folder in self.folders.items():
            yield from folder.walk(prefix + name + b"/")

    def holds(self, path: bytes) -> bool:
        """Whether its tree has a file or folder at `path`."""
        name, _, rest = path.partition(b"/")
        inner = self.folders.get(name)
        if rest:
            return inner is not None and inner.holds(rest)
        return name in self.leaves or (inner is not None and inner.tree is not None)


class Scan:
    """One pass over a folder. `tracked` names the paths that stay in though they are ignored.

    `relist` lists every folder again. A scan cached by another run needs it: tracked paths may differ.
    Without `templates`, files such as `.env.example` are left out, as format 1 did.
    `changed` holds the prefixes of the only folders that may have changed, if that is known.
    """

    def __init__(
        self,
        store: StoreWriter,
        tracked: Callable[[bytes], bool],
        *,
        relist: bool,
        templates: bool,
        changed: Container[bytes] | None = None,
    ) -> None:
        self._changed = changed
        self._store = store
        self._templates = templates
        self._tracked = tracked
        self._relist = relist
        self._started = time.time_ns()
        self._entries = self._bytes = 0
        self.skipped: list[tuple[bytes, str]] = []

    def folder(
        self, fd: int, old: ScannedFolder, outer: Rules, prefix: bytes = b"", ignored: bool = False
    ) -> ScannedFolder:
        """Scan a folder, reusing its previous scan. In an `ignored` folder only tracked paths are kept."""
        status = os.fstat(fd)
        names = None if stamp_of(status) == old.stamp and not self._relist else nofollow.listing(fd)
        if prefix and names and is_environment(names):
            return ScannedFolder()
        new = ScannedFolder(self._stable_stamp(status), outer)
        new.has_ignore_file = old.has_ignore_file if names is None else names.get(IGNORE_FILE) is False
        if ignored:
            new.rules = ((prefix, b"*"),)
        elif new.has_ignore_file and (text := nofollow.read_path(fd, IGNORE_FILE, MAX_IGNORE_FILE)):
            new.rules = (*outer, (prefix, text))
        if names is None and new.rules == old.rules:
            new.files, folders = old.files, list(old.folders)
        else:
            new.files, folders = self._included(names or nofollow.listing(fd), old, new.rules, prefix)
        entries, size = self._entries, self._bytes
        self._scan_files(fd, old, new, prefix)
        for name in folders:
            if new.rules == old.rules and (same := self._unchanged(fd, name, old, prefix)):
                self._count(same.entries, same.size)
                new.folders[name] = same
            else:
                new.folders[name] = self._subfolder(fd, name, old, new.rules, prefix)
        self._store_tree(old, new, prefix)
        new.entries, new.size = self._entries - entries, self._bytes - size
        return new

    def _unchanged(self, fd: int, name: bytes, old: ScannedFolder, prefix: bytes) -> ScannedFolder | None:
        """The last scan of a subfolder, if nothing changed in it and no other folder has taken its place."""
        if self._changed is None or prefix + name + b"/" in self._changed or name not in old.folders:
            return None
        inner = old.folders[name]
        return inner if inner.stamp and _stamps(fd, [name]) == [inner.stamp] else None

    def _included(
        self, names: dict[bytes, bool], old: ScannedFolder, rules: Rules, prefix: bytes
    ) -> tuple[list[bytes], list[bytes]]:
        admitted = old.leaves if rules == old.rules and not self._relist else {}
        files: list[bytes] = []
        folders: list[bytes] = []
        for name, is_folder in sorted(names.items()):
            known = not is_folder and name in admitted and name != IGNORE_FILE
            if known or (not self._is_excluded(name) and self._wanted(rules, prefix + name, is_folder)):
                (folders if is_folder else files).append(name)
        # Keep a .gitignore even if it ignores itself: a replay needs its rules.
        if (files or folders) and names.get(IGNORE_FILE) is False and IGNORE_FILE not in files:
            files.append(IGNORE_FILE)
        return files, folders

    def _is_excluded(self, name: bytes) -> bool:
        return is_excluded(name) or (not self._templates and is_template(name))

    def _wanted(self, rules: Rules, path: bytes, is_folder: bool) -> bool:
        return not is_ignored(rules, path, is_folder) or self._tracked(path)

    def _scan_files(self, fd: int, old: ScannedFolder, new: ScannedFolder, prefix: bytes) -> None:
        stamps = _stamps(fd, new.files) if old.files else [()] * len(new.files)
        if stamps == old.stamps and new.files == old.files and () not in stamps:
            new.stamps, new.leaves, new.own_bytes = old.stamps, old.leaves, old.own_bytes
            self._count(len(new.leaves), new.own_bytes)
            return
        before = dict(zip(old.files, old.stamps, strict=True))
        for name, stamp in zip(new.files, stamps, strict=True):
            if stamp and before.get(name) == stamp:
                leaf, size = old.leaves.get(name), stamp[0]
            else:
                leaf, size, stamp = self._read(fd, name, prefix + name, old.leaves.get(name))
            new.stamps.append(stamp)
            if leaf:
                new.leaves[name] = leaf
                new.own_bytes += size
                self._count(1, size)

    def _read(self, fd: int, name: bytes, path: bytes, old: Entry | None) -> tuple[Entry | None, int, Stamp]:
        try:
            _check_name(name)
            data, status = _content(fd, name)
        except OSError as error:
            self._skip(path, error)
            return None, 0, ()
        if may_be_key(name) and is_private_key(data):
            return None, 0, ()
        mode = LINK if stat.S_ISLNK(status.st_mode) else EXECUTABLE if status.st_mode & 0o100 else FILE
        oid = self._store.put("blob", data, path, old[1] if old else None)
        return (mode, oid), len(data), self._stable_stamp(status)

    def _subfolder(
        self, parent: int, name: bytes, old: ScannedFolder, rules: Rules, prefix: bytes
    ) -> ScannedFolder:
        path = prefix + name
        try:
            _check_name(name)
            if prefix.count(b"/") >= MAX_DEPTH:
                raise OSError(errno.ENAMETOOLONG, f"nested deeper than {MAX_DEPTH} folders")
            fd = nofollow.open_folder(parent, name)
        except OSError as error:
            self._skip(path, error)
            return ScannedFolder()
        try:
            ignored = is_ignored(rules, path, True)
            return self.folder(fd, old.folders.get(name) or ScannedFolder(), rules, path + b"/", ignored)
        finally:
            os.close(fd)

    def _store_tree(self, old: ScannedFolder, new: ScannedFolder, prefix: bytes) -> None:
        subtrees = _subtrees(new)
        self._count(len(subtrees), 0)
        if old.tree and new.leaves == old.leaves and subtrees == _subtrees(old):
            new.tree = old.tree
        elif new.leaves or subtrees or not prefix:
            new.tree = self._store.put("tree", encode_tree(new.leaves | subtrees), prefix)

    def _stable_stamp(self, status: os.stat_result) -> Stamp:
        """The file's stamp, or an empty one if it changed so recently that a new write might not show."""
        return stamp_of(status) if is_settled(status.st_ctime_ns, self._started) else ()

    def _skip(self, path: bytes, error: OSError) -> None:
        if error.errno in _OUT_OF_RESOURCES:
            raise error
        if error.errno not in _GONE:
            self.skipped.append((path, "unreadable" if error.errno == errno.EACCES else str(error.strerror)))

    def _count(self, entries: int, size: int) -> None:
        self._entries += entries
        self._bytes += size
        if self._entries > MAX_ENTRIES or self._bytes > MAX_BYTES:
            raise OrcaError(
                f"the folder holds more than {MAX_ENTRIES:,} files or {MAX_BYTES // MIB >> 10} GiB",
                "list what the agent does not need in .gitignore, or pass --no-fs",
            )


def is_settled(ctime_ns: int, now_ns: int) -> bool:
    """Whether the file system's clock has ticked since this change, so that the next one will show."""
    return ctime_ns < now_ns - (_SECOND // 25 if ctime_ns % (_SECOND // 100) else 2 * _SECOND)


def _stamps(fd: int, names: list[bytes]) -> list[Stamp]:
    """Stat these files. This dominates the scan of an unchanged tree, so it makes no Python calls."""
    try:
        return list(map(stamp_of, map(partial(os.lstat, dir_fd=fd), names)))
    except OSError:
        return [()] * len(names)


def _content(fd: int, name: bytes) -> tuple[bytes, os.stat_result]:
    status = os.lstat(name, dir_fd=fd)
    if stat.S_ISLNK(status.st_mode):
        return os.readlink(name, dir_fd=fd), status
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.EINVAL, "not a regular file")
    return nofollow.read_file(fd, name)


def _check_name(name: bytes) -> None:
    if means_dot_git(name):
        raise OSError(errno.EINVAL, "a name that git refuses")


def _subtrees(folder: ScannedFolder) -> dict[bytes, Entry]:
    return {name: (FOLDER, inner.tree) for name, inner in folder.folders.items() if inner.tree}
