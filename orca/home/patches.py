"""Keep the patches in which the pre-commit framework parks unstaged changes while its hooks run.

If it is killed meanwhile, as by Esc, the changes are only in that patch, which it writes into its cache. So
these files alone leave the sandbox's view of a cache. Nothing reads an old one unless the user applies it.
"""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from orca.base.dirs import write_private
from orca.runtime.caches import PRE_COMMIT
from orca.runtime.own_mounts import UPPER
from orca.runtime.spec import Spec
from orca.workspace import nofollow
from orca.workspace.paths import part_inside
from orca.workspace.recovery import Notify, Task

TASK = "patches"
_NAME = re.compile(rb"patch\d+-\d+")
_MAX_PATCH = 1 << 30


def guard_patches(spec: Spec, home: Path) -> Task | None:
    """Register the task, unless the agent can write to the host's cache, and so could put a link there."""
    cache = PRE_COMMIT.root(os.environ)
    writable = (spec.folder, *(mount.source for mount in spec.mounts if mount.writable))
    if not cache.is_absolute() or any(part_inside(cache, folder) is not None for folder in writable):
        return None
    facts = {"home": str(home), "uppers": str(spec.scratch / UPPER), "cache": str(cache)}
    return Task.register(home, TASK, facts)


def keep_patches(facts: dict[str, Any], notify: Notify) -> None:
    """Add them to the host's cache, where pre-commit would have left them. No file there is replaced."""
    cache = Path(facts["cache"])
    folders = [(upper, "") for upper in Path(facts["uppers"]).glob("*")]
    for root, folder in [*folders, (Path(facts["home"]), PRE_COMMIT.usual)]:
        for name in _patches_in(root, os.fsencode(folder)):
            target = cache / os.fsdecode(name)
            patch = nofollow.read_path(root, os.path.join(os.fsencode(folder), name), _MAX_PATCH)
            if patch and not os.path.lexists(target):
                write_private(target, patch)


def _patches_in(root: Path, folder: bytes) -> list[bytes]:
    with suppress(OSError), nofollow.opened(root, folder) as opened:
        return list(filter(_NAME.fullmatch, nofollow.listing(opened)))
    return []
