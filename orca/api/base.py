"""What every part of the `Orca` class shares."""

import functools
import inspect
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from orca.base.log import OnLog, OnOutput
from orca.base.options import refuse_bare_text
from orca.trace.store import Store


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


def _checked(method: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap `method` so that it refuses a string where it takes a list."""

    @functools.wraps(method)
    def checked(*args: Any, **kwargs: Any) -> Any:
        signature = inspect.signature(method)
        for name, value in signature.bind(*args, **kwargs).arguments.items():
            refuse_bare_text(name, signature.parameters[name].annotation, value)
        return method(*args, **kwargs)

    return checked
