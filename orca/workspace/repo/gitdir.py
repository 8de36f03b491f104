"""Reads the files of a git directory, other than its objects, without following links or running git."""

import errno
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from orca.workspace import nofollow
from orca.workspace.repo.repository import MAX_INDEX, Unusable

Files = dict[bytes, bytes]
"""A git directory's files, by their paths within it."""

UNREADABLE = b"\0"
"""Stands for the content of a link, a pipe or an oversized file, so that it is not taken for deleted."""
OPERATION = re.compile(
    rb"MERGE_(HEAD|MSG|MODE|AUTOSTASH)|SQUASH_MSG|AUTO_MERGE|(CHERRY_PICK|REVERT|REBASE)_HEAD|BISECT_[A-Z_]+"
    rb"|(rebase-merge|rebase-apply|sequencer|refs/(bisect|rewritten|worktree))/.*|refs/",
    re.DOTALL,
)
"""The files that hold an unfinished merge, rebase, cherry-pick, revert, am or bisect."""
UNCOMMITTED = b"ORCA_UNCOMMITTED"
"""Names a commit of the files that were left in a worktree outside the project."""
IGNORED = b"ORCA_IGNORED.tar"
"""An archive of that worktree's ignored files. They may be secret, so they are not put into git."""
ALL_SAVED = b"ORCA_ALL_SAVED"
"""Exists if nothing is missing from the two."""
OBJECT_ID = re.compile(rb"[0-9a-f]{40}")

_BAD_REF = re.compile(rb"[\0- ~^:?*[\\\x7f]|\.\.|@\{|/[./]|\.lock(/|\Z)|[./]\Z|[^/]{251}|(/.*){100}")
_MAX_FILES = 500_000
_MAX_BYTES = 4 * MAX_INDEX
_MAX_MODULES = 1000


def read_files(gitdir: Path, wanted: re.Pattern[bytes]) -> Files:
    """The files whose paths match `wanted`. A folder is entered if its path, with a slash, matches."""
    files: Files = {}
    size = 0
    with nofollow.opened(gitdir) as root:
        for prefix, folder, names in nofollow.walk(root):
            for name, is_folder in list(names.items()):
                if not wanted.fullmatch(prefix + name + b"/" * is_folder):
                    del names[name]
                elif is_folder:
                    with suppress(OSError):
                        nofollow.make_writable(folder, name)
                elif (data := _content(folder, name)) is not None:
                    files[prefix + name] = data
                    size += len(data)
                if len(files) > _MAX_FILES or size > _MAX_BYTES:
                    raise Unusable(f"it holds over {_MAX_FILES:,} files or {_MAX_BYTES >> 20} MiB of them")
    return files


def _content(folder: int, name: bytes) -> bytes | None:
    try:
        return nofollow.read_file(folder, name, MAX_INDEX)[0]
    except OSError as error:
        return None if error.errno == errno.ENOENT else UNREADABLE


def below(files: Files, prefix: bytes) -> Files:
    """The files in one folder, by their paths within it."""
    return {name[len(prefix) :]: data for name, data in files.items() if name.startswith(prefix)}


def is_ref_name(name: bytes) -> bool:
    """Whether git accepts this as the full name of a ref."""
    return name.startswith(b"refs/") and not _BAD_REF.search(name)


def is_shared_ref(name: bytes) -> bool:
    """Whether this is a ref that all worktrees share, and not one of orca's own."""
    return is_ref_name(name) and not OPERATION.fullmatch(name) and not name.startswith(b"refs/orca/")


def parse_refs(files: Files) -> dict[bytes, bytes]:
    """Each shared ref's value, loose or packed: an object id, or `ref: NAME`. Values are not checked."""
    refs = {line[41:]: line[:40] for line in files.get(b"packed-refs", b"").split(b"\n")}
    refs |= {name: data.strip() for name, data in files.items() if name.startswith(b"refs/")}
    return {name: value for name, value in refs.items() if is_shared_ref(name)}


def symbolic_target(value: bytes | None) -> bytes | None:
    """The ref that a symbolic ref such as HEAD names. None if it holds anything else."""
    target = value[4:].strip() if value and value.startswith(b"ref:") else b""
    return target if is_ref_name(target) else None


def find_modules(gitdir: Path) -> list[bytes]:
    """The prefix of each submodule's git directory below `gitdir`, parents first."""
    found: list[bytes] = []
    gitdirs = {b""}
    with nofollow.opened(gitdir) as root:
        for prefix, _, names in nofollow.walk(root):
            parent, _, name = prefix[:-1].rpartition(b"/")
            holder = parent.removesuffix(b"worktrees")
            if prefix and holder != parent and holder in gitdirs:
                gitdirs.add(prefix)
            elif prefix and names.get(b"objects") and b"HEAD" in names:
                gitdirs.add(prefix)
                found.append(prefix)
            if prefix in gitdirs:
                for name in names.keys() - {b"modules", b"worktrees"}:
                    del names[name]
            if len(found) > _MAX_MODULES:
                raise Unusable(f"it has more than {_MAX_MODULES} submodules")
    return found


def linked_worktrees(common: Path) -> Iterator[tuple[bytes, Path]]:
    """The name and the folder of each linked worktree of a repository."""
    with suppress(FileNotFoundError, NotADirectoryError), nofollow.opened(common, b"worktrees") as folder:
        for name in sorted(nofollow.listing(folder)):
            if link := nofollow.read_path(folder, name + b"/gitdir", 4096):
                yield name, pointed_at(common / "worktrees" / os.fsdecode(name), link).parent


def pointed_at(base: Path, pointer: bytes) -> Path:
    """The path in a `.git`, `gitdir` or `commondir` file of the folder `base`. No link is resolved."""
    text = pointer.removeprefix(b"gitdir: ").rstrip(b"\r\n").partition(b"\0")[0]
    return Path(os.path.normpath(base / os.fsdecode(text)))


def prefix_in(path: Path, folder: Path) -> bytes | None:
    """The way from `folder` down to `path`, ending in a slash unless empty. None if it lies outside."""
    if not path.is_relative_to(folder):
        return None
    return b"".join(os.fsencode(name) + b"/" for name in path.relative_to(folder).parts)
