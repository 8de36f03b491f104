"""What an agent did to git: the commits to bring back, and the repositories that it left lying about.

Its private git directory is hostile by now. Git is never run in it, and only checked objects leave it.
"""

import os
import re
import shlex
from collections.abc import Callable, Container, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from orca.workspace import nofollow
from orca.workspace.repo.gitstate import Files, opened_repository
from orca.workspace.repo.repository import Repository, Unusable
from orca.workspace.store.objects import FOLDER, GITLINK, MAX_ENTRIES, MIB, Kind, StoreError, parse_tree
from orca.workspace.store.reader import ObjectReader

if TYPE_CHECKING:
    import pygit2

_MAX_REFS = 100_000
_MAX_ADOPTED = 20
_MAX_ADOPTED_BYTES = 1024 * MIB
_MAX_LISTED = 100
_ID = re.compile(rb"[0-9a-f]{40}")
_COMMIT_LINKS = re.compile(rb"tree ([0-9a-f]{40})\n((?:parent [0-9a-f]{40}\n)*)author ")
_KEPT_REFS = re.compile(rb"refs/(heads/[^\0- ~^:?*[\\\x7f]+|stash)")


@dataclass(frozen=True)
class Finding:
    """Something to tell the user, and to note in the trace under `rule`."""

    rule: str
    message: str
    fields: dict[str, Any]


def adopt(
    gitdir: Path, before: Files, repository: Repository, run_id: str, folder: Path
) -> Iterator[Finding]:
    """Copy the agent's new commits and stash into the project, under `refs/orca/`. Nothing else changes."""
    where = "" if folder.is_relative_to(repository.top) else f" -C {shlex.quote(str(repository.top))}"
    try:
        after = _ref_files(gitdir)
        moved, switched_to = _moved(before, after), _head_ref(after)
        if not moved:
            return
        with opened_repository(repository) as git:
            objects = ObjectReader(gitdir)
            for ref, oid in list(moved.items())[:_MAX_ADOPTED]:
                _copy_commit(objects, git, bytes.fromhex(oid.decode()))
                name = _adopted_name(run_id, ref)
                git.references.create(name, oid.decode(), force=True)
                command = _command(
                    f"git{where}", name, ref, switched_to if switched_to != _head_ref(before) else None
                )
                what = "stash is" if ref == b"refs/stash" else "commits are"
                fields = {"ref": name, "commit": oid.decode(), "command": command}
                yield Finding("git_commits", f"the agent's {what} in {name}; to adopt: {command}", fields)
    except (StoreError, Unusable, OSError) as error:
        problem = error.problem if isinstance(error, StoreError) else str(error)
        yield Finding(
            "git_commits_refused", f"the agent's commits were not kept: {problem}", {"reason": problem}
        )


def _moved(before: Files, after: Files) -> dict[bytes, bytes]:
    """HEAD if it moved, and each other ref that is at a commit that no ref was at before."""
    old, new = _tips(before), _tips(after)
    head = new.pop(b"HEAD", None)
    known = {*old.values(), head}
    moved = {b"HEAD": head} if head and head != old.get(b"HEAD") else {}
    return moved | {ref: oid for ref, oid in new.items() if oid not in known}


def _adopted_name(run_id: str, ref: bytes) -> str:
    if ref == b"HEAD":
        return f"refs/orca/{run_id}"
    label = re.sub(
        rb"[^A-Za-z0-9_]", lambda found: b"-" if found[0] in b"/-" else b"%%%02x" % ord(found[0]), ref
    )
    return f"refs/orca/{run_id}-{label.decode().removeprefix('refs-')[:150]}"


def _command(git: str, name: str, ref: bytes, switched_to: bytes | None) -> str:
    """The work tree has the agent's edits already, so only the branch and the index need to move."""
    if ref == b"refs/stash":
        return f"{git} stash store -m orca {name}"
    if ref != b"HEAD":
        return f"{git} update-ref {shlex.quote(os.fsdecode(ref))} {name}"
    if switched_to:
        return f"{git} symbolic-ref HEAD {shlex.quote(os.fsdecode(switched_to))} && {git} reset {name}"
    return f"{git} reset {name}"


def _ref_files(gitdir: Path) -> Files:
    files = {name: nofollow.read_path(gitdir, name) or b"" for name in (b"HEAD", b"packed-refs")}
    with suppress(OSError), nofollow.opened(gitdir, b"refs") as refs:
        for prefix, folder, names in nofollow.walk(refs, b"refs/"):
            for name in list(names)[: max(_MAX_REFS - len(files), 0)]:
                files[prefix + name] = nofollow.read_path(folder, name, 4096) or b""
    return files


