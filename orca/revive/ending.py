"""Hold a revival's final files against the project's.

A log does not say what a command wrote. But a file that has not changed since the conversation ended is
still as the conversation left it, and a later commit may hold the others.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import pygit2

from orca.workspace import nofollow
from orca.workspace.ignored.survey import survey
from orca.workspace.repo.repository import outer_ignores


@dataclass
class Ending:
    differing: dict[str, float] = field(default_factory=dict)
    """The files that the conversation left otherwise, each with the time of its last change."""
    unconfirmed: list[str] = field(default_factory=list)
    """The files whose revived content is neither in the project nor in its git."""


def compare_ending(
    project: Path,
    revived: Path,
    end: float,
    git: pygit2.Repository | None,
    *,
    is_ignored: Callable[[bytes], bool],
    as_logged: Callable[[str], str],
) -> Ending:
    """`as_logged` puts the log's values, such as a temporary folder's name, in place of the revival's."""
    ending, ignores = Ending(), outer_ignores(project)
    theirs, ours = (set(survey(folder, ignores).files) for folder in (project, revived))
    for path in sorted(theirs | ours):
        if path in theirs and path in ours and _look(project, path) == _look(revived, path):
            continue
        then, now = (nofollow.read_path(folder, path) for folder in (project, revived))
        respelled = now and os.fsencode(as_logged(os.fsdecode(now)))
        if ((path in theirs) == (path in ours) and then in (now, respelled)) or is_ignored(path):
            continue
        if (time := _settled_at(project, revived, path)) <= end:
            ending.differing[os.fsdecode(path)] = time
        elif now is not None and not (
            git and any(pygit2.hash(d or b"") in git.odb for d in (now, respelled))
        ):
            ending.unconfirmed.append(os.fsdecode(path))
    return ending


def _look(folder: Path, path: bytes) -> object:
    """A copy has the size and time of its original until it is written."""
    with suppress(OSError):
        status = os.lstat(folder / os.fsdecode(path))
        return status.st_size, status.st_mtime_ns
    return folder


def _settled_at(project: Path, revived: Path, path: bytes) -> float:
    """Since when the project has had this file, or has lacked it. A folder may have been moved with it."""
    name = Path(os.fsdecode(path))
    times: list[float] = []
    for each in (name, *name.parents):
        if times and os.path.lexists(revived / each):
            break
        with suppress(OSError):
            times.append(os.lstat(project / each).st_ctime)
    return max(times, default=float("inf"))
