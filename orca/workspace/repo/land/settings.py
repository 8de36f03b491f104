"""Lands harmless settings, such as a branch's upstream, and names all the others that the agent changed."""

import errno
import os
import re
from pathlib import Path

import pygit2

from orca.base.words import some
from orca.workspace import nofollow
from orca.workspace.recovery import Notice
from orca.workspace.repo.configfile import Settings, is_harmless, parse_config, remote_names
from orca.workspace.repo.gitdir import UNREADABLE
from orca.workspace.repo.land.context import Landing
from orca.workspace.repo.land.worktrees import Worktree

_LAYOUT = re.compile(
    r"core\.(worktree|repositoryformatversion|bare|filemode|logallrefupdates|ignorecase|precomposeunicode)"
    r"|lfs\.repositoryformatversion|remote\..*\.vcs"
)
"""Settings that git writes by itself, and that describe the private directory rather than the project."""


def land_settings(landing: Landing, worktrees: list[Worktree]) -> None:
    """Apply the agent's harmless changes to the config files and to `info/exclude`."""
    files = [(landing.host.common / "config", landing.before, landing.after)]
    files += [(each.gitdir / "config.worktree", each.before, each.after) for each in worktrees]
    for path, before, after in files:
        name = os.fsencode(path.name)
        if before.get(name) != after.get(name):
            try:
                _land_file(landing, path, *(parse_config(side.get(name, b"")) for side in (before, after)))
            except ValueError as error:
                landing.left_behind.append(f"{path.name} ({error})")
    _land_exclude(landing)


def _land_file(landing: Landing, path: Path, before: Settings, after: Settings) -> None:
    host = _read(path)
    remotes = remote_names(_read(landing.host.common / "config"))
    names = (name for name in before | after if before.get(name) != after.get(name))
    applied, refused = [], []
    # A branch may only name a remote that exists, so remotes go first.
    for name in sorted(names, key=lambda name: not name.startswith("remote.")):
        old, new, current = before.get(name, []), after.get(name, []), host.get(name, [])
        if new == current or _LAYOUT.fullmatch(name):
            continue
        # The private config also holds the user's global values, ahead of the repository's own.
        is_unchanged = not current or old[-len(current) :] == current
        # A changed URL would send the user's next push elsewhere.
        is_redirect = name.endswith(".url") and current and new
        if is_unchanged and not is_redirect and is_harmless(name, new, remotes):
            _set(path, name, new, exists=bool(current))
            remotes |= remote_names({name: new}) if new else set()
            applied.append(name)
        else:
            refused.append(f"{name}={new[-1][:200]}" if new else f"{name} (unset)")
    if applied:
        landing.session.notify(Notice("git_landed", f"the agent changed {some(applied, 20)}", {}, False))
    if refused:
        landing.left_behind.append(f"the settings {some(refused, 20)} (set them yourself if you want them)")


def _read(path: Path) -> Settings:
    return parse_config(nofollow.read_path(path.parent, os.fsencode(path.name)) or b"")


def _set(path: Path, name: str, values: list[str], exists: bool) -> None:
    """Replace a setting's values. libgit2 takes `config.lock` and keeps the rest of the file as it is."""
    try:
        config = pygit2.Config(str(path))
        if exists:
            config.delete_multivar(name, ".*")
        for value in values:
            config.set_multivar(name, "$.", value)  # This matches no existing value, so one is added.
    except (pygit2.GitError, OSError) as error:
        raise BlockingIOError(errno.EAGAIN, str(error)) from error


def _land_exclude(landing: Landing) -> None:
    name = b"info/exclude"
    known = {b"", UNREADABLE, *landing.before.get(name, b"").split(b"\n")}
    if added := [line for line in landing.after.get(name, b"").split(b"\n") if line not in known]:
        with landing.session.locks.hold(landing.host.common, name) as file:
            lines = (file.read() or b"").splitlines()
            present = set(lines)
            file.replace(b"".join(line + b"\n" for line in lines + [a for a in added if a not in present]))
