"""What a container starts from: its image, and orca's own files in it as a tree that packs into a tar."""

import hashlib
import io
import tarfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from orca.base.mount import Mount

ASSETS = "/opt/orca/sandbox"
SHIMS = "/opt/orca/bin"
REAL_SHELLS = "/opt/orca/real"
SYSTEM_GIT = "/usr/bin/git"
"""Every image has the git shim here, and the real git beside the real shells."""
PYTHON = "/opt/orca/python"
SYSTEM_PATH = ("/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin")


@dataclass(frozen=True)
class Rootfs:
    """An image with orca's files under /opt/orca, and what goes with it."""

    name: str
    """The image's name, as the user gave it."""
    image_id: str
    """The id that `name` resolved to."""
    runs_as: str
    """The image to start: `image_id`, or that with orca's layer on top."""
    arch: str
    shell: str
    path: Sequence[str]
    env: Mapping[str, str]
    mounts: Sequence[Mount] = ()
    """The host's files and folders that are mounted into the image."""
    covers: Sequence[Mount] = ()
    """Mounts over some of those: shims over shells, and an empty file over credential files."""
    volumes: Sequence[str] = ()
    """Folders that the image asks to have writable."""
    withheld: Sequence[str] = ()
    """Files in /etc that an install links to, and that were left out because they hold a credential."""


@dataclass(frozen=True)
class EmptyFolder:
    """An empty folder."""

    mode: int = 0o755


@dataclass(frozen=True)
class Symlink:
    """A symbolic link."""

    target: str


Tree = Mapping[str, bytes | EmptyFolder | Symlink]


def read_tree(folder: Path, at: str) -> dict[str, bytes | EmptyFolder | Symlink]:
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
    entries = {str(parent): EmptyFolder() for name in tree for parent in Path(name.lstrip("/")).parents[:-1]}
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for name, entry in sorted({**entries, **{n.lstrip("/"): e for n, e in tree.items()}}.items()):
            member, content = tarfile.TarInfo(name), None
            if isinstance(entry, EmptyFolder):
                member.type, member.mode = tarfile.DIRTYPE, entry.mode
            elif isinstance(entry, Symlink):
                member.type, member.linkname = tarfile.SYMTYPE, entry.target
            else:
                member.size, member.mode = len(entry), 0o755 if entry.startswith(b"#!") else 0o644
                content = io.BytesIO(entry)
            tar.addfile(member, content)
    return buffer.getvalue()
