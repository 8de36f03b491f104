"""The agents that orca knows. Another package adds one with an `orca.adapters` entry point."""

import difflib
import shutil
from collections.abc import Iterator
from importlib import import_module

from orca.adapters.base import Adapter, Launch, asks_to
from orca.adapters.settings import Config
from orca.base.errors import OrcaError, UsageError
from orca.match.rules import Drift, Rules

__all__ = ["Adapter", "Config", "Drift", "Launch", "Rules", "asks_to"]
"""The public adapter API. docs/agents.md lists the public fields."""

_BUILT_IN = (
    "generic",
    "claude",
    "codex",
    "aider",
    "gemini",
    "goose",
    "grok",
    "mini",
    "openclaw",
    "opencode",
    "qwen",
)
_MEND = "mend or remove its package"


def all_adapters() -> Iterator[Adapter]:
    """The built-in adapters, then those of other packages. Each loads only when it is reached."""
    for name in _BUILT_IN:
        module = import_module(f"orca.adapters.{name}")
        yield from (value for value in vars(module).values() if isinstance(value, Adapter))
    from importlib.metadata import entry_points

    for entry in entry_points(group="orca.adapters"):
        try:
            adapter = entry.load()
        except Exception as error:  # it is another package's code
            raise OrcaError(f"the adapter {entry.value} does not load: {error!r}", _MEND) from error
        if not isinstance(adapter, Adapter):
            raise OrcaError(f"the entry point {entry.value} is not an Adapter", _MEND)
        yield adapter


def adapter_named(name: str) -> Adapter:
    """The adapter with this id or alias."""
    names = []
    for adapter in all_adapters():
        if name in (adapter.id, *adapter.aliases):
            return adapter
        names += [adapter.id, *adapter.aliases]
    close = difflib.get_close_matches(name, names, n=1)
    other = "for any other program, use `orca record generic-openai -- COMMAND`"
    raise UsageError(f"there is no agent named {name}", f"did you mean {close[0]}?" if close else other)


def detect_adapter() -> Adapter:
    """The one known agent on PATH."""
    found = [adapter for adapter in all_adapters() if adapter.program and shutil.which(adapter.program)]
    if len(found) != 1:
        names = ", ".join(adapter.id for adapter in found)
        problem = f"several agents are on PATH: {names}" if found else "no known agent is on PATH"
        raise UsageError(problem, "name one, as in `orca record claude`, or give a command after --")
    return found[0]
