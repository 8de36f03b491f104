"""Read the arguments of a paused call, and the state of its thread, from /proc."""

from __future__ import annotations

import ctypes
import errno
import os
import socket
import struct
import sys
from typing import Any

MAX_WORDS = 1024
MAX_ARGV_BYTES = 32 << 10
MAX_PATH = 4096
AT_FDCWD = -100
_PAGE = 4096
_MAX_LINKS = 40
_OPENAT2, _RESOLVE_NO_SYMLINKS = ctypes.c_long(437), 4
_O_PATH = getattr(os, "O_PATH", 0)
_WITHOUT_LINKS = struct.pack("QQQ", _O_PATH | os.O_CLOEXEC, 0, _RESOLVE_NO_SYMLINKS)
_system_call = ctypes.CDLL(None, use_errno=True).syscall


class Caller:
    """The thread that made a call. Its methods raise `OSError` if it is gone, or is not dumpable."""

    def __init__(self, thread: int, pointer_size: int) -> None:
        self.thread = thread
        self._pointer_size = pointer_size
        self._memory: int | None = None
        self._pages: dict[int, bytes] = {}

    def close(self) -> None:
        """Release the thread's memory."""
        if self._memory is not None:
            os.close(self._memory)

    def pid(self) -> int:
        """The process that the thread belongs to."""
        return int(read_start(f"/proc/{self.thread}/status", 512).partition(b"\nTgid:")[2].split(None, 1)[0])

    def cwd(self) -> str:
        """The working directory."""
        return os.readlink(f"/proc/{self.thread}/cwd")

    def read(self, address: int, size: int) -> bytes:
        """`size` bytes of memory."""
        data = b""
        while len(data) < size:
            data += self._rest_of_page(address + len(data), size - len(data))
        return data

    def string(self, address: int, limit: int = MAX_PATH) -> str | None:
        """A C string, or None if it has `limit` bytes or more."""
        data = b""
        while len(data) < limit:
            text, end, _ = self._rest_of_page(address + len(data), limit - len(data)).partition(b"\0")
            data += text
            if end:
                return data.decode(errors="surrogateescape")
        return None

    def pointer(self, array: int, index: int) -> int:
        """One item of an array of pointers."""
        size = self._pointer_size
        return int.from_bytes(self.read(array + index * size, size), sys.byteorder)

    def argv(self, array: int) -> tuple[list[str], bool]:
        """The words that fit the limits, and whether any were left out.

        A word is never cut short, because redaction would not recognise half of a secret.
        """
        words: list[str] = []
        room = MAX_ARGV_BYTES
        while array and (address := self.pointer(array, len(words))):
            word = self.string(address, room)
            if word is None or len(words) == MAX_WORDS:
                return words, True
            words.append(word)
            room -= len(word)
        return words, False

    def socket_address(self, address: int, size: int) -> dict[str, Any] | None:
        """The `address` and `port` of an IP socket, or the path of a unix socket as its `address`."""
        data = self.read(address, min(size & 0xFFFFFFFF, 128)).ljust(24, b"\0")
        family, port = int.from_bytes(data[:2], sys.byteorder), int.from_bytes(data[2:4], "big")
        if family in (socket.AF_INET, socket.AF_INET6):
            packed = data[4:8] if family == socket.AF_INET else data[8:24]
            return {"address": socket.inet_ntop(family, packed), "port": port}
        if family == socket.AF_UNIX:
            path = data[2:] if data[2] else b"@" + data[3:]
            return {"address": path.partition(b"\0")[0].decode(errors="surrogateescape")}
        return None if family == socket.AF_UNSPEC else {"address": f"address family {family}"}

    def identity(self, directory: int, path: str) -> tuple[int, int] | None:
        """The device and inode that `openat(directory, path)` would reach, or None if nothing is there.

        This runs for every open. Most paths hold no link, and the kernel can walk those in one call.
        """
        start = AT_FDCWD if path.startswith("/") else os.open(self._start(directory), _O_PATH)
        size = ctypes.c_size_t(len(_WITHOUT_LINKS))
        fd = _system_call(_OPENAT2, ctypes.c_long(start), os.fsencode(path), _WITHOUT_LINKS, size)
        if start != AT_FDCWD:
            os.close(start)
        if fd >= 0:
            status = os.fstat(fd)
            os.close(fd)
        elif ctypes.get_errno() == errno.ENOENT:
            return None
        else:
            status = os.stat(self.resolve(directory, path))
        return status.st_dev, status.st_ino

    def resolve(self, directory: int, path: str) -> str:
        """Follow the links in a path, as `openat(directory, path)` would for the caller.

        `os.path.realpath` would take /proc/self to mean the supervisor. A link in /proc to a deleted file is
        left in the result, since there is no other way to reach that file.
        """
        if not path.startswith("/"):
            path = f"{self._start(directory)}/{path}"
        resolved, links, names = "", 0, path.split("/")[::-1]
        while names:
            name = names.pop()
            if name == "..":
                resolved = resolved.rpartition("/")[0]
            elif resolved == "/proc" and name in ("self", "thread-self"):
                resolved = f"/proc/{self.thread}"
            elif name not in ("", "."):
                step = f"{resolved}/{name}"
                target = _link_target(step)
                if target is None:
                    resolved = step
                elif step.startswith("/proc/") and target.endswith(" (deleted)"):
                    return "/".join([step, *names[::-1]]).rstrip("/")
                elif (links := links + 1) > _MAX_LINKS:
                    raise OSError(errno.ELOOP, "too many links")
                else:
                    resolved = "" if target.startswith("/") else resolved
                    names += target.split("/")[::-1]
        return resolved or "/"

    def _start(self, directory: int) -> str:
        (fd,) = struct.unpack("i", struct.pack("I", directory & 0xFFFFFFFF))
        return f"/proc/{self.thread}/{'cwd' if fd == AT_FDCWD else f'fd/{fd}'}"

    def _rest_of_page(self, address: int, limit: int) -> bytes:
        number, offset = divmod(address, _PAGE)
        if number not in self._pages:
            if self._memory is None:
                self._memory = os.open(f"/proc/{self.thread}/mem", os.O_RDONLY)
            page = os.pread(self._memory, _PAGE, number * _PAGE % (1 << 56))
            if len(page) < _PAGE:
                raise OSError(errno.EIO, "the memory is gone")
            self._pages[number] = page
        return self._pages[number][offset : offset + limit]


def read_start(path: str, size: int) -> bytes:
    """The first bytes of a file. This runs while a process waits, and `open` takes three times as long."""
    fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        return os.read(fd, size)
    finally:
        os.close(fd)


def _link_target(path: str) -> str | None:
    try:
        return os.readlink(path)
    except OSError as error:
        if error.errno == errno.EINVAL:
            return None
        raise
