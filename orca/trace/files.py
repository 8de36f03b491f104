"""File access for stores and exports. No link is followed, since the agent can write to the workdir."""

import errno
import fcntl
import os
import stat
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from io import BufferedReader
from pathlib import Path
from typing import BinaryIO

from orca.base.errors import OrcaError, UsageError

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


def open_inside(folder: Path | str, name: str) -> BufferedReader:
    """Open the regular file `name`, a relative path, for reading."""
    *parents, leaf = name.split("/")
    at = os.open(folder, _FOLDER)
    try:
        for parent in parents:
            at, outer = os.open(parent, _FOLDER, dir_fd=at), at
            os.close(outer)
        fd = os.open(leaf, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=at)
    except OSError as error:
        if error.errno == errno.ELOOP:
            raise OSError(errno.ELOOP, "it is a link") from None
        raise
    finally:
        os.close(at)
    if not stat.S_ISREG(os.fstat(fd).st_mode):
        os.close(fd)
        raise OSError(errno.EINVAL, "it is not a regular file")
    return open(fd, "rb")


def read_inside(folder: Path | str, name: str, limit: int) -> bytes:
    """The content of a file that may hold `limit` bytes at most."""
    with open_inside(folder, name) as file:
        size = os.fstat(file.fileno()).st_size
        if size > limit:
            raise OSError(errno.EFBIG, f"it is larger than {limit:,} bytes")
        return file.read(size)


def create(path: Path) -> BinaryIO:
    """A new private file, unbuffered."""
    return open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_APPEND, 0o600), "ab", buffering=0)


def write_all(file: BinaryIO, data: bytes) -> None:
    """Write to an unbuffered file, which may take less than it is given."""
    rest = memoryview(data)
    while rest:
        rest = rest[file.write(rest) :]


def replace(path: Path, data: bytes) -> None:
    """Write a file atomically."""
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        with create(draft) as file:
            write_all(file, data)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def make_inside(folder: Path, name: str) -> Path:
    """The path for a file `name`, with private parent folders made for it."""
    *parents, leaf = name.split("/")
    for parent in parents:
        folder = folder / parent
        folder.mkdir(0o700, exist_ok=True)
    return folder / leaf


def copy_inside(source: Path, name: str, target: Path) -> None:
    """Copy a regular file from one folder to the same place in another."""
    with open_inside(source, name) as old, create(make_inside(target, name)) as new:
        while piece := old.read(1 << 20):
            write_all(new, piece)


def is_folder(path: Path) -> bool:
    """Whether `path` is a folder, and not a link to one."""
    return path.is_dir() and not path.is_symlink()


def walk(folder: Path) -> Iterator[Path]:
    """The files below `folder`, without entering any link."""
    if is_folder(folder):
        for parent, _, names in os.walk(folder):
            yield from (Path(parent, name) for name in names)


def try_lock(file: BinaryIO) -> bool:
    """Lock a file until it is closed, or return False. A run's writer holds this lock on its event log."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextmanager
def failing_as(what: str, hint: str | None = None) -> Iterator[None]:
    """Turn an OSError into "cannot <what>: <cause>"."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            hint = "free some disk space; `orca gc --keep 10` removes old runs"
        raise OrcaError(f"cannot {what}: {error.strerror or error}", hint) from error


def check_output(path: Path, suffixes: Collection[str]) -> None:
    """Refuse an unknown extension or a missing folder. Call it before the work that fills the file."""
    if path.suffix.lower() not in suffixes:
        raise UsageError(f"cannot tell what to write to {path}", f"end it in {', '.join(suffixes)}")
    if not path.parent.is_dir():
        raise UsageError(f"there is no folder {path.parent} to write {path.name} in", "make it first")


def write_output(path: Path, data: bytes) -> int:
    """Write a private file, whole or not at all, and return its size."""
    with failing_as(f"write {path}", "check that its folder exists and is writable"):
        # The default names lie in the workdir, where an agent can plant a link.
        with suppress(FileNotFoundError):
            if not stat.S_ISREG(path.lstat().st_mode):
                raise OrcaError(f"{path} is a folder, a link or a device", "give another name")
        replace(path, data)
    return len(data)
