"""The files that orca puts into images, and the tar archives that carry them to the engine."""

import hashlib
import io
import tarfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

ASSETS = "/opt/orca/sandbox"
SHIMS = "/opt/orca/bin"
REAL_SHELLS = "/opt/orca/real"
PYTHON = "/opt/orca/python"


@dataclass(frozen=True)
class Folder:
    """An empty folder."""

    mode: int = 0o755


@dataclass(frozen=True)
class Link:
    """A symbolic link."""

    target: str


Tree = Mapping[str, bytes | Folder | Link]


def read_tree(folder: Path, at: str) -> dict[str, bytes | Folder | Link]:
    """Read a folder's files as a tree rooted at `at`. Skip bytecode: the image has another Python."""
    files = (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {f"{at}/{path.relative_to(folder)}": path.read_bytes() for path in files}


def digest(tree: Tree) -> str:
    """A short hash of the tree's names and contents."""
    total = hashlib.sha256()
    for name, entry in sorted(tree.items()):
        content = entry if isinstance(entry, bytes) else repr(entry).encode()
        total.update(f"{name!r} {len(content)} ".encode() + content)
    return total.hexdigest()[:16]


def archive(tree: Tree) -> bytes:
    """Pack the tree as a world-readable tar. Files that start with `#!` are made executable."""
    entries = {str(parent): Folder() for name in tree for parent in Path(name.lstrip("/")).parents[:-1]}
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for name, entry in sorted({**entries, **{n.lstrip("/"): e for n, e in tree.items()}}.items()):
            member, content = tarfile.TarInfo(name), None
            if isinstance(entry, Folder):
                member.type, member.mode = tarfile.DIRTYPE, entry.mode
            elif isinstance(entry, Link):
                member.type, member.linkname = tarfile.SYMTYPE, entry.target
            else:
                member.size, member.mode = len(entry), 0o755 if entry.startswith(b"#!") else 0o644
                content = io.BytesIO(entry)
            tar.addfile(member, content)
    return buffer.getvalue()
