"""Which runs are the user's own, and what the user granted to each.

A trace is data and grants nothing. The grants live in the state folder, out of any project's
reach, and hold only for the folder and the content that they were written for. A run without
a matching entry is a stranger's.
"""

import hashlib
import json
from pathlib import Path
from typing import Any

from orca.base.dirs import state_dir
from orca.base.files import write_private

Granted = dict[str, Any]
_CONTENT_ADDRESSED = {"blobs", "fs"}  # events name these by hash, so their digest covers them


def remember(run_dir: Path, granted: Granted, *, sealed: bool = True) -> None:
    """Mark the run as the user's own. Until it is sealed, its growing files cannot be in the digest."""
    entry = {
        "dir": str(run_dir.resolve()),
        "sealed": sealed,
        "digest": _digest(run_dir, sealed),
        "granted": granted,
    }
    write_private(entry_path(run_dir.name), json.dumps(entry, indent=2).encode())


def lookup(run_dir: Path) -> Granted | None:
    """What was granted to this run, or None if it is a stranger's."""
    try:
        entry = json.loads(entry_path(run_dir.name).read_bytes())
        if entry["dir"] != str(run_dir.resolve()) or entry["digest"] != _digest(run_dir, entry["sealed"]):
            return None
        return dict(entry["granted"])
    except (OSError, ValueError, KeyError, TypeError):
        return None


def forget(run_id: str) -> None:
    """Drop a run's entry, if it has one."""
    entry_path(run_id).unlink(missing_ok=True)


def entry_path(run_id: str) -> Path:
    """Where a run's entry is kept."""
    return state_dir() / "runs" / f"{run_id}.json"


def _digest(run_dir: Path, sealed: bool) -> str:
    files = [run_dir / "manifest.json"]
    if sealed:
        tops = [path for path in run_dir.iterdir() if path.name not in _CONTENT_ADDRESSED]
        files = sorted(path for top in tops for path in (top, *top.rglob("*")) if path.is_file())
    digest = hashlib.sha256()
    for path in files:
        with path.open("rb") as file:
            content = hashlib.file_digest(file, "sha256").digest()
        digest.update(bytes(path.relative_to(run_dir)) + b"\0" + content)
    return digest.hexdigest()
