"""What the steps of landing one repository share: its two sides, and a way to report."""

import os
import re
import shlex
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import pygit2

from orca.workspace.recovery import Notify
from orca.workspace.repo.gitdir import Files, parse_refs, prefix_in, symbolic_target
from orca.workspace.repo.land.hostrefs import HostRefs
from orca.workspace.repo.land.locks import Locks
from orca.workspace.repo.land.objects import ObjectImport
from orca.workspace.repo.repository import Repository


@dataclass(frozen=True)
class Session:
    """What is the same for every repository of one run."""

    run_id: str
    project: Path
    workdir: Path
    """The project's path in the sandbox."""
    refs_only: bool
    """Whether to write under `refs/orca/` and change nothing else."""
    locks: Locks
    notify: Notify

    def on_host(self, inside: Path) -> Path | None:
        """The host's path for a path in the sandbox. None if it is not in the project."""
        prefix = prefix_in(inside, self.workdir)
        return None if prefix is None else self.project / os.fsdecode(prefix)


@dataclass
class Landing:
    """One repository, with its private directory's files at the start and at the end of the run."""

    session: Session
    host: Repository
    git: pygit2.Repository
    private: Path
    inside: Path
    """The private directory's path in the sandbox."""
    before: Files
    after: Files
    objects: ObjectImport
    left_behind: list[str] = field(default_factory=list)
    """What could not be brought back, and why. If there is any, the private directory is kept."""

    @cached_property
    def refs(self) -> HostRefs:
        """The refs of the user's repository."""
        return HostRefs(self.host.common, self.session.locks, self.signature)

    @cached_property
    def refs_before(self) -> dict[bytes, bytes]:
        """The private directory's refs at the start."""
        return parse_refs(self.before)

    @cached_property
    def refs_after(self) -> dict[bytes, bytes]:
        """The private directory's refs at the end."""
        return parse_refs(self.after)

    @cached_property
    def signature(self) -> pygit2.Signature:
        """The user's identity, for reflog entries and merge commits."""
        try:
            return self.git.default_signature
        except (KeyError, ValueError, pygit2.GitError):
            return pygit2.Signature("orca", "orca@localhost")

    def save(self, label: bytes, oid: bytes) -> str:
        """Keep an object under `refs/orca/RUN`, or `refs/orca/RUN-LABEL`. Returns that name."""
        escaped = re.sub(
            rb"[^A-Za-z0-9_]", lambda found: b"-" if found[0] in b"/-" else b"%%%02x" % ord(found[0]), label
        )
        name = b"refs/orca/%s-%s" % (self.session.run_id.encode(), escaped.replace(b"refs-", b"", 1)[:150])
        name = name.removesuffix(b"-")
        while not self.refs.swap(name, None, oid):  # `a/b` and `a-b` have the same label.
            name += b"-" + oid[:7]
        return name.decode()

    def command(self, *words: str | bytes, at: Path | None = None) -> str:
        """A git command for this repository, or for its worktree `at`, to be typed in the project."""
        top = at or self.host.top
        is_here = top == self.session.project or (top == self.host.top and self.host.prefix)
        return shlex.join(["git", *([] if is_here else ["-C", str(top)]), *map(os.fsdecode, words)])

    def is_ancestor(self, old: bytes, new: bytes) -> bool:
        """Whether both are commits, and `new` has `old` in its history."""
        if self.objects.problem(old, "commit") or self.objects.problem(new, "commit"):
            return False
        try:
            return old == new or self.git.descendant_of(new.decode(), old.decode())
        except (KeyError, pygit2.GitError):  # The history is cut off.
            return False


def resolve(head: bytes | None, refs: dict[bytes, bytes] | HostRefs) -> bytes | None:
    """The commit that a HEAD file stands for. None on a branch that has no commit yet."""
    target = symbolic_target(head)
    return refs.get(target) if target else (head or b"").strip() or None


def short(ref: bytes) -> str:
    """A ref's name as a user types it."""
    return os.fsdecode(re.sub(rb"^refs/(heads/|tags/)?", b"", ref))
