"""Collects a `GitSetup` from the host: git's settings, the files that they name, and the hooks.

The user's own config may name any file. A repository's config and hooks folder are untrusted, so what they
name outside the repository stays on the host, with three exceptions that keep commits right: an included
identity, the lines of an attributes file that assign a filter, and programs that have a hook's name.
"""

import hashlib
import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import groupby, islice
from pathlib import Path

from orca.workspace import nofollow
from orca.workspace.exclusions import is_private_key, is_secret
from orca.workspace.paths import part_inside
from orca.workspace.repo import config
from orca.workspace.repo.hostgit import HostGit, Setting
from orca.workspace.repo.hostrun import HOOK_NAMES, HostRunFiles
from orca.workspace.repo.remotes import Remote, remotes_of, routing
from orca.workspace.repo.repository import Repository, Unusable
from orca.workspace.repo.setup import COPIES, File, GitSetup, Kind, Tree

MAX_FILES = 1000
MAX_FILE = 16 << 20
_NAMES_A_FILE = (
    *("core.excludesfile", "core.attributesfile", "commit.template", "blame.ignorerevsfile"),
    *("mailmap.file", "diff.orderfile", "fsck.skiplist"),
)
_NAMES_A_FOLDER = ("core.hookspath", "init.templatedir")
_COMMAND = re.compile(
    r"alias\..+|filter\..+\.(clean|smudge|process)|diff\.(external|.+\.(command|textconv))|merge\..+\.driver"
)
_FIRST_WORD = re.compile(r"(!?\s*)(\"?)((?:~|\$HOME|\$\{HOME\})?/[\w./+@-]+)\2(?=\s|$)")
_FILTER_LINE = re.compile(rb"^[^#\s].*\sfilter=[\w.-]+.*\n?", re.MULTILINE)
_SYSTEM_ATTRIBUTES = Path("/etc/gitattributes")


