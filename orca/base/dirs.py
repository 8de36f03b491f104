"""Where orca keeps things outside a project. `ORCA_HOME` moves all three folders."""

import os
from pathlib import Path


def config_dir() -> Path:
    """The user's own settings and keys."""
    return _folder("config", "XDG_CONFIG_HOME", ".config")


def state_dir() -> Path:
    """What the user granted to the runs that they recorded."""
    return _folder("state", "XDG_STATE_HOME", ".local/state")


def cache_dir() -> Path:
    """Scratch folders and caches. It is under HOME, the one folder that every engine's VM shares."""
    return _folder("cache", "XDG_CACHE_HOME", ".cache")


def bundled(name: str) -> Path:
    """`sandbox` or `images`: inside the wheel, or beside the package in a checkout."""
    package = Path(__file__).resolve().parents[1]
    packed = package / "_bundled"
    return (packed if packed.is_dir() else package.parent) / name


def _folder(kind: str, variable: str, default: str) -> Path:
    if home := os.environ.get("ORCA_HOME"):
        return Path(home).absolute() / kind
    return Path(os.environ.get(variable) or Path.home() / default) / "orca"
