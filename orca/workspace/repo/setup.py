"""The git config, hooks and other files of the user's that a sandbox gets.

They are stored with the run, so that the user's replays and forks get the same. They are never exported.
"""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from orca.base.errors import OrcaError
from orca.workspace import nofollow

COPIES = "/run/orca-git/copies"
"""Where a sandbox has its copies of the host files that settings name."""
FOLDER = b"workspace/git-setup"
_INDEX = b"index.json"

Kind = Literal["file", "program", "link"]


class File(NamedTuple):
    """A file's content, or a link's target."""

    data: bytes
    kind: Kind = "file"


Tree = dict[str, File]
"""Files by relative path."""


@dataclass
class GitSetup:
    """Empty for a stranger's run."""

    home: Tree = field(default_factory=dict)
    """`config` is the global config."""
    copies: Tree = field(default_factory=dict)
    workdir: Tree = field(default_factory=dict)
    """The hooks that lie in the workdir. Git may ignore them, as it does husky's, so snapshots lack them."""
    repositories: dict[str, Tree] = field(default_factory=dict)
    """What each git directory gets, by the prefix of its work tree."""

    def home_files(self) -> dict[str, bytes]:
        """The files for the sandbox's HOME."""
        return {".gitconfig": self.home["config"].data} if "config" in self.home else {}

    def install(self, at: bytes, gitdir: Path) -> None:
        """Add the settings and hooks of the repository at `at` to its private git directory."""
        files = dict(self.repositories.get(os.fsdecode(at), {}))
        with (gitdir / "config").open("ab") as config:
            config.write(files.pop("config", File(b"")).data)
        write_tree(gitdir, files)

    def save(self, run_dir: Path) -> None:
        """Write this into a run's folder. Each file stays plain text, where `orca scrub` can search it."""
        index = []
        with nofollow.explained("write the trace"):
            for number, (tree, at, path, file) in enumerate(self._entries()):
                nofollow.write_path(run_dir, _stored_name(number, path), file.data)
                index.append([tree, at, path, file.kind])
            nofollow.write_path(run_dir, FOLDER + b"/" + _INDEX, json.dumps(index).encode())

    def _entries(self) -> Iterator[tuple[str, str, str, File]]:
        trees = [(name, "", getattr(self, name)) for name in ("home", "copies", "workdir")]
        trees += [("repository", at, tree) for at, tree in self.repositories.items()]
        return ((name, at, path, file) for name, at, tree in trees for path, file in tree.items())


def load_setup(run_dir: Path) -> GitSetup:
    """Read what `GitSetup.save` wrote. It is empty if the run saved none."""
    setup = GitSetup()
    trees = {"home": setup.home, "copies": setup.copies, "workdir": setup.workdir}
    try:
        index = json.loads(nofollow.read_path(run_dir, FOLDER + b"/" + _INDEX) or b"[]")
        for number, (name, at, path, kind) in enumerate(index):
            data = nofollow.read_path(run_dir, _stored_name(number, path))
            if data is None:
                raise ValueError(path)
            tree = setup.repositories.setdefault(at, {}) if name == "repository" else trees[name]
            tree[path] = File(data, kind)
    except (ValueError, KeyError, TypeError) as error:
        hint = "delete it to replay without your git settings and hooks"
        raise OrcaError(f"{run_dir / os.fsdecode(FOLDER)} is damaged", hint) from error
    return setup


def _stored_name(number: int, path: str) -> bytes:
    return b"%s/%d/%s" % (FOLDER, number, os.fsencode(os.path.basename(path)))


def write_tree(root: Path, files: Tree) -> None:
    """Create these files below `root`. A file that is there already stays as it is."""
    for path, file in files.items():
        folder, name = os.path.split(os.fsencode(path))
        with suppress(FileExistsError), nofollow.opened(root, folder, create=True) as parent:
            if file.kind == "link":
                os.symlink(file.data, name, dir_fd=parent)
            else:
                nofollow.write_path(parent, name, file.data, 0o755 if file.kind == "program" else 0o644)
