"""Record an AI coding agent in a sandbox, replay it offline, fork it onto another model.

The names exported here are the public Python API. They load on first use, so that the command
line starts quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from orca.base.errors import OrcaError, SandboxError, TimedOut, UsageError
from orca.version import __version__

if TYPE_CHECKING:
    from orca.api import Orca
    from orca.base.log import Log
    from orca.base.options import Options

__all__ = ["Log", "Options", "Orca", "OrcaError", "SandboxError", "TimedOut", "UsageError", "__version__"]

_HOMES = {"Log": "orca.base.log", "Options": "orca.base.options", "Orca": "orca.api"}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'orca' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
