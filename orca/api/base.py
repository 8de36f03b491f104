"""What every part of the `Orca` class shares."""

import os
from pathlib import Path

from orca.log import OnLog, OnOutput
from orca.trace.store import Store


class Base:
    """A project folder, and where messages and the agent's output go."""

    def __init__(
        self,
        cwd: str | os.PathLike[str] | None = None,
        *,
        on_log: OnLog | None = None,
        on_output: OnOutput | None = None,
        interactive: bool = False,
    ) -> None:
        """With `interactive`, an agent gets this process's standard input, and its terminal if it has one."""
        self.cwd = Path(cwd or ".").resolve()
        self._store = Store(self.cwd)
        self._log: OnLog = on_log or (lambda log: None)
        self._output: OnOutput = on_output or (lambda stream, data: None)
        self._interactive = interactive
