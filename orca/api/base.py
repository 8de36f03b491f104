"""What every part of the `Orca` class shares."""

import functools
import inspect
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from orca.base.log import Log, OnLog, OnOutput
from orca.base.options import refuse_bare_text
from orca.trace.store import Store
from orca.workspace.scratch import has_work_to_recover

_RETRY_SECONDS = 30


class Base:
    """A project folder, and where messages and the agent's output go."""

    def __init_subclass__(cls) -> None:
        for name, member in list(vars(cls).items()):
            if inspect.isfunction(member) and not name.startswith("_"):
                setattr(cls, name, _checked(member))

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
        self._next_recovery = 0.0
        self._recovery_warnings: list[str] = []

    def recover(self) -> None:
        """Bring back the work of killed runs, in any project. Every other method does this first."""
        if time.monotonic() < self._next_recovery or not has_work_to_recover():
            return
        from orca.run.recovery import as_log, recover_runs

        logs: list[Log] = []
        recover_runs(lambda notice: logs.append(as_log(notice)))
        for log in logs:
            self._log(log)
        self._recovery_warnings = [log.event for log in logs if log.level == "warn"]
        if "workspace.unrecovered" in self._recovery_warnings:
            self._next_recovery = time.monotonic() + _RETRY_SECONDS


def _checked(method: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap `method` so that it refuses a string where it takes a list, and recovers killed runs first."""

    @functools.wraps(method)
    def checked(*args: Any, **kwargs: Any) -> Any:
        signature = inspect.signature(method)
        for name, value in signature.bind(*args, **kwargs).arguments.items():
            refuse_bare_text(name, signature.parameters[name].annotation, value)
        args[0].recover()
        return method(*args, **kwargs)

    return checked
