"""orca's folders outside a project, and writing private files there. `ORCA_HOME` moves the folders."""

import os
import tempfile
from pathlib import Path


def config_dir() -> Path:
    """The folder of the user's settings and keys."""
    return _folder("config", "XDG_CONFIG_HOME", ".config")


def state_dir() -> Path:
    """The folder of the grants that the user gave to their own runs."""
    return _folder("state", "XDG_STATE_HOME", ".local/state")


def cache_dir() -> Path:
    """The folder of scratch folders and caches. It is under HOME, which engines in a VM can mount."""
    return _folder("cache", "XDG_CACHE_HOME", ".cache")


def bundled(name: str) -> Path:
    """The path of the `sandbox` or `images` folder, in an installed wheel or in a checkout."""
    package = Path(__file__).resolve().parents[1]
    packed = package / "_bundled"
    return (packed if packed.is_dir() else package.parent) / name


def _folder(kind: str, variable: str, default: str) -> Path:
    if home := os.environ.get("ORCA_HOME"):
        return Path(home).absolute() / kind
    return Path(os.environ.get(variable) or Path.home() / default) / "orca"


def write_private(path: Path, data: bytes) -> None:
    """Replace `path` in one step with a file that only its owner can read."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
        os.replace(temporary, path)
    except BaseException:
        os.unlink(temporary)
        raise
