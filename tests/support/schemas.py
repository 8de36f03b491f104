"""Holds a run that orca wrote against the format."""

import stat
from pathlib import Path

from orca.permissions.grants import COVERED
from orca.trace.reader import Trace
from orca.trace.validation import violations


def check_trace(folder):
    """Check a run that orca wrote and sealed. Returns its `Trace`."""
    folder = Path(folder)
    assert list(violations(folder)) == []
    trace = Trace(folder)
    assert trace.integrity() == "verified" and (folder / "redactions.json").exists()
    # A file that the grants' digest does not cover could be planted in the user's own run.
    assert {path.name for path in folder.iterdir()} <= {*COVERED, "blobs", "fs"}
    for path in (folder, *folder.iterdir(), *folder.glob("blobs/**/*")):
        assert stat.S_IMODE(path.lstat().st_mode) == (0o700 if path.is_dir() else 0o600), path
    return trace
