"""Write an export to the path that the user gave."""

import stat
from contextlib import suppress
from pathlib import Path

from orca.base.errors import OrcaError
from orca.trace import files


def write_output(path: Path, data: bytes) -> int:
    """Write a private file, whole or not at all, and return its size."""
    with files.failing_as(f"write {path}", "check that its folder exists and is writable"):
        # The default names lie in the workdir, where an agent can plant a link.
        with suppress(FileNotFoundError):
            if not stat.S_ISREG(path.lstat().st_mode):
                raise OrcaError(f"{path} is a folder, a link or a device", "give another name")
        files.replace(path, data)
    return len(data)
