"""Read what the agent of an experiment committed, without running git on the host."""

import os
from collections.abc import Iterator

from orca.workspace.stage import Stage
from orca.workspace.store.objects import FOLDER, GITLINK, MIB, StoreError, parse_tree
from orca.workspace.store.reader import ObjectReader

MAX_BYTES = 256 * MIB


class NewCommits:
    """Made before the agent starts, so that it can tell the agent's objects from those that it was given."""

    def __init__(self, stage: Stage) -> None:
        folders = stage.git_folders() or [stage.folder / ".git"]  # the agent may run `git init`
        self._old = {folder: set(ObjectReader(folder).ids()) for folder in folders if not folder.is_symlink()}
        self._room = MAX_BYTES

    def contents(self) -> Iterator[tuple[str, bytes]]:
        """Each new commit or tag, and each new file in one, named as `git show` takes it."""
        for folder, old in self._old.items():
            if folder.is_symlink() or not folder.is_dir():
                continue
            objects = ObjectReader(folder)
            new = dict.fromkeys(oid for oid in objects.ids() if oid not in old)
            for oid in [oid for oid in new if objects.stream(oid)[0] in ("commit", "tag")]:
                yield from self._below(objects, new, oid)

    def _below(
        self, objects: ObjectReader, new: dict[bytes, None], top: bytes
    ) -> Iterator[tuple[str, bytes]]:
        pending = [(top, "")]
        while pending:
            oid, path = pending.pop()
            if new.pop(oid, True):
                continue
            kind, data = objects.read_any(oid)
            self._room -= len(data)
            if self._room < 0:
                raise StoreError(f"they hold more than {MAX_BYTES // MIB} MiB")
            if kind == "tree":
                for name, (mode, child) in parse_tree(data).items():
                    if mode != GITLINK:
                        pending.append((child, path + os.fsdecode(name) + "/" * (mode == FOLDER)))
                continue
            yield f"{top.hex()[:7]}:{path}".rstrip(":"), data
            if kind == "commit":
                pending.append((_tree_of(data), ""))


def _tree_of(commit: bytes) -> bytes:
    try:
        return bytes.fromhex(commit.removeprefix(b"tree ")[:40].decode())
    except ValueError:
        raise StoreError("a commit is malformed") from None
