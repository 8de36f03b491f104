"""Finds the files in the workdir that git on the host runs or obeys, and tells which the agent changed.

The agent cannot write the project's `.git`, but hooks and settings often lead back into the workdir: a
`core.hooksPath`, a hook that is a link, an included config, a filter's script.
"""

import hashlib
import os
import re
from collections.abc import Iterator
from itertools import islice, pairwise
from pathlib import Path

from orca.workspace import nofollow
from orca.workspace.paths import part_inside
from orca.workspace.repo.hostgit import Setting
from orca.workspace.repo.setup import Tree

HOOK_NAMES = (
    *("applypatch-msg", "pre-applypatch", "post-applypatch", "pre-commit", "pre-merge-commit"),
    *("prepare-commit-msg", "commit-msg", "post-commit", "pre-rebase", "post-checkout", "post-merge"),
    *("pre-push", "pre-receive", "update", "proc-receive", "post-receive", "post-update"),
    *("reference-transaction", "push-to-checkout", "pre-auto-gc", "post-rewrite", "sendemail-validate"),
    *("fsmonitor-watchman", "post-index-change"),
)
_MAX_FILES = 2000
_MAX_WORDS = 20_000
_WORD = re.compile(r"[\w.@+/-]+")
_INTERPRETER = re.compile(r"(.*/)?(\.|source|(ba|da|z)?sh|python[\d.]*|node|ruby|perl|php|awk|sed|-f)")
_MANAGERS = {
    "hook-impl": (".pre-commit-config.yaml",),
    "lefthook": ("lefthook.yml", "lefthook.yaml", ".lefthook.yml", "lefthook-local.yml"),
    "lint-staged": (".lintstagedrc", ".lintstagedrc.json", "lint-staged.config.js"),
}
"""The files from which a hook manager takes its commands, by a word that its hooks hold."""


class HostRunFiles:
    """Remembers each such file or folder as it is when it is added."""

    def __init__(self, workdir: Path) -> None:
        self._workdir = workdir
        self._before: dict[Path, dict[str, str]] = {}

    def add_settings(self, settings: list[Setting], top: Path) -> None:
        """Add the config files that these settings come from or include, and the programs that they name."""
        for path in {path for each in settings for path in (each.origin, each.included) if path}:
            self._add(path)
        for setting in settings:
            if setting.name == "core.hookspath" and setting.value:
                self._add_hooks_folder(top / os.path.expanduser(setting.value), top)
            elif not setting.name.startswith(("branch.", "remote.")):
                self._add_programs_in(setting.value, top)

    def add_hooks(self, folder: Path, hooks: Tree, top: Path) -> None:
        """Add what the hooks in `folder` link to or run. `top` is the folder that git runs them in."""
        self._add_hooks_folder(folder, top)
        for file in hooks.values():
            if file.kind == "link":
                self._add_script(Path(os.fsdecode(file.data)), top)
            else:
                self._add_programs_in(os.fsdecode(file.data), top)

    def changed(self) -> list[str]:
        """The paths that are no longer as they were."""
        paths: set[str] = set()
        for root, before in self._before.items():
            paths |= {path for path, _ in before.items() ^ self._describe(root).items()}
        return sorted(paths)

    def _add_hooks_folder(self, folder: Path, top: Path) -> None:
        if folder.name == "_":  # husky's hooks run the scripts of the same names in the folder above
            folder = folder.parent
        if Path(os.path.realpath(folder)) != top:
            self._add(folder)
        for name in HOOK_NAMES:
            self._add_script(folder / name, top)

    def _add_programs_in(self, text: str, top: Path) -> None:
        """Add the files that a script runs, as far as its words show them."""
        words = (found[0] for found in islice(_WORD.finditer(text.replace(f"{top}/", "./")), _MAX_WORDS))
        for previous, word in set(pairwise(["", *words])):
            for name in _MANAGERS.get(word, ()):
                self._add_script(top / name, top)
            if "." in word or "/" in word:
                path = top / word.lstrip("/")  # as in "$(git rev-parse --show-toplevel)/check.sh"
                if os.path.isfile(path) and (os.access(path, os.X_OK) or _INTERPRETER.fullmatch(previous)):
                    self._add_script(path, top)

    def _add_script(self, path: Path, top: Path) -> None:
        for inside in self._add(path):
            if inside.suffix in ("", ".sh", ".yaml", ".yml"):
                text = nofollow.read_path(self._workdir, bytes(inside), 1 << 20) or b""
                self._add_programs_in(os.fsdecode(text), top)

    def _add(self, path: Path) -> list[Path]:
        """Remember `path`, and what it links to, if they are in the workdir. Returns those that are new."""
        found = {part_inside(each, self._workdir) for each in (path, Path(os.path.realpath(path)))}
        normal = (Path(os.path.normpath(each)) for each in found if each)
        new = [each for each in normal if each not in self._before and not {".git", ".."} & {*each.parts}]
        new = new[: max(_MAX_FILES - len(self._before), 0)]
        self._before |= {each: self._describe(each) for each in new}
        return new

    def _describe(self, root: Path) -> dict[str, str]:
        """A description of each file at or below `root`, or of the link on the way there."""
        for step in (*reversed(root.parents), root):
            if os.path.islink(self._workdir / step):
                return {str(step): self._fingerprint(step)}
        paths = islice(self._files_below(root), _MAX_FILES) if os.path.isdir(self._workdir / root) else [root]
        return {str(path): mark for path in paths if (mark := self._fingerprint(path))}

    def _files_below(self, root: Path) -> Iterator[Path]:
        for parent, folders, names in os.walk(self._workdir / root):
            folders.sort()
            for name in sorted(folders + names):
                yield Path(parent, name).relative_to(self._workdir)

    def _fingerprint(self, path: Path) -> str:
        """Empty for a folder, and for a path at which there is nothing."""
        folder, name = os.path.split(bytes(path))
        try:
            with nofollow.opened(self._workdir, folder) as parent:
                if os.path.islink(self._workdir / path):
                    return f"link {os.readlink(name, dir_fd=parent)!r}"
                descriptor, status = nofollow.open_file(parent, name)
            with open(descriptor, "rb") as file:
                return f"{status.st_mode & 0o111} {hashlib.file_digest(file, 'sha256').hexdigest()}"
        except OSError:
            return ""
