"""Linux's inotify, without a thread: events wait in the kernel's queue until they are asked for.

The libraries for it deliver events from a thread, so they cannot say that all events up to now have come.
"""

import ctypes
import errno
import fcntl
import os
import struct
import termios
from collections.abc import Iterator

MODIFY, ATTRIB, CLOSE_WRITE, OPEN, MOVED_FROM, MOVED_TO = 0x2, 0x4, 0x8, 0x20, 0x40, 0x80
CREATE, DELETE, UNMOUNT, OVERFLOW, REMOVED, IS_FOLDER = 0x100, 0x200, 0x2000, 0x4000, 0x8000, 0x40000000
_DONT_FOLLOW = 0x2000000
_EVENT = struct.Struct("iIII")


class Inotify:
    """A set of watches. Every method raises `OSError`, and so does a system that has no inotify."""

    def __init__(self) -> None:
        self._libc = ctypes.CDLL(None, use_errno=True)
        if not hasattr(self._libc, "inotify_init1"):
            raise OSError(errno.ENOSYS, "this system has no inotify")
        self.descriptor = _checked(self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC))

    def watch(self, path: bytes, mask: int) -> int:
        """Watch the file or folder that is at `path` now, under any name. Returns the watch's number."""
        return _checked(self._libc.inotify_add_watch(self.descriptor, path, mask | _DONT_FOLLOW))

    def events(self) -> Iterator[tuple[int, int, bytes]]:
        """The watch, mask and name of each event that is in the queue now."""
        (size,) = struct.unpack("i", fcntl.ioctl(self.descriptor, termios.FIONREAD, bytes(4)))
        data, at = os.read(self.descriptor, size) if size else b"", 0
        while at < len(data):
            watch, mask, _, length = _EVENT.unpack_from(data, at)
            at += _EVENT.size + length
            yield watch, mask, data[at - length : at].rstrip(b"\0")

    def close(self) -> None:
        """Drop every watch."""
        os.close(self.descriptor)


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