class SetupCollector:
    """Fills `setup` for a recording in `workdir`: first the global part, then each repository's."""

    def __init__(self, workdir: Path) -> None:
        self.setup = GitSetup()
        self.host_run = HostRunFiles(workdir)
        self.remotes: dict[str, Remote] = {}
        """Those of the project's own repository, by name."""
        self.left_out: list[str] = []
        self._workdir = workdir
        self._git = HostGit(workdir)
        self._global: list[Setting] = []
        try:
            self._global = self._for_sandbox(self._git.settings(None), None)
        except Unusable as why:
            self.left_out.append(f"your global config ({why})")
        # An `onbranch` include goes into each repository's config, which is where it has a branch.
        self._global = [setting for setting in self._global if setting.branch is None]
        self.setup.home["config"] = File(config.encode(self._global))

    def add(self, at: bytes, repository: Repository) -> None:
        """Collect the settings and hooks of the repository whose work tree has the prefix `at`."""
        if self._git.program is None:
            self.left_out.append("all your settings and filters, as the host has no git to read them with")
        on_host = self._git.settings(repository)
        inside = self._for_sandbox(on_host, repository)
        remotes = remotes_of(on_host, inside, repository, self._workdir)
        if not at:
            self.remotes = remotes
        settings = config.added_to(self._global, inside) + routing(remotes.values())
        files = {"config": File(config.encode(self._with_branch_includes(settings)))}
        hooks = self._folder(repository.common / "hooks", repository, from_user=False)
        files |= {f"hooks/{path}": file for path, file in hooks.items()}
        self.setup.repositories[os.fsdecode(at)] = files
        self.host_run.add_hooks(repository.common / "hooks", hooks, repository.top)

    def _for_sandbox(self, settings: list[Setting], repository: Repository | None) -> list[Setting]:
        self.host_run.add_settings(settings, repository.top if repository else self._workdir)
        if repository:
            settings = list(self._without_foreign_includes(settings, repository))
        settings, left_out = config.for_sandbox([*_default_files(), *settings])
        self.left_out += left_out
        moved = (self._with_copy(setting, repository) for setting in settings)
        return config.with_identity(
            config.with_strict_filters(list(filter(None, moved)), os.environ), os.environ
        )

    def _without_foreign_includes(self, settings: list[Setting], repository: Repository) -> Iterator[Setting]:
        own_files = (repository.common / "config", repository.gitdir / "config.worktree")
        doubtful = [
            each
            for each in settings
            if not each.from_user and (each.origin not in own_files or each.origin.is_symlink())
        ]
        foreign = set(doubtful)
        for folder in (repository.top, repository.common) if doubtful else ():
            foreign -= set(self._git.still_in_origin(doubtful, folder))
        for setting in settings:
            if setting not in foreign or config.IDENTITY.fullmatch(setting.name):
                yield setting
                continue
            self.left_out.append(
                f"{setting.origin}, which only the repository's config includes (include it from your own)"
            )
            if refusal := config.refused_filter(setting, "it is defined outside the repository"):
                yield refusal

    def _with_copy(self, setting: Setting, repository: Repository | None) -> Setting | None:
        """`setting`, changed to name a copy if it names a host file. None if that file stays outside."""
        if _COMMAND.fullmatch(setting.name):
            return self._with_own_script(setting)
        if setting.name not in (*_NAMES_A_FILE, *_NAMES_A_FOLDER) or setting.value in ("", os.devnull):
            return setting
        given = os.path.expanduser(setting.value)
        if repository is None and not os.path.isabs(given):
            return setting
        top = repository.top if repository else self._workdir
        path = top / given
        real = Path(os.path.realpath(path))
        in_git = repository is not None and real.is_relative_to(repository.common)
        if real.is_relative_to(self._workdir) and not in_git:
            if setting.name == "core.hookspath":
                self._keep_workdir_hooks(real, top)
            return replace(setting, value=given)
        # Where a link in the workdir leads is not the user's choice, whoever named the link.
        from_user = setting.from_user and part_inside(path, self._workdir) is None
        if setting.name in _NAMES_A_FOLDER:
            tree = self._folder(path, repository, from_user=from_user)
            if setting.name == "core.hookspath":
                self.host_run.add_hooks(path, tree, top)
            return replace(setting, value=self._copy(real, tree))
        data = _read(real) if from_user or _belongs_to(repository, real) else None
        if data is None and os.path.isfile(real):
            self.left_out.append(f"{setting.name} {real}, which only your own config may name")
            if setting.name != "core.attributesfile":
                return None
            data = b"".join(_FILTER_LINE.findall(_read(real) or b""))
        if setting.name == "core.attributesfile" and (system := _read(_SYSTEM_ATTRIBUTES)):
            data = system + b"\n" + (data or b"")
        if data is None:
            return replace(setting, value=given) if setting.origin else None
        return replace(setting, value=f"{self._copy(real, {real.name: File(data)})}/{real.name}")

    def _with_own_script(self, setting: Setting) -> Setting:
        """Make a command that starts with a script in the user's home folder work with the sandbox's HOME."""
        found = _FIRST_WORD.match(setting.value)
        if found is None or (setting.name.startswith("alias.") and "!" not in found[1]):
            return setting
        script = Path(os.path.expanduser(re.sub(r"^\$\{?HOME\}?", "~", found[3])))
        if not script.is_relative_to(Path.home()):
            return setting
        # The sandbox has the workdir and the folders on PATH, where the script also finds its own files.
        shown = str(script.parent) in os.get_exec_path() or part_inside(script, self._workdir) is not None
        word = str(script)
        if setting.from_user and not shown and os.access(script, os.X_OK):
            real = Path(os.path.realpath(script))
            if (data := _read(real) or b"").startswith(b"#!"):
                word = f"{self._copy(real, {script.name: File(data, 'program')})}/{script.name}"
        return replace(setting, value=found[1] + shlex.quote(word) + setting.value[found.end() :])

    def _keep_workdir_hooks(self, folder: Path, top: Path) -> None:
        hooks = {}
        for path in _paths_in(folder) if folder != top else (folder / name for name in HOOK_NAMES):
            name = path.relative_to(self._workdir)
            if (data := nofollow.read_path(self._workdir, bytes(name), MAX_FILE)) is not None:
                hooks[str(path.relative_to(folder))] = file = File(data, _kind(path))
                if not (is_secret(os.fsencode(path.name)) or is_private_key(data)):
                    self.setup.workdir[str(name)] = file
        self.host_run.add_hooks(folder, hooks, top)

    def _folder(self, folder: Path, repository: Repository | None, *, from_user: bool) -> Tree:
        """The files of a folder of hooks, or of a template."""
        tree: Tree = {}
        real_folder = Path(os.path.realpath(folder))
        for path in _paths_in(real_folder):
            name, real = str(path.relative_to(real_folder)), Path(os.path.realpath(path))
            is_hook = name in HOOK_NAMES and os.path.isfile(real) and os.access(real, os.X_OK)
            in_git = repository is not None and real.is_relative_to(repository.common)
            trusted = from_user and part_inside(path, self._workdir) is None
            if real.is_relative_to(self._workdir) and not in_git:
                tree[name] = File(bytes(real), "link")
            elif trusted or _belongs_to(repository, real) or (is_hook and real.stem == name):
                if (data := _read(real)) is not None:
                    tree[name] = File(data, _kind(real))
                elif is_hook:
                    tree[name] = self._hook_left_outside(name, real)
            elif is_hook:
                tree[name] = self._hook_left_outside(name, real)
        return tree

    def _hook_left_outside(self, name: str, program: Path) -> File:
        """A hook that runs `program` if the sandbox shows it, and else fails, so that no check is skipped."""
        self.left_out.append(f"the {name} hook {program}, unless it is on PATH or given with --mount")
        path = shlex.quote(str(program))
        message = shlex.quote(f"orca: the {name} hook is not in the sandbox; record with --mount {path}")
        script = f'#!/bin/sh\n[ -x {path} ] && exec {path} "$@"\necho {message} >&2\nexit 1\n'
        return File(os.fsencode(script), "program")

    def _copy(self, source: Path, tree: Tree) -> str:
        """Put `tree` among the copies, and return the path of its folder in the sandbox."""
        content = b"\0".join([bytes(source), *(file.data for file in tree.values())])
        name = hashlib.sha256(content).hexdigest()[:8]
        self.setup.copies |= {f"{name}/{path}": file for path, file in tree.items()}
        return f"{COPIES}/{name}"

    def _with_branch_includes(self, settings: list[Setting]) -> Iterator[Setting]:
        for branch, group in groupby(settings, lambda setting: setting.branch):
            if branch is None:
                yield from group
            else:
                folder = self._copy(Path(), {"config": File(config.encode(group))})
                yield Setting(f"includeIf.onbranch:{branch}.path", f"{folder}/config")


