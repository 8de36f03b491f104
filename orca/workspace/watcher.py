"""Tells a scan which folders may have changed, so that it can skip the rest of a large project.

Each folder and each file has a watch of its own, because a folder's watch misses a write through a hard link
that lies elsewhere. A write through a memory map raises no event until the file is closed, so `_Mappers`
looks for those. On any doubt, every folder may have changed.
"""

import ctypes
import errno
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from orca.workspace import inotify
from orca.workspace.scan import ScannedFolder, Stamp, inode_of, stamp_of

_CHANGES = inotify.MODIFY | inotify.ATTRIB | inotify.CLOSE_WRITE
_CHANGES |= inotify.CREATE | inotify.DELETE | inotify.MOVED_FROM | inotify.MOVED_TO
_LOCAL = {0xEF53, 0x58465342, 0x9123683E, 0x2FC12FC1, 0xF2F52010, 0x01021994, 0x794C7630}
"""ext4, XFS, Btrfs, ZFS, F2FS, tmpfs and overlayfs. Others can be changed without this kernel's knowing."""
_WATCH_LIMIT = Path("/proc/sys/fs/inotify/max_user_watches")
_SHARED_MAP = re.compile(rb"^\S+ ...s \S+ \S+ (\d+)", re.MULTILINE)
_INODE = re.compile(rb"^ino:\t(\d+)", re.MULTILINE)


class Watcher:
    """Watches what the scans of `folder` found. After an `OSError` it is of no more use."""

    def __init__(self, folder: Path) -> None:
        self._most = int(_WATCH_LIMIT.read_text()) // 2  # the user's editor needs some too
        self._root = os.path.realpath(bytes(folder)) + b"/"
        self._inotify = inotify.Inotify()
        self._mappers = _Mappers()
        self._followed = ScannedFolder()
        self._by_watch: defaultdict[int, tuple[bytes, ...]] = defaultdict(tuple)
        self._by_inode: defaultdict[int, tuple[bytes, ...]] = defaultdict(tuple)
        self._unsettled: set[bytes] = set()
        """The folders that hold something without a stamp, which every scan reads again."""
        self._unwatched: set[bytes] = set()
        """The folders in which something changed between its scan and its watch."""
        self._devices: set[int] = set()

    def follow(self, scan: ScannedFolder) -> None:
        """Watch all that is new in the latest scan."""
        if scan is self._followed:
            return
        if scan.entries > self._most:
            raise OSError(errno.ENOSPC, "there are too many files to watch")
        again, self._unwatched, self._unsettled = self._unwatched, set(), set()
        for prefix, old, new in _rescanned(self._followed, scan):
            known = {} if prefix in again else _stamps(old)
            for name, stamp in _stamps(new).items():
                if not stamp:
                    self._unsettled.add(prefix)
                elif stamp != known.get(name) and not self._watch(prefix, name, stamp):
                    self._unwatched.add(prefix)
        self._followed = scan

    def changed_since(self, scan: ScannedFolder) -> set[bytes] | None:
        """The prefixes of the folders that may have changed, and of those above them. None means all."""
        self.follow(scan)
        # In this order, a process that ends in between has closed its files, which is an event.
        found = {prefix for inode in self._mappers.inodes() for prefix in self._by_inode.get(inode, ())}
        is_whole = True
        for watch, mask, _ in self._inotify.events():
            is_whole &= not mask & (inotify.OVERFLOW | inotify.UNMOUNT)
            found.update((self._by_watch.pop if mask & inotify.REMOVED else self._by_watch.get)(watch, ()))
        if not is_whole:
            return None
        found |= self._unsettled | self._unwatched
        return {prefix[: slash.end()] for prefix in found for slash in re.finditer(b"/", prefix)}

    def close(self) -> None:
        """Stop watching."""
        self._inotify.close()

    def _watch(self, prefix: bytes, name: bytes, stamp: Stamp) -> bool:
        """Watch a file, or with no name the folder. False if it is no longer as it was scanned."""
        path = (self._root + prefix + name).rstrip(b"/")
        try:
            watch = self._inotify.watch(path, _CHANGES)
            status = os.lstat(path)
        except (FileNotFoundError, NotADirectoryError):
            return False
        if len(self._by_watch) > self._most or not self._is_local(path, status.st_dev):
            raise OSError(errno.EINVAL, "these files cannot be watched")
        for places, key in ((self._by_watch, watch), (self._by_inode, inode_of(stamp))):
            if prefix not in places[key]:
                places[key] += (prefix,)
        return stamp_of(status) == stamp

    def _is_local(self, path: bytes, device: int) -> bool:
        if device not in self._devices:
            statfs = (ctypes.c_ulong * 32)()  # its first field is the type
            if ctypes.CDLL(None).statfs(path, statfs) or statfs[0] & 0xFFFFFFFF not in _LOCAL:
                return False
            self._devices.add(device)
        return True


class _Mappers:
    """Finds the files that a process may have written through a memory map, and not yet closed.

    Such a write moves a file's time only in a page fault, so a process with no new fault is passed over.
    """

    def __init__(self) -> None:
        self._faults: dict[str, list[bytes]] = {}

    def inodes(self) -> Iterator[int]:
        before, self._faults = self._faults, {}
        for pid in filter(str.isdecimal, os.listdir("/proc")):
            with suppress(OSError):  # it has ended, or is another user's
                fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
                self._faults[pid] = [fields[7], fields[9], fields[19]]  # minor, major, start time
                if self._faults[pid] != before.get(pid):
                    yield from _writable_inodes(pid)


def _writable_inodes(pid: str) -> Iterator[int]:
    yield from map(int, _SHARED_MAP.findall(Path(f"/proc/{pid}/maps").read_bytes()))
    for descriptor in os.listdir(f"/proc/{pid}/fd"):
        with suppress(OSError):  # The link is asked first, since an inotify's `fdinfo` lists every watch.
            link = f"/proc/{pid}/fd/{descriptor}"
            if os.lstat(link).st_mode & 0o600 == 0o600 and os.readlink(link).startswith("/"):
                yield from map(int, _INODE.findall(Path(f"/proc/{pid}/fdinfo/{descriptor}").read_bytes()))


def _rescanned(
    old: ScannedFolder, new: ScannedFolder, prefix: bytes = b""
) -> Iterator[tuple[bytes, ScannedFolder, ScannedFolder]]:
    if old is not new:
        yield prefix, old, new
        for name, inner in new.folders.items():
            yield from _rescanned(old.folders.get(name) or ScannedFolder(), inner, prefix + name + b"/")


def _stamps(folder: ScannedFolder) -> dict[bytes, Stamp]:
    return {b"": folder.stamp, **dict(zip(folder.files, folder.stamps, strict=True))}
