"""A small event loop. Importing asyncio would double the supervisor's start-up time."""

from __future__ import annotations

import os
import selectors
import time
from collections.abc import Callable
from contextlib import suppress

TICK = 0.01


class Loop:
    """Calls back when a descriptor is ready, and runs what threads and signals hand it."""

    def __init__(self) -> None:
        self._selector = selectors.DefaultSelector()
        self._urgent = selectors.DefaultSelector()
        self._soon: list[Callable[[], object]] = []
        self._later: list[Callable[[], object]] = []
        self._tick = 0.0
        self.before_urgent: list[Callable[[], object]] = []
        self._woken, self._wake = nonblocking_pipe()
        self.watch(self._woken, self._run_soon)
        self.watch(self._urgent.fileno(), self.run_urgent)  # type: ignore[attr-defined,unused-ignore]

    def watch(
        self, fd: int, read: Callable[[], object] | None = None, write: Callable[[], object] | None = None
    ) -> None:
        """Replace the callbacks of `fd`. Call it with none before closing `fd`."""
        events = (selectors.EVENT_READ if read else 0) | (selectors.EVENT_WRITE if write else 0)
        if fd not in self._selector.get_map():
            if events:
                self._selector.register(fd, events, (read, write))
        elif events:
            self._selector.modify(fd, events, (read, write))
        else:
            self._selector.unregister(fd)

    def watch_urgent(self, fd: int, read: Callable[[], object] | None = None) -> None:
        """Start or stop watching a source of reports. See `run_urgent`."""
        if read:
            self._urgent.register(fd, selectors.EVENT_READ, read)
        else:
            self._urgent.unregister(fd)

    def run_urgent(self) -> None:
        """Forward waiting reports. Called before forwarding a request, so they reach the host first."""
        for callback in self.before_urgent:
            callback()
        for _ in range(64):  # Bounded, so that a flood cannot starve the rest.
            ready = self._urgent.select(0)
            if not ready:
                return
            for key, _events in ready:
                if self._urgent.get_map().get(key.fd) is key:
                    key.data()

    def soon(self, callback: Callable[[], object]) -> None:
        """Run `callback` on the loop. Safe from any thread."""
        self._soon.append(callback)
        with suppress(BlockingIOError):
            os.write(self._wake, b"\0")

    def later(self, callback: Callable[[], object]) -> None:
        """Run `callback` within a tick, for what has to be polled."""
        self._later.append(callback)

    def run(self) -> None:
        """Run until a callback raises."""
        while True:
            for key, events in self._selector.select(TICK if self._later else None):
                for index, event in enumerate((selectors.EVENT_READ, selectors.EVENT_WRITE)):
                    current = self._selector.get_map().get(key.fd)  # An earlier callback may have changed it.
                    if events & event and current and current.data[index]:
                        current.data[index]()
            if self._later and time.monotonic() >= self._tick:
                self._tick = time.monotonic() + TICK
                due, self._later = self._later, []
                for callback in due:
                    callback()

    def _run_soon(self) -> None:
        os.read(self._woken, 4096)
        while self._soon:
            self._soon.pop(0)()


def nonblocking_pipe() -> tuple[int, int]:
    """A pipe that blocks at neither end."""
    ends = os.pipe()
    for fd in ends:
        os.set_blocking(fd, False)
    return ends