def _default_files() -> list[Setting]:
    """The files that git reads when no setting names others."""
    folder = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "git"
    return [
        Setting("core.excludesfile", str(folder / "ignore")),
        Setting("core.attributesfile", str(folder / "attributes")),
    ]


def _belongs_to(repository: Repository | None, real: Path) -> bool:
    """Whether the agent may have this file. Of a git directory that leaves out the config."""
    if repository is None:
        return False
    if real.is_relative_to(repository.common):
        return real.parent != repository.common and not real.name.startswith("config")
    return real.is_relative_to(repository.top) and bool(repository.prefix) and _is_tracked(repository, real)


def _is_tracked(repository: Repository, real: Path) -> bool:
    """Above the workdir, the agent can read only what git has."""
    path = bytes(real.relative_to(repository.top))
    return b"/.husky/" in b"/" + path or any(entry.path == path for entry in repository.index())


def _paths_in(folder: Path) -> list[Path]:
    found = (Path(parent, name) for parent, _, names in os.walk(folder) for name in sorted(names))
    return list(islice((path for path in found if path.suffix != ".sample"), MAX_FILES))


def _read(real: Path) -> bytes | None:
    """The content of a regular file, by a path that must still hold no link."""
    with suppress(OSError), nofollow.opened(Path("/"), bytes(real.parent)) as parent:
        return nofollow.read_file(parent, os.fsencode(real.name), MAX_FILE)[0]
    return None


def _kind(path: Path) -> Kind:
    return "program" if os.access(path, os.X_OK) else "file"
