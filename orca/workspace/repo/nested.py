"""Finds the repositories that an agent made or changed in the workdir, and disables their programs.

These have no private copy, so git on the host would run their hooks and obey their config. A plain
`git status` does so for any of them that is staged as a submodule.
"""

import os
import stat
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from orca.base.words import some
from orca.workspace import nofollow
from orca.workspace.recovery import Notice, Notify
from orca.workspace.repo.config import encode
from orca.workspace.repo.configfile import is_harmless, parse_config, remote_names
from orca.workspace.repo.gitdir import UNREADABLE
from orca.workspace.repo.hostgit import Setting
from orca.workspace.repo.operation import without_programs

_MAX_LISTED = 100
_OPERATIONS = (b"rebase-merge", b"rebase-apply", b"sequencer")


def inspect_new_repositories(
    folder: Path, covered: Container[int], since_ns: int, known: Sequence[Path], notify: Notify
) -> tuple[dict[int, Path], list[Path]]:
    """Disable and report what was written to any `.git` in `folder` since `since_ns`.

    `covered` has the inodes that the agent could not write. Worktrees and submodules of the `known` git
    directories are passed over. Returns where each covered `.git` is now, and the other git directories.
    """
    changed, disabled, others = [], [], []
    markers = list(_markers(folder, covered))
    places = {inode: path for path, inode in markers if inode in covered}
    for marker in (path for path, inode in markers if inode not in covered):
        gitdirs = _git_directories(marker)
        if not marker.is_dir() and any(_is_part_of(gitdirs[0], each) for each in known):
            continue
        is_changed = True
        with suppress(OSError):  # One that cannot be inspected is reported as changed.
            if (has_changed := _has_changed(marker, since_ns)) or gitdirs != [marker]:
                for gitdir in gitdirs:
                    if gitdir.is_relative_to(folder) and not any(map(gitdir.is_relative_to, places.values())):
                        disabled += _disable_in(folder, gitdir, since_ns)
                        others.append(gitdir)
            is_changed = has_changed
        if is_changed:
            changed.append(str(marker.relative_to(folder)))
    if changed or disabled:
        paths = changed or disabled
        message = f"the agent made or changed {some(paths)}"
        if disabled:
            message += f"; what could run programs was renamed to *.disabled: {some(disabled, 10)}"
        attrs = {"paths": paths[:_MAX_LISTED], "count": len(paths)}
        is_plain_init = changed == [".git"] and not disabled and not (folder / ".git").is_file()
        notify(Notice("nested_git", message, attrs, warning=not is_plain_init))
    return places, others


def _markers(folder: Path, covered: Container[int]) -> Iterator[tuple[Path, int]]:
    """The path and inode of every `.git`, in any spelling."""
    with suppress(FileNotFoundError, NotADirectoryError), nofollow.opened(folder) as root:
        for prefix, fd, names in nofollow.walk(root):
            for name in [name for name in names if name.lower() in (b".git", b".orca")]:
                inode = os.lstat(name, dir_fd=fd).st_ino
                if name.lower() == b".git":
                    yield folder / os.fsdecode(prefix + name), inode
                if name.lower() == b".git" or inode in covered:
                    del names[name]


def _git_directories(marker: Path) -> list[Path]:
    """The git directory that a `.git` leads to, and the common directory that this one names."""
    gitdir = Path(os.path.realpath(marker))
    pointer = nofollow.read_path(gitdir.parent, os.fsencode(gitdir.name))
    if pointer and pointer.startswith(b"gitdir: "):
        gitdir = _follow(marker.parent, pointer[8:])
    link = Path(os.path.realpath(gitdir / "commondir"))
    common = nofollow.read_path(link.parent, os.fsencode(link.name))
    return [gitdir, _follow(gitdir, common)] if common else [gitdir]


def _follow(base: Path, pointer: bytes) -> Path:
    return Path(os.path.realpath(base / os.fsdecode(pointer.rstrip(b"\r\n").partition(b"\0")[0])))


def _is_part_of(gitdir: Path, known: Path) -> bool:
    return gitdir.is_relative_to(known / "worktrees") or gitdir.is_relative_to(known / "modules")


