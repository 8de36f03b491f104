"""Files that the host writes or reads. The agent may have left a link or a FIFO at any of these paths."""

from __future__ import annotations

import binascii
import errno
import os
import stat

MAX_FILES = 10_000
MAX_LISTING = 512 << 10


def write(path: str, data: str, append: bool) -> None:
    """Create a file and its folders, or add to it. `data` is base64."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "ab" if append else "wb", opener=_open_regular) as file:
        content = binascii.a2b_base64(data)
        file.write(content)
        if not append and content.startswith(b"#!"):  # a hook's or a skill's script
            os.fchmod(file.fileno(), 0o700)


def read(path: str, offset: int, size: int) -> str:
    """A part of a file, as base64."""
    with open(path, "rb", opener=_open_regular) as file:
        file.seek(offset)
        return binascii.b2a_base64(file.read(size), newline=False).decode()


def sizes(folder: str) -> dict[str, int]:
    """The size of each regular file under a folder, by relative path."""
    found: dict[str, int] = {}
    length = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            path = os.path.join(parent, name)
            status = os.lstat(path)
            if stat.S_ISREG(status.st_mode):
                found[os.path.relpath(path, folder)] = status.st_size
                length += len(os.fsencode(path))
            if len(found) > MAX_FILES or length > MAX_LISTING:
                raise OSError(errno.E2BIG, "it holds too many files")
    return found


def which(program: str, path: str) -> str | None:
    """The first executable of this name on `path`."""
    for folder in [""] if "/" in program else path.split(os.pathsep):
        candidate = os.path.join(folder, program)
        if os.path.isfile(candidate) and os.access(candidate, os.X_OK):
            return candidate
    return None


def _open_regular(path: str, flags: int) -> int:
    fd = os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600)
    if not stat.S_ISREG(os.fstat(fd).st_mode):
        os.close(fd)
        raise OSError(errno.EINVAL, "it is not a regular file")
    return fd
