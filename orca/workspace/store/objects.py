"""Git's object ids and trees. No I/O."""

import hashlib
import re
from collections.abc import Mapping
from typing import Literal

from orca.base.errors import OrcaError

MIB = 1 << 20
MAX_BYTES = 8192 * MIB
MAX_ENTRIES = 1_000_000

FILE, EXECUTABLE, LINK, FOLDER, GITLINK = 0o100644, 0o100755, 0o120000, 0o40000, 0o160000

Kind = Literal["commit", "tree", "blob", "tag"]
Entry = tuple[int, bytes]
"""A mode and a binary object id."""

_MODES = {b"%o" % mode: mode for mode in (FILE, EXECUTABLE, LINK, FOLDER, GITLINK)} | {b"100664": FILE}
_TREE_ENTRY = re.compile(rb"([0-7]{5,6}) ([^\0/]{1,1024})\0(.{20})", re.DOTALL)
_HFS_IGNORES = re.compile(rb"\xe2\x80[\x8c-\x8f\xaa-\xae]|\xe2\x81[\xaa-\xaf]|\xef\xbb\xbf")
_NTFS_DOT_GIT = re.compile(rb"(?:^|\\)(?:\.git|git~1)[. ]*(?:[:\\]|\Z)", re.IGNORECASE)


class StoreError(OrcaError):
    """A snapshot store is damaged, incomplete or over a limit."""

    def __init__(self, problem: str) -> None:
        super().__init__(
            f"the snapshots cannot be used: {problem}",
            "the run's fs/ folder is damaged or was not written by orca; get a fresh copy of the run",
        )
        self.problem = problem


def object_id(kind: Kind, data: bytes) -> bytes:
    """The binary id that git gives this object."""
    digest = hashlib.sha1(b"%s %d\0" % (kind.encode(), len(data)))
    digest.update(data)
    return digest.digest()


EMPTY_TREE = object_id("tree", b"")


def parse_id(text: str) -> bytes:
    """The binary form of an id that came from a trace."""
    if not re.fullmatch(r"[0-9a-f]{40}", text):
        raise StoreError(f"{text[:60]!r} is not an object id")
    return bytes.fromhex(text)


def means_dot_git(name: bytes) -> bool:
    """Whether some file system would take this name for `.git`."""
    return _NTFS_DOT_GIT.search(name if name.isascii() else _HFS_IGNORES.sub(b"", name)) is not None


def is_safe_name(name: bytes) -> bool:
    """Whether creating this name in a folder stays in that folder, and out of its repository."""
    return (
        name not in (b"", b".", b"..") and b"/" not in name and b"\0" not in name and not means_dot_git(name)
    )


def parse_tree(data: bytes) -> dict[bytes, Entry]:
    """A tree's entries by name. Refuses any that would be unsafe to check out."""
    entries: dict[bytes, Entry] = {}
    position = 0
    while position < len(data):
        found = _TREE_ENTRY.match(data, position)
        if found is None or found[1] not in _MODES:
            raise StoreError("a tree is malformed")
        mode, name, oid = found.groups()
        if name in entries or name in (b".", b"..") or means_dot_git(name):
            raise StoreError(f"a tree holds the unsafe or repeated name {name[:60]!r}")
        if len(entries) == MAX_ENTRIES:
            raise StoreError(f"a tree holds more than {MAX_ENTRIES:,} entries")
        entries[name] = (_MODES[mode], oid)
        position = found.end()
    return entries


def encode_tree(entries: Mapping[bytes, Entry]) -> bytes:
    """The tree object with these entries."""
    order = sorted(entries, key=lambda name: name + b"/" if entries[name][0] == FOLDER else name)
    return b"".join([b"%o %s\0%s" % (entries[name][0], name, entries[name][1]) for name in order])
