"""Installed dependencies, such as node_modules. Snapshots leave them out, but a replay needs them."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from orca.workspace import nofollow
from orca.workspace.ignore import IGNORE_FILE, literal
from orca.workspace.ignored.survey import survey

_PACKAGE_FOLDER = re.compile(rb"(@[^/]+|conda-meta|lib(/python[^/]+(/site-packages)?)?)/")
_EXECUTABLE = re.compile(rb"^(?:base-)?executable *= *(/[^\0\r\n]+)", re.MULTILINE)
_PYTHON = re.compile(r"(python|pypy)[0-9.]*t?")


def harvest(folder: Path, cache_dir: Path) -> None:
    """Copy the dependencies and ignored folders that --setup made in `folder` into the cache."""
    with nofollow.explained("keep what --setup installed"):
        found = survey(folder)
        for path in found.dependencies + found.ignored:
            nofollow.copy_path(folder, cache_dir, path)
        # With this .gitignore, a survey of the cache sees `vendor` as dependencies and not as source.
        rules = (literal(path) + b"\n" for path in found.dependencies + found.ignored)
        nofollow.write_path(cache_dir, IGNORE_FILE, b"".join(rules))


def fingerprint(folder: Path, path: bytes) -> str:
    """A hash that changes when a package is added, removed or upgraded, but not when one is used."""
    digest = hashlib.sha256()
    with suppress(OSError), nofollow.opened(folder, path) as root:
        for prefix, fd, names in nofollow.walk(root):
            for name in sorted(names.keys() - {b"__pycache__", b".cache", b".vite", b".vite-temp"}):
                digest.update(prefix + name + b"\0")
                if names[name] and path.endswith(b"node_modules"):
                    digest.update(nofollow.read_path(fd, name + b"/package.json") or b"")
            for name in [name for name in names if not _PACKAGE_FOLDER.fullmatch(prefix + name + b"/")]:
                del names[name]
    return digest.hexdigest()[:16]


def installed_between(folder: Path, path: bytes, start: float, end: float) -> Iterator[bytes]:
    """The packages in a dependency folder of which the oldest part is from this time."""
    with suppress(OSError), nofollow.opened(folder, path) as root:
        for prefix, fd, names in nofollow.walk(root):
            for name in [name for name in names if not _PACKAGE_FOLDER.fullmatch(prefix + name + b"/")]:
                times = partial(_change_times, fd, name, is_folder=names.pop(name))
                if all(time >= start for time in times()) and min(times()) <= end:
                    yield b"%s/%s%s" % (path, prefix, name)


def _change_times(parent: int, name: bytes, *, is_folder: bool) -> Iterator[float]:
    yield os.lstat(name, dir_fd=parent).st_ctime
    if is_folder:
        with nofollow.opened(parent, name) as root:
            for _, fd, names in nofollow.walk(root):
                yield from (os.lstat(each, dir_fd=fd).st_ctime for each in names)


def interpreters(folder: Path, dependencies: Iterable[bytes]) -> list[Path]:
    """The base interpreters that these virtual environments name. The paths are untrusted."""
    named = (each for path in dependencies for each in _named_interpreters(folder, path))
    paths = (Path(os.fsdecode(os.path.normpath(each))) for each in named)
    return [path for path in dict.fromkeys(paths) if _PYTHON.fullmatch(path.name) and os.path.isfile(path)]


def _named_interpreters(folder: Path, path: bytes) -> Iterator[bytes]:
    settings = nofollow.read_path(folder, path + b"/pyvenv.cfg", 1 << 16)
    if settings is None:
        return
    with suppress(OSError), nofollow.opened(folder, path + b"/bin") as programs:
        for name in sorted(name for name in nofollow.listing(programs) if name.startswith(b"python")):
            with suppress(OSError):
                if os.path.isabs(target := os.readlink(name, dir_fd=programs)):
                    yield target
    yield from _EXECUTABLE.findall(settings)
