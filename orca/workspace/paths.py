"""Checks paths that the user gives for symlinks that an agent may have planted in the project."""

import os
from pathlib import Path

from orca.base.errors import OrcaError

_MAX_LINKS = 40


def part_inside(path: Path, project: Path) -> Path | None:
    """Follow `path` until it enters `project`, and return the rest of it. None if it never enters."""
    goal, at, links = project.resolve(), Path("/"), 0
    rest = list(path.absolute().parts)
    while rest and links <= _MAX_LINKS:
        if at == goal and rest[0] != "..":
            return Path(*rest)
        step = Path(os.path.normpath(at / rest.pop(0)))
        if os.path.islink(step):
            rest[:0], links = step.readlink().parts, links + 1
        else:
            at = step
    return None


def refuse_way_out(path: Path, project: Path, hint: str) -> None:
    """Raise if a symlink inside the project redirects `path` out of the project or into `.orca`."""
    if (inside := part_inside(path, project)) is None:
        return
    root, real = project.resolve(), Path(os.path.realpath(path))
    visible = real.is_relative_to(root) and not real.is_relative_to(root / ".orca")
    if not visible and real != Path(os.path.normpath(root / inside)):
        raise OrcaError(f"{path} leads to {real} by a link in the project, which an agent can change", hint)
