"""Host paths that the user names, and that pass through a project, where an agent can plant a link."""

import os
from pathlib import Path

from orca.base.errors import OrcaError

_MAX_LINKS = 40


def part_inside(path: Path, project: Path) -> Path | None:
    """What is left of `path` when it reaches `project`, by name or by links. None if it never does."""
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
    """Refuse a path that a link in the project leads out of it, or into its stored runs."""
    if (inside := part_inside(path, project)) is None:
        return
    root, real = project.resolve(), Path(os.path.realpath(path))
    visible = real.is_relative_to(root) and not real.is_relative_to(root / ".orca")
    if not visible and real != Path(os.path.normpath(root / inside)):
        raise OrcaError(f"{path} leads to {real} by a link in the project, which an agent can change", hint)
