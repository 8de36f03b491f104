"""The seccomp filter, and the descriptor on which the kernel reports the calls that it has paused."""

from __future__ import annotations

import ctypes
import errno
import fcntl
import os
import re
import select
import struct
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

from .. import system

X86_64, I386, AARCH64, ARM = 0xC000003E, 0x40000003, 0xC00000B7, 0x40000028
X32 = 0x40000000  # set in the number of a call that uses the x32 ABI
_IS_64_BIT = 0x80000000

_EVERYWHERE = {425: "io_uring", 426: "io_uring", 427: "io_uring", 437: "openat"}
_X86_64 = {231: "exit", 42: "connect", 2: "open", 257: "openat", **_EVERYWHERE}
_X32 = {X32 | number: name for number, name in {520: "execve", 545: "execveat", **_X86_64}.items()}
_32_BIT = {11: "execve", 5: "open", **_EVERYWHERE}
CALLS = {
    X86_64: {59: "execve", 322: "execveat", **_X86_64, **_X32},
    I386: {358: "execveat", 252: "exit", 362: "connect", 102: "socketcall", 295: "openat", **_32_BIT},
    AARCH64: {221: "execve", 281: "execveat", 94: "exit", 203: "connect", 56: "openat", **_EVERYWHERE},
    ARM: {387: "execveat", 248: "exit", 283: "connect", 322: "openat", **_32_BIT},
}
"""The system calls of each architecture, by number. `exit` is exit_group, and `openat` includes openat2."""

_SECCOMP_CALL = {"x86_64": 317, "aarch64": 277}
_SET_MODE_FILTER, _NEW_LISTENER, _WAIT_KILLABLE_RECV = 1, 8, 32
_LOAD, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_NUMBER_OFFSET, _ARCH_OFFSET = 0, 4
ALLOW, NOTIFY, REFUSE = 0x7FFF0000, 0x7FC00000, 0x00050000 | errno.ENOSYS
_RECEIVE, _SEND, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40082104
_CONTINUE = _SYNC_WAKE_UP = 1
_NOTIFICATION, _RESPONSE = struct.Struct("QIIIIQ6Q"), struct.Struct("QqiI")


class Call(NamedTuple):
    """A system call that waits for `Listener.resume`."""

    id: int
    thread: int
    name: str
    arguments: list[int]
    pointer_size: int


def why_unsupported() -> str | None:
    """Why this system cannot have the filter, if that is known without trying."""
    host = os.uname()
    if host.sysname != "Linux" or host.machine not in _SECCOMP_CALL:
        return f"it needs Linux on amd64 or arm64, and this is {host.sysname} on {host.machine}"
    # Linux 5.0 to 5.4 accept the filter, but cannot resume a paused call.
    if tuple(map(int, re.findall(r"\d+", host.release)[:2])) < (5, 5):
        return f"it needs Linux 5.5, and the sandbox has {host.release} (gVisor calls itself 4.4)"
    return None


def program(names: Collection[str]) -> bytes:
    """The BPF program that pauses the named calls. It refuses io_uring, which works without system calls."""
    actions = {**dict.fromkeys(names, NOTIFY), "io_uring": REFUSE}
    code = [(_LOAD, 0, 0, _ARCH_OFFSET)]
    for arch, calls in CALLS.items():
        block = [(_LOAD, 0, 0, _NUMBER_OFFSET)]
        for number, name in calls.items():
            if name in actions:
                block += [(_JUMP_IF_EQUAL, 0, 1, number), (_RETURN, 0, 0, actions[name])]
        block.append((_RETURN, 0, 0, ALLOW))
        code += [(_JUMP_IF_EQUAL, 0, len(block), arch), *block]
    code.append((_RETURN, 0, 0, REFUSE))  # Neither kernel has another architecture.
    return b"".join(struct.pack("HBBI", *instruction) for instruction in code)


def install(code: bytes) -> int:
    """Put the filter on this process and its descendants, and return the descriptor for a `Listener`."""
    system.prctl(system.PR_SET_NO_NEW_PRIVS, 1)
    instructions = ctypes.create_string_buffer(code)
    header = struct.pack("HP", len(code) // 8, ctypes.addressof(instructions))
    # With the first flag (Linux 5.19), a signal cannot interrupt a call that the listener has received.
    for flags in (_WAIT_KILLABLE_RECV | _NEW_LISTENER, _NEW_LISTENER):
        numbers = map(ctypes.c_long, (_SECCOMP_CALL[os.uname().machine], _SET_MODE_FILTER, flags))
        fd: int = ctypes.CDLL(None, use_errno=True).syscall(*numbers, header)
        if fd >= 0:
            return fd
    raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


class Listener:
    """Receives the paused calls. It is never closed, since those calls would fail from then on."""

    def __init__(self, fd: int) -> None:
        self._fd = fd
        with suppress(OSError):  # From Linux 6.6, the caller hands its CPU straight to the listener.
            fcntl.ioctl(fd, _SET_FLAGS, _SYNC_WAKE_UP)

    def receive(self) -> Call | None:
        """Wait for the next call. Returns None once no process has the filter."""
        while True:
            buffer = bytearray(_NOTIFICATION.size)
            try:
                fcntl.ioctl(self._fd, _RECEIVE, buffer)
            except OSError:  # A signal interrupted this thread, or the caller.
                poll = select.poll()
                poll.register(self._fd, select.POLLIN)
                if any(events & select.POLLHUP for _, events in poll.poll()):
                    return None
                continue
            identifier, thread, _, number, arch, _, *arguments = _NOTIFICATION.unpack(buffer)
            # The kernel ignores the upper half of a 32-bit call's registers, and a pointer's tag byte.
            mask = (1 << (56 if arch & _IS_64_BIT else 32)) - 1
            pointer_size = 8 if arch & _IS_64_BIT and not number & X32 else 4
            return Call(identifier, thread, CALLS[arch][number], [a & mask for a in arguments], pointer_size)

    def resume(self, call: Call) -> None:
        """Let the call go ahead, unless its thread has died."""
        with suppress(OSError):
            fcntl.ioctl(self._fd, _SEND, bytearray(_RESPONSE.pack(call.id, 0, 0, _CONTINUE)))
