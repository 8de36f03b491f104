"""File access by descriptor, for folders in which an agent can plant or swap a link at any moment.

Only the root folder given to `opened` is trusted. No symlink below it is ever followed.
"""

import errno
import fcntl
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from orca.base.errors import OrcaError

MAX_FILE = 64 << 20
MAX_DEPTH = 128
_FOLDER = os.O_RDONLY | os.O_DIRECTORY
_FICLONE = 0x40049409


def open_folder(parent: int, name: bytes) -> int:
    """A descriptor for one real folder in `parent`."""
    return os.open(name, _FOLDER | os.O_NOFOLLOW, dir_fd=parent)


@contextmanager
def opened(root: Path | int, path: bytes = b"", *, create: bool = False, mode: int = 0o777) -> Iterator[int]:
    """A descriptor for the folder at `path` below `root`. `mode` is that of the folders that it creates."""
    current = os.dup(root) if isinstance(root, int) else os.open(root, _FOLDER)
    try:
        for name in filter(None, path.split(b"/")):
            if name == b"..":
                raise OSError(errno.EINVAL, "the path leaves its folder")
            if create:
                with suppress(FileExistsError):
                    os.mkdir(name, mode, dir_fd=current)
            parent, current = current, open_folder(current, name)
            os.close(parent)
        yield current
    finally:
        os.close(current)


def open_file(parent: int, name: bytes) -> tuple[int, os.stat_result]:
    """A descriptor for a regular file, and its status. A pipe in its place does not block."""
    descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY, dir_fd=parent)
    status = os.fstat(descriptor)
    if not stat.S_ISREG(status.st_mode):
        os.close(descriptor)
        raise OSError(errno.EINVAL, "not a regular file")
    return descriptor, status


def read_file(parent: int, name: bytes, limit: int = MAX_FILE) -> tuple[bytes, os.stat_result]:
    """A regular file's content, and its status from before it was read."""
    descriptor, status = open_file(parent, name)
    try:
        if status.st_size > limit:
            raise OSError(errno.EFBIG, f"larger than {limit >> 20} MiB")
        data = os.read(descriptor, status.st_size)
        while len(data) < status.st_size and (more := os.read(descriptor, status.st_size - len(data))):
            data += more
        return data, status
    finally:
        os.close(descriptor)


def read_path(root: Path | int, path: bytes, limit: int = MAX_FILE) -> bytes | None:
    """The content of the regular file at `path` below `root`, or None if there is none to be read."""
    folder, name = os.path.split(path)
    try:
        with opened(root, folder) as parent:
            return read_file(parent, name, limit)[0]
    except OSError:
        return None


def create_file(parent: int, name: bytes, mode: int) -> int:
    """Create a file that must not exist yet, and return its descriptor."""
    return os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=parent)


def write_path(root: Path | int, path: bytes, data: bytes, mode: int = 0o600) -> None:
    """Create the file at `path` below `root`, and its folders, which are private if the file is."""
    folder, name = os.path.split(path)
    with (
        opened(root, folder, create=True, mode=0o777 if mode & 0o077 else 0o700) as parent,
        open(create_file(parent, name, mode), "wb") as file,
    ):
        file.write(data)


def listing(folder: int) -> dict[bytes, bool]:
    """Each name in a folder, and whether it is a real folder itself."""
    with os.scandir(folder) as entries:
        return {os.fsencode(entry.name): entry.is_dir(follow_symlinks=False) for entry in entries}


def walk(folder: int, prefix: bytes = b"") -> Iterator[tuple[bytes, int, dict[bytes, bool]]]:
    """Yield each readable folder's prefix, descriptor and listing. Delete a listed name to skip it."""
    names = listing(folder)
    yield prefix, folder, names
    if prefix.count(b"/") >= MAX_DEPTH:
        return
    for name in sorted(name for name, is_folder in names.items() if is_folder):
        try:
            child = open_folder(folder, name)
        except OSError:
            continue
        try:
            yield from walk(child, prefix + name + b"/")
        finally:
            os.close(child)


def copy_path(source_root: Path, target_root: Path, path: bytes) -> None:
    """Copy the file, link or folder at `path` from one root to the other, with its modes and times.

    Files that already exist in the target are not overwritten.
    """
    folder, name = os.path.split(path)
    with opened(source_root, folder) as source, opened(target_root, folder, create=True) as target:
        _copy(source, target, name, depth=0)


def _copy(source: int, target: int, name: bytes, depth: int) -> None:
    status = os.lstat(name, dir_fd=source)
    with suppress(FileExistsError):
        if stat.S_ISLNK(status.st_mode):
            os.symlink(os.readlink(name, dir_fd=source), name, dir_fd=target)
        elif stat.S_ISREG(status.st_mode):
            _copy_file(source, target, name)
    if stat.S_ISDIR(status.st_mode):
        if depth > MAX_DEPTH:
            raise OSError(errno.ELOOP, f"nested deeper than {MAX_DEPTH} folders")
        with opened(source, name) as inner, opened(target, name, create=True) as copy:
            for child in listing(inner):
                _copy(inner, copy, child, depth + 1)


def _copy_file(source: int, target: int, name: bytes) -> None:
    descriptor, status = open_file(source, name)
    with (
        open(descriptor, "rb", 0) as old,
        open(create_file(target, name, status.st_mode & 0o777), "wb") as new,
    ):
        if not _reflink(old.fileno(), new.fileno()):
            while chunk := old.read(1 << 18):
                new.write(chunk)
            new.flush()
        os.utime(new.fileno(), ns=(status.st_atime_ns, status.st_mtime_ns))


def _reflink(source: int, target: int) -> bool:
    if sys.platform == "linux":
        with suppress(OSError):
            fcntl.ioctl(target, _FICLONE, source)
            return True
    return False


def remove(parent: int, name: bytes) -> None:
    """Remove a name and all below it, whatever its modes and however deep it goes."""
    try:
        if not stat.S_ISDIR(os.lstat(name, dir_fd=parent).st_mode):
            os.unlink(name, dir_fd=parent)
            return
    except FileNotFoundError:
        return
    make_writable(parent, name)
    with opened(parent, name) as top:
        # Subfolders are moved up to the top, so depth costs neither stack nor descriptors.
        pending = _empty(top, top)
        while pending:
            moved = pending.pop()
            with opened(top, moved) as folder:
                pending += _empty(folder, top)
            os.rmdir(moved, dir_fd=top)
    os.rmdir(name, dir_fd=parent)


def _empty(folder: int, top: int) -> list[bytes]:
    moved = []
    for name, is_folder in listing(folder).items():
        if is_folder:
            make_writable(folder, name)
            moved.append(os.urandom(12).hex().encode())
            os.rename(name, moved[-1], src_dir_fd=folder, dst_dir_fd=top)
        else:
            os.unlink(name, dir_fd=folder)
    return moved


def make_writable(parent: int, name: bytes) -> None:
    """Give a folder's owner every permission on it."""
    if os.lstat(name, dir_fd=parent).st_mode & 0o700 != 0o700:
        os.chmod(name, 0o700, dir_fd=parent, follow_symlinks=False)


@contextmanager
def explained(doing: str, hint: str = "check the free space and the permissions there") -> Iterator[None]:
    """Turn an `OSError` into a one-line `OrcaError` that says what orca was doing."""
    try:
        yield
    except OSError as error:
        name = f" ({os.fsdecode(error.filename)})" if isinstance(error.filename, str | bytes) else ""
        raise OrcaError(f"cannot {doing}: {error.strerror or error}{name}", hint) from error
