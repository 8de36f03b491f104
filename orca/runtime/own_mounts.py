"""What the user's own run has besides programs: a HOME on disk, copies of their files, and their caches."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from orca.base.mount import Mount
from orca.runtime.caches import CacheView, overlay
from orca.runtime.engine import Engine
from orca.runtime.mounts import HOME, objection, within
from orca.runtime.spec import Spec

UPPER = "upper"
"""The part of the scratch folder that has what the agent wrote to each cache."""


@dataclass
class OwnMounts:
    """All empty for a stranger's run, whose HOME is in memory."""

    binds: list[Mount] = field(default_factory=list)
    overlays: dict[str, dict[str, Any] | str] = field(default_factory=dict)
    """As the engine takes them, by their paths inside."""
    env: dict[str, str] = field(default_factory=dict)
    left_out: list[tuple[str, str]] = field(default_factory=list)
    """What the sandbox goes without, and how to bring it."""


def own_mounts(
    engine: Engine, spec: Spec, programs: Sequence[Mount], held: ExitStack, *, overlays: bool
) -> OwnMounts:
    """Prepare the folders on the host. `programs` are the image's own mounts, and `held` outlives the run."""
    if spec.home is None and not spec.user_caches:
        return OwnMounts()
    home = spec.home or spec.scratch / "home"
    home.mkdir(0o700, exist_ok=True)
    others = [*programs, Mount(spec.folder, spec.workdir), *spec.mounts]
    own = OwnMounts([Mount(home, HOME, writable=True), *spec.policies])
    for copy in spec.copies:
        shown = any(within(copy.target, other.target) for other in others)
        if within(copy.target, HOME) or not (shown or objection(copy.target)):
            own.binds.append(copy)
    if spec.user_caches:
        caches = CacheView(spec, home, os.environ)
        own.binds += caches.folders
        own.env = caches.env
        own.left_out = [(f"{path}, which may hold a key", _remedy(path)) for path in caches.left_out]
        for n, layer in enumerate(caches.layers):
            upper = spec.scratch / UPPER / str(n)
            if overlays and engine.local and (described := overlay(engine, layer, upper, held)):
                own.overlays[layer.target] = described
                others.append(layer)
            else:
                why = "since this engine cannot mount an overlay on it"
                own.left_out.append((f"{layer.source}, {why}", _remedy(layer.source)))
    _make_mount_points([*own.binds, *others], [mount for mount in own.binds if mount.writable])
    return own


def _remedy(path: Path) -> str:
    return f"--mount {path} shows it, read-only"


def _make_mount_points(mounts: Sequence[Mount], private: Sequence[Mount]) -> None:
    """The engine would make them as root, and the user could then neither write beside nor remove them."""
    for mount in mounts:
        around = (other for other in mounts if other.target != mount.target)
        holders = [other for other in around if within(mount.target, other.target)]
        holder = max(holders, key=lambda other: len(other.target), default=None)
        if holder in private and holder:
            point = holder.source / os.path.relpath(mount.target, holder.target)
            (point if mount.source.is_dir() else point.parent).mkdir(parents=True, exist_ok=True)
            if not point.exists():
                point.touch()
