"""Keep the setup that each run had, so that its replays and forks get the same.

It is kept in the user's state folder and not in the run's, because it is personal and not redacted. A
project's runs share equal files.
"""

import fcntl
import hashlib
import json
import os
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from orca.base.dirs import state_dir, write_private
from orca.base.errors import OrcaError
from orca.home.setup import File, Setup

_FIELDS = ("instructions", "settings", "programs", "host_paths", "mounted", "prepared", "policies")
_STARTING_SECONDS = 3600


class SavedSetups:
    """Those of one project: RUN.json lists a run's files, which are in files/ under their hashes."""

    def __init__(self, project: Path) -> None:
        self.folder = state_dir() / "setups" / hashlib.sha256(bytes(project)).hexdigest()[:32]

    def save(self, run_id: str, setup: Setup) -> None:
        """Keep a run's setup."""
        listed: dict[str, list[Any]] = {
            place: [digest(file.data), *file[1:]] for place, file in setup.files.items()
        }
        with locked(self.folder):
            for place, (name, *_) in listed.items():
                if not self.file(name).exists():
                    write_private(self.file(name), setup.files[place].data)
            entry = {name: getattr(setup, name) for name in _FIELDS} | {"files": listed}
            write_private(self.folder / f"{run_id}.json", json.dumps(entry, default=str).encode())

    def load(self, run_id: str) -> Setup | None:
        """A run's setup, or None if none was kept."""
        path = self.folder / f"{run_id}.json"
        if not path.exists():
            return None
        try:
            entry = json.loads(path.read_bytes())
            files = {
                p: File(self.file(name).read_bytes(), *rest) for p, (name, *rest) in entry["files"].items()
            }
            return Setup(files, **{name: entry[name] for name in _FIELDS if name in entry})
        except (OSError, ValueError, KeyError) as error:
            hint = f"remove {path} to run it without your hooks, plugins and memory"
            raise OrcaError(f"the setup that {run_id} had cannot be read: {error}", hint) from None

    def file(self, name: str) -> Path:
        """Where the content with this hash is."""
        return self.folder / "files" / name

    def prune(self, removed: Collection[str], existing: Collection[str]) -> None:
        """Forget the setups of runs that are gone, and then the files that no other run had."""
        if not self.folder.exists():
            return
        with locked(self.folder):
            used = set()
            for path in self.folder.glob("*.json"):
                starting = time.time() - path.stat().st_mtime < _STARTING_SECONDS
                if path.stem in removed or not (path.stem in existing or starting):
                    path.unlink()
                else:
                    used |= {name for name, *_ in json.loads(path.read_bytes())["files"].values()}
            for path in self.folder.glob("files/*"):
                if path.name not in used:
                    path.unlink()


def digest(data: bytes) -> str:
    """The name under which this content is kept."""
    return hashlib.sha256(data).hexdigest()


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other orca processes out of a folder, which is made if it is missing."""
    folder.mkdir(0o700, parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
