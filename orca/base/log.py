"""Progress messages and warnings. They go to a callback, so the caller decides how to show them."""

from collections.abc import Callable
from typing import Literal, NamedTuple


class Log(NamedTuple):
    """`event` is a stable name such as `capture.empty`; `message` may quote a trace, so escape it."""

    level: Literal["debug", "info", "warn", "error"]
    event: str
    message: str
    hint: str | None = None


OnLog = Callable[[Log], None]
OnOutput = Callable[[Literal["stdout", "stderr"], bytes], None]
