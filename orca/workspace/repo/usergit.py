"""`UserGit` gives one run the user's git settings, hooks and filters, and looks after them at its end."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from orca.base.errors import UsageError
from orca.base.mount import Mount
from orca.base.words import some
from orca.workspace.recovery import Notice
from orca.workspace.repo.collect import SetupCollector
from orca.workspace.repo.filterdata import keep_lfs_objects, lend_filter_data
from orca.workspace.repo.remotes import HELPER, Remote
from orca.workspace.repo.repository import Repository
from orca.workspace.repo.setup import COPIES, GitSetup, load_setup, write_tree

_MAX_LISTED = 100


class UserGit:
    """It starts empty, as a stranger's run has it. `scratch` is a new folder for its own files."""

    def __init__(self, scratch: Path) -> None:
        self.setup = GitSetup()
        self.scratch = scratch
        self.granted: list[Remote] = []
        self.lends_keys = True
        self._collector: SetupCollector | None = None
        self._private: list[tuple[Path, Repository]] = []

    def from_host(self, workdir: Path) -> None:
        """Take the setup from the host, for a run in the user's real folder. `add` completes it."""
        self._collector = SetupCollector(workdir)
        self.setup = self._collector.setup

    def add(self, at: bytes, repository: Repository) -> None:
        """Take a repository's settings and hooks from the host. `at` is the prefix of its work tree."""
        assert self._collector
        self._collector.add(at, repository)

    def warnings(self) -> list[str]:
        """At most one line, which lists what the host has and the sandbox does not get."""
        parts = dict.fromkeys(self._collector.left_out if self._collector else ())
        return [f"git in the sandbox goes without {'; '.join(parts)}"] if parts else []

    def from_run(self, run_dir: Path, checkout: Path) -> None:
        """Take the setup that a run had, and put into `checkout` the hooks that its snapshots lack."""
        self.setup = load_setup(run_dir)
        write_tree(checkout, self.setup.workdir)

    @property
    def has_remotes(self) -> bool:
        """Whether git in the sandbox may call orca's remote helper."""
        return any(HELPER.encode() in files["config"].data for files in self.setup.repositories.values())

    def grant(self, names: Sequence[str], mounts: Sequence[Mount]) -> list[str]:
        """Grant these remotes of the project's own repository, or raise. Returns warnings about them."""
        remotes = self._collector.remotes if self._collector else {}
        for name in names:
            if name not in remotes:
                message = f"--allow-push {name}: the project has no such remote outside its folder"
                raise UsageError(message, f"it has {some(list(remotes), 10) or 'none'}")
            remotes[name].check_unwritable([mount.source for mount in mounts if mount.writable])
            self.granted.append(remotes[name])
        return [
            f"{remote.name} is reached without {', '.join(remote.refused)} from the repository's own config, "
            "which orca does not obey on the host; set that in your global config, under an includeIf"
            for remote in self.granted
            if remote.refused
        ]

    def install(self, at: bytes, repository: Repository, gitdir: Path, alternate: str) -> list[Mount]:
        """Complete the private `gitdir` of the repository at `at`. Returns the mounts that it needs."""
        self.setup.install(at, gitdir)
        if self._collector:
            self._private.append((gitdir, repository))
        return list(lend_filter_data(repository, gitdir, alternate, keys=self.lends_keys))

    def mounts(self) -> list[Mount]:
        """Write the copies of the files that settings name. Tools such as Git LFS add hooks to them."""
        if not self.setup.copies:
            return []
        (folder := self.scratch / "copies").mkdir()
        write_tree(folder, self.setup.copies)
        return [Mount(folder, COPIES, writable=True)]

    def keep_lfs_objects(self) -> None:
        """Copy what Git LFS has stored in the sandbox so far into the project."""
        for gitdir, repository in self._private:
            keep_lfs_objects(gitdir, repository)

    def finish(self) -> Iterator[Notice]:
        """Once the agent has stopped, report its edits to what the host's git runs."""
        if paths := self._collector.host_run.changed() if self._collector else []:
            message = (
                f"the agent changed {some(paths, 5)}, which git runs or obeys on the host and in later runs; "
                "read the change before you use git here"
            )
            yield Notice("git_hooks_changed", message, {"paths": paths[:_MAX_LISTED], "count": len(paths)})
