"""Read the files that a suite puts in the workdir: a variant's `with`, and a task's `hidden`."""

import os
import posixpath
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import pygit2

from orca.base.errors import UsageError
from orca.compare.jobs import GivenFile
from orca.run.changes import MAX_FILE, Changes, path_problem
from orca.trace.files import failing_as
from orca.workspace.snapshot_store import SnapshotStore

MAX_FILES = 2000


def read_files(table: Mapping[str, str], folders: Sequence[Path]) -> dict[tuple[str, Path], GivenFile]:
    """Read each file or folder from the first of `folders` that has it. The keys are (path, source)."""
    found, size = dict[tuple[str, Path], GivenFile](), 0
    for target, name in table.items():
        if problem := path_problem(posixpath.normpath(target)):
            raise UsageError(f"--with {target}: {problem}", "give a path relative to the workdir")
        places = [folder / os.path.expanduser(name) for folder in folders]
        top = next((place for place in places if place.is_file() or place.is_dir()), None)
        if top is None:
            raise UsageError(f"--with {target}: there is no file {name}", f"it was looked for at {places[0]}")
        with failing_as(f"read {top}", "check its permissions"):
            for source in _files_in(top):
                status = source.stat()
                if (size := size + status.st_size) > MAX_FILE or len(found) == MAX_FILES:
                    limit = f"{MAX_FILE >> 20} MiB or {MAX_FILES} files"
                    raise UsageError(
                        f"--with {target}: the table comes to over {limit}", "use --mount for it"
                    )
                path = posixpath.normpath(posixpath.join(target, source.relative_to(top)))
                found[path, source] = GivenFile(path, source.read_bytes(), bool(status.st_mode & 0o100))
    as_changes(found.values())  # checks the paths, also against each other
    return found


def _files_in(top: Path) -> Iterator[Path]:
    """A file itself, or a folder's files in a fixed order. Python's caches change by themselves."""
    if top.is_file():
        yield top
    for folder, subfolders, names in os.walk(top):
        subfolders[:] = sorted(set(subfolders) - {"__pycache__", ".pytest_cache"})
        yield from filter(Path.is_file, (Path(folder, name) for name in sorted(names)))


def as_changes(files: Iterable[GivenFile]) -> Changes:
    return Changes(None, {file.path: file.content for file in files})


def exposed(hidden: Sequence[GivenFile], snapshots: SnapshotStore, tree: str) -> list[str]:
    """The paths at which a snapshot holds the content of a hidden file."""
    ids = {str(pygit2.hash(file.content)) for file in hidden if file.content.strip()}
    return [path for path, _, blob in snapshots.files(tree) if blob in ids] if ids else []
