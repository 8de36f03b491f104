"""Lists what snapshots leave out of a folder: dependencies, secret files, repositories and more."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from orca.workspace import nofollow
from orca.workspace.exclusions import is_environment, is_private_key, is_secret, may_be_key
from orca.workspace.ignore import IGNORE_FILE, MAX_IGNORE_FILE, Rules, is_ignored
from orca.workspace.store.objects import MIB

# These hold dependencies where the project ignores them, and source where it does not.
_DEPENDENCIES_IF_IGNORED = re.compile(
    rb"\.(bundle|direnv|nox|pixi|pnpm-store|tox|yarn)|Pods|__pypackages__|bower_components|deps|vendor"
)


@dataclass
class Survey:
    """Paths below the folder, none of which passes through a link."""

    dependencies: list[bytes] = field(default_factory=list)
    secrets: list[bytes] = field(default_factory=list)
    repositories: list[bytes] = field(default_factory=list)
    """The prefix of each folder that has a `.git`, the folder itself included."""
    stores: list[bytes] = field(default_factory=list)
    """The `.orca` folders."""
    empty: list[bytes] = field(default_factory=list)
    ignored: list[bytes] = field(default_factory=list)
    """Other ignored folders."""
    files: list[bytes] = field(default_factory=list)


def survey(folder: Path, exclude: bytes = b"") -> Survey:
    """Walk `folder` as a snapshot would, under these outer ignore rules."""
    found = Survey()
    rules: dict[bytes, Rules] = {b"": ((b"", exclude),) if exclude else ()}
    with nofollow.opened(folder) as root:
        for prefix, fd, names in nofollow.walk(root):
            here = rules.pop(prefix)
            if prefix and not names:
                found.empty.append(prefix[:-1])
            if IGNORE_FILE in names and (text := nofollow.read_path(fd, IGNORE_FILE, MAX_IGNORE_FILE)):
                here = (*here, (prefix, text))
            for name, is_folder in list(names.items()):
                path = prefix + name
                if name == b".git":
                    found.repositories.append(prefix)
                elif (bucket := _classify(found, fd, path, name, is_folder, here)) is not None:
                    bucket.append(path)
                elif is_folder:
                    rules[path + b"/"] = here
                    continue
                del names[name]
    for paths in vars(found).values():
        paths.sort()
    return found


def _classify(
    found: Survey, parent: int, path: bytes, name: bytes, is_folder: bool, rules: Rules
) -> list[bytes] | None:
    if not is_folder:
        key = may_be_key(name) and is_private_key(nofollow.read_path(parent, name, MIB) or b"")
        return found.secrets if key or is_secret(name) else found.files
    if name == b".orca":
        return found.stores
    if name == b"node_modules" or is_environment(_Probe(parent, name)):
        return found.dependencies
    if is_secret(name):
        return found.secrets
    if is_ignored(rules, path, True):
        return found.dependencies if _DEPENDENCIES_IF_IGNORED.fullmatch(name) else found.ignored
    return None


@dataclass
class _Probe:
    """Answers whether a folder has an entry without listing it, since an ignored one may be huge."""

    parent: int
    name: bytes

    def __contains__(self, entry: object) -> bool:
        path = b"%s/%s" % (self.name, entry)
        return os.access(path, os.F_OK, dir_fd=self.parent, follow_symlinks=False)