def _has_changed(marker: Path, since_ns: int) -> bool:
    times = [marker.lstat().st_ctime_ns]
    with suppress(OSError), nofollow.opened(marker.parent, os.fsencode(marker.name)) as gitdir:
        if not nofollow.listing(gitdir):
            return False  # It is another recording's mount point.
        for prefix, folder, names in nofollow.walk(gitdir):
            if not prefix:
                names.pop(b"objects", None)
            times += [os.lstat(each, dir_fd=folder).st_ctime_ns for each in names]
    return max(times) > since_ns


def _disable_in(project: Path, gitdir: Path, since_ns: int) -> list[str]:
    path = gitdir.relative_to(project)
    if not any(os.path.lexists(gitdir / name) for name in ("HEAD", "objects")):
        return []

    def is_inside(prefix: bytes, worktree: bytes) -> bool:
        return _follow(gitdir / os.fsdecode(prefix), worktree).is_relative_to(project)

    with nofollow.opened(gitdir.parent) as parent:
        nofollow.make_writable(parent, os.fsencode(gitdir.name))
    with nofollow.opened(project, os.fsencode(path)) as root:
        return [str(path / os.fsdecode(name)) for name in disable_programs(root, since_ns, is_inside)]


def disable_programs(gitdir: int, since_ns: int, is_inside: Callable[[bytes, bytes], bool]) -> list[bytes]:
    """Set aside the hooks, settings and rebase steps written since `since_ns`, and list their files.

    It covers the git directories of submodules and worktrees too. `is_inside` says whether the git
    directory at a prefix may have a given `core.worktree`.
    """
    disabled = []
    gitdirs = set()
    for prefix, folder, names in nofollow.walk(gitdir):
        parent, _, own_name = prefix[:-1].rpartition(b"/")
        lowered = {name.lower() for name in names}
        if not prefix or b"commondir" in lowered or {b"head", b"objects"} <= lowered:
            gitdirs.add(prefix[:-1])
        role = b"" if prefix[:-1] in gitdirs else own_name.lower() if parent in gitdirs else None
        for name, is_folder in names.items():
            status = os.lstat(name, dir_fd=folder)
            if is_folder:
                nofollow.make_writable(folder, name)
            elif role is not None and status.st_ctime_ns > since_ns and not name.endswith(b".disabled"):
                data = nofollow.read_path(folder, name) if stat.S_ISREG(status.st_mode) else None
                safe = _safe_content(role, name.lower(), data, partial(is_inside, prefix))
                if safe is not True:
                    _set_aside(folder, name, safe)
                    disabled.append(prefix + name)
    return disabled


def _safe_content(
    role: bytes, name: bytes, data: bytes | None, is_inside: Callable[[bytes], bool]
) -> bytes | bool:
    """True if a file is safe as it is, False if it must go, or else what may stay of it.

    `role` is the name of its folder within a git directory. `data` is None for a link or the like.
    """
    if role == b"hooks":
        return name.endswith(b".sample")
    if role in _OPERATIONS:
        path = role + b"/" + name
        safe, _ = without_programs({path: UNREADABLE if data is None else data}, {})
        return path in safe and (safe[path] == data or safe[path])
    if role == b"" and data is None:
        return name not in (b"hooks", b"config", b"config.worktree", b"modules", b"worktrees", *_OPERATIONS)
    if role == b"" and data is not None and name in (b"config", b"config.worktree"):
        return _safe_config(data, is_inside)
    return True


def _safe_config(data: bytes, is_inside: Callable[[bytes], bool]) -> bytes | bool:
    try:
        settings = parse_config(data)
    except ValueError:
        return False
    remotes = remote_names({name: each for name, each in settings.items() if is_harmless(name, each, ())})
    safe = {
        name: values
        for name, values in settings.items()
        if is_harmless(name, values, remotes, is_new=True)
        or (name == "core.worktree" and all(is_inside(os.fsencode(value)) for value in values))
    }
    return safe == settings or encode(Setting(name, value) for name in safe for value in safe[name])


def _set_aside(folder: int, name: bytes, replacement: bytes | bool) -> None:
    nofollow.remove(folder, aside := name[:240] + b".disabled")
    os.rename(name, aside, src_dir_fd=folder, dst_dir_fd=folder)
    if isinstance(replacement, bytes):
        nofollow.write_path(folder, name, replacement, 0o666)
