"""Keys that a command of the user's prints. It runs on the host, so nothing in the sandbox may change it."""

import asyncio
import os
import re
import shlex
import subprocess
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from orca.adapters.servers import KeyHelper
from orca.base.errors import OrcaError
from orca.providers.provider import ApiKey, OutgoingRequest
from orca.workspace.paths import part_inside

SECONDS = 120
"""How long a helper may take. Some wait for the user to sign in."""
_UNSHOWN = "run it yourself to see why; orca shows none of its output, which may hold a key"
_VARIABLE = re.compile(r"\$\{?(\w+)\}?")

Grant = Mapping[str, str]


class Expiring:
    """A `Credential` that is fetched again when it runs out. It keeps the last `remembered` secrets."""

    def __init__(self, remembered: int | None) -> None:
        self._lock = threading.Lock()
        self._grant: Grant = {}
        self._until = 0.0
        self._used: deque[str] = deque(maxlen=remembered)

    def secrets(self) -> tuple[str, ...]:
        """Earlier keys and tokens too, since a call may still be under way with one."""
        return tuple(self._used)

    def expire(self) -> None:
        """Have the next call fetch it again."""
        self._until = 0

    def _current(self, renew: Callable[[], tuple[Grant, float, Iterable[str]]]) -> Grant:
        """`renew` gives a grant, when it runs out, and its secrets. Calls that come together share one."""
        with self._lock:
            if time.time() >= self._until:
                self._grant, self._until, secrets = renew()
                self._used.extend([secret for secret in secrets if secret not in self._used])
            return self._grant


class HelpedKey(Expiring):
    """The key that a helper prints, sent in each of `headers`. An agent can write to `writable`."""

    def __init__(self, helper: KeyHelper, headers: tuple[str, ...], writable: Sequence[Path]) -> None:
        super().__init__(None)
        self._helper, self._headers, self._writable = helper, headers, writable
        self._cwd = Path.home() / os.path.expanduser(helper.cwd or "")

    async def sign(self, request: OutgoingRequest) -> Mapping[str, str]:
        """The headers that carry a fresh key."""
        return await ApiKey(await asyncio.to_thread(self.key), self._headers).sign(request)

    def key(self) -> str:
        """The current key."""
        return self._current(self._renew)["Key"]

    def _renew(self) -> tuple[Grant, float, Iterable[str]]:
        if not ((key := self.output()) and key.isascii() and key.isprintable()):
            raise OrcaError(f"{self._helper.name} did not print a key on one line", _UNSHOWN)
        return {"Key": key}, time.time() + self._helper.seconds, [key]

    def output(self) -> str:
        """Run the helper, and return what it printed."""
        helper = self._helper
        if not helper.is_orcas:
            self._refuse_writable_files()
        try:
            done = subprocess.run(
                helper.argv,
                cwd=self._cwd,
                env={name: self._without_writable(value) for name, value in helper.env.items()},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise OrcaError(f"{helper.name} did not end in {SECONDS} s", _UNSHOWN) from None
        except OSError as error:
            raise OrcaError(f"{helper.name} could not start: {error.strerror}", "mend its path") from None
        if done.returncode:
            raise OrcaError(f"{helper.name} failed with exit code {done.returncode}", _UNSHOWN)
        return done.stdout.decode("utf-8-sig", "replace").strip()

    def _refuse_writable_files(self) -> None:
        helper = self._helper
        words = [".", *helper.argv, *(word for text in helper.argv for word in _words(text))]
        for word in words:
            if self._is_writable(_VARIABLE.sub(lambda name: helper.env.get(name[1], ""), word)):
                hint = "move it out of the project, or export the key"
                raise OrcaError(f"{helper.name} uses a file that the agent can change", hint)

    def _without_writable(self, value: str) -> str:
        """A search path without such folders, as the project's active virtual environment is."""
        parts = value.split(os.pathsep)
        return os.pathsep.join(
            part for part in parts if not (os.path.isabs(part) and self._is_writable(part))
        )

    def _is_writable(self, word: str) -> bool:
        path = self._cwd / os.path.expanduser(word)
        below = path / "any"  # so that a writable folder itself counts
        return os.path.lexists(path) and any(part_inside(below, root) for root in self._writable)


def _words(command: str) -> list[str]:
    """The words of a shell command, and the values of those written NAME=VALUE."""
    lexer = shlex.shlex(command, posix=True, punctuation_chars="();<>|&`")
    lexer.whitespace_split = True
    try:
        return [word.rpartition("=")[2] for word in lexer]
    except ValueError:
        return command.split()
