"""The files that git-crypt and Git LFS keep in a git directory, without which their filters cannot run."""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from orca.base.mount import Mount
from orca.workspace import nofollow
from orca.workspace.repo.repository import Repository

_CRYPT_KEYS = b"git-crypt/keys"
_LFS_OBJECTS = b"lfs/objects"
_LFS_NAME = re.compile(rb"[0-9a-f]{64}")


def lend_filter_data(repository: Repository, gitdir: Path, alternate: str, *, keys: bool) -> Iterator[Mount]:
    """Give the private `gitdir`, which reads objects from `alternate`, the project's keys and LFS objects.

    Like a `.env` file, a key is taken from the project for each run, and is never stored with one.
    """
    for folder in (repository.gitdir, repository.common) if keys else ():
        with suppress(OSError):
            nofollow.copy_path(folder, gitdir, _CRYPT_KEYS)
    with suppress(OSError), nofollow.opened(repository.common, _LFS_OBJECTS):
        # Git LFS looks for a store beside each alternate.
        yield Mount(repository.common / "lfs/objects", f"{os.path.dirname(alternate)}/lfs/objects")


def keep_lfs_objects(gitdir: Path, repository: Repository) -> None:
    """Copy the LFS objects of the private `gitdir` into the project. Its commits hold only their names."""
    if os.path.isdir(gitdir / "lfs/objects"):
        with nofollow.opened(gitdir, _LFS_OBJECTS) as store:
            for _, folder, names in nofollow.walk(store):
                for name in filter(_LFS_NAME.fullmatch, names):
                    _keep_object(folder, name, repository)


def has_lfs_objects(repository: Repository) -> bool:
    """Whether the project's LFS store holds anything."""
    return any((repository.common / "lfs/objects").glob("*/*/*"))


def _keep_object(folder: int, name: bytes, repository: Repository) -> None:
    """Copy one object, if its content has the hash that is its name."""
    place = b"/".join((_LFS_OBJECTS, name[:2], name[2:4]))
    if os.path.lexists(repository.common / os.fsdecode(place + b"/" + name)):
        return
    draft, digest = b"orca-" + os.urandom(8).hex().encode(), hashlib.sha256()
    with nofollow.opened(repository.common, place, create=True) as target:
        try:
            with (
                open(nofollow.open_file(folder, name)[0], "rb") as old,
                open(nofollow.create_file(target, draft, 0o644), "wb") as new,
            ):
                while chunk := old.read(1 << 20):
                    digest.update(chunk)
                    new.write(chunk)
            if digest.hexdigest() == name.decode():
                os.rename(draft, name, src_dir_fd=target, dst_dir_fd=target)
        finally:
            nofollow.remove(target, draft)