def _head_ref(files: Files) -> bytes:
    ref = files.get(b"HEAD", b"").removeprefix(b"ref: ").strip()
    return ref if ref.startswith(b"refs/heads/") and _KEPT_REFS.fullmatch(ref) else b""


def _tips(files: Files) -> dict[bytes, bytes]:
    """The commit of HEAD, of each branch and of the stash."""
    refs = {line[41:]: line[:40] for line in files.get(b"packed-refs", b"").split(b"\n", _MAX_REFS)}
    refs |= {name: data.strip() for name, data in files.items() if name.startswith(b"refs/")}
    tips = {b"HEAD": refs.get(_head_ref(files)) or files.get(b"HEAD", b"").strip()}
    tips |= {ref: oid for ref, oid in refs.items() if _KEPT_REFS.fullmatch(ref)}
    return {ref: oid for ref, oid in tips.items() if _ID.fullmatch(oid)}


def _copy_commit(objects: ObjectReader, git: "pygit2.Repository", commit: bytes) -> None:
    """Check all that the commit adds, and only then write it, each object after those that it names."""
    import pygit2

    for oid in _new_objects(objects, commit, lambda oid: pygit2.Oid(raw=oid) in git.odb):
        kind, data = objects.read_any(oid)
        git.odb.write(pygit2.enums.ObjectType[kind.upper()], data)
    git[commit.hex()].peel(pygit2.Commit)


def _new_objects(objects: ObjectReader, commit: bytes, is_known: Callable[[bytes], bool]) -> list[bytes]:
    order: list[bytes] = []
    seen: set[bytes] = set()
    size = 0
    pending: list[tuple[bytes, Kind | None]] = [(commit, "commit")]
    while pending:
        oid, kind = pending.pop()
        if kind is None:
            order.append(oid)
        elif oid not in seen and not is_known(oid):
            seen.add(oid)
            data = objects.read(oid, kind)
            size += len(data)
            if size > _MAX_ADOPTED_BYTES or len(seen) > MAX_ENTRIES:
                raise StoreError(f"they add more than {_MAX_ADOPTED_BYTES // MIB} MiB, or too many objects")
            pending += [(oid, None), *_links(kind, data)]
    return order


def _links(kind: Kind, data: bytes) -> Iterator[tuple[bytes, Kind]]:
    if kind == "tree":
        for mode, oid in parse_tree(data).values():
            if mode != GITLINK:
                yield oid, "tree" if mode == FOLDER else "blob"
    elif kind == "commit":
        found = _COMMIT_LINKS.match(data)
        if found is None:
            raise StoreError("a commit is malformed")
        yield bytes.fromhex(found[1].decode()), "tree"
        for parent in _ID.findall(found[2]):
            yield bytes.fromhex(parent.decode()), "commit"


def new_repositories(folder: Path, covered: Container[tuple[int, int]], since_ns: int) -> Iterator[Finding]:
    """The `.git` entries anywhere in `folder` that were made or changed since then.

    Git on the host would run their hooks and obey their config.
    """
    paths = []
    with suppress(OSError), nofollow.opened(folder) as root:
        for prefix, fd, names in nofollow.walk(root):
            names.pop(b".orca", None)
            for name in [name for name in names if name.lower() == b".git"]:
                del names[name]
                if not _is_covered(fd, name, covered) and _changed(fd, name, since_ns):
                    paths.append(os.fsdecode(prefix + name))
    if paths:
        more = f" and {len(paths) - 1} more" if len(paths) > 1 else ""
        message = (
            f"the agent made or changed {paths[0]}{more}; read its config and hooks before running git there"
        )
        yield Finding("nested_git", message, {"paths": paths[:_MAX_LISTED], "count": len(paths)})


def _is_covered(parent: int, name: bytes, covered: Container[tuple[int, int]]) -> bool:
    status = os.lstat(name, dir_fd=parent)
    return (status.st_dev, status.st_ino) in covered


def _changed(parent: int, name: bytes, since_ns: int) -> bool:
    times = [os.lstat(name, dir_fd=parent).st_ctime_ns]
    with suppress(OSError), nofollow.opened(parent, name) as gitdir:
        if not nofollow.listing(gitdir):
            return False  # Another recording's mount point.
        for _, folder, names in nofollow.walk(gitdir):
            names.pop(b"objects", None)
            times += [os.lstat(each, dir_fd=folder).st_ctime_ns for each in names]
    return max(times) > since_ns
