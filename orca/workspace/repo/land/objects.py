"""Copies the agent's new objects into the user's repository, checking each one."""

import os
import re
from collections.abc import Container, Iterator
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import pygit2

from orca.workspace.repo.gitdir import OBJECT_ID
from orca.workspace.store.objects import FOLDER, GITLINK, MIB, Kind, StoreError, parse_tree
from orca.workspace.store.packs import KINDS, PackFile
from orca.workspace.store.reader import ObjectReader

_COMMIT = re.compile(rb"tree ([0-9a-f]{40})\n((?:parent [0-9a-f]{40}\n)*)author .*\ncommitter ")
_TAG = re.compile(rb"object ([0-9a-f]{40})\ntype (commit|tree|blob|tag)\ntag ")
_KIND_NAMED = {kind.encode(): kind for kind in KINDS.values()}
_BASE_BYTES, _EXPANSION = 8192 * MIB, 100
"""Objects may expand to this many bytes, plus this many times their size on disk."""
_MAX_TREE_ENTRIES = 10_000_000


class ObjectImport:
    """Imports every sound object of a private git directory, whether or not a ref reaches it.

    An object is sound if it matches its id, is safe to check out, and names only sound objects. The
    commits in `shallow` need no parents. In a `partial` clone, trees and blobs may be missing.
    """

    def __init__(
        self, private: Path, git: pygit2.Repository, shallow: Container[bytes], partial: bool
    ) -> None:
        self._source = ObjectReader(private)
        self._git = git
        self._shallow = shallow
        self.partial = partial
        self._kinds: dict[bytes, Kind | None] = {}
        self._tree_entries: dict[bytes, int] = {}
        self._problems: dict[bytes, str] = {}
        self._room = _BASE_BYTES + _EXPANSION * self._source.stored_bytes()

    def run(self, common: Path) -> None:
        """Write the objects as a pack in the git directory `common`. The pack appears whole or not at all."""
        ids = dict.fromkeys(self._source.ids())
        # What a partial clone fetched goes into a pack of its own, marked as coming from the remote.
        promised = {
            oid
            for pack in self._source.packs()
            if self.partial
            and (self._source.root / f"objects/pack/{os.fsdecode(pack.name)}.promisor").exists()
            for oid in pack.offsets
        }
        with ExitStack() as stack:
            own, fetched = (stack.enter_context(closing(PackFile(common / "objects/pack"))) for _ in range(2))
            for oid in self._in_dependency_order(ids):
                try:
                    self._import(oid, fetched if oid in promised else own)
                except StoreError as error:
                    self._problems[oid] = error.problem
            fetched.publish(promisor=True)
            own.publish()

    def problem(self, value: bytes, kind: Kind | None = None) -> str | None:
        """Why nothing on the host may refer to this hexadecimal id. None if it is a sound object."""
        if not OBJECT_ID.fullmatch(value):
            return "it does not hold an object id"
        return self._link_problem(bytes.fromhex(value.decode()), kind)

    def lacks_parents(self, commit: bytes) -> bool:
        """Whether the history is cut off at this sound commit."""
        parents = _links("commit", self._git.odb.read(commit.decode())[1])
        return any(kind == "commit" and self._kind(oid) is None for oid, kind in parents)

    def _kind(self, oid: bytes) -> Kind | None:
        """The kind of an object that the host has, or that was imported."""
        if oid not in self._kinds:
            self._kinds[oid] = None
            with suppress(KeyError):
                self._kinds[oid] = KINDS[self._git.odb.read_header(pygit2.Oid(raw=oid))[0]]
        return self._kinds[oid]

    def _link_problem(self, oid: bytes, kind: Kind | None) -> str | None:
        if found := self._kind(oid):
            return None if kind in (found, None) else f"object {oid.hex()} is a {found}, not a {kind}"
        may_be_missing = self.partial and kind in ("tree", "blob")
        return self._problems.get(oid, None if may_be_missing else f"object {oid.hex()} is missing")

    def _in_dependency_order(self, ids: dict[bytes, None]) -> Iterator[bytes]:
        """Yield the objects that the host lacks, each after those that it names."""
        pending = [(oid, False) for oid in reversed(ids)]
        while pending:
            oid, is_ready = pending.pop()
            if is_ready:
                yield oid
            elif ids.pop(oid, True) is None and not self._kind(oid):
                pending.append((oid, True))
                with suppress(StoreError):  # `_import` meets the same error, and records it.
                    if self._source.stream(oid)[0] != "blob" and self._room > 0:
                        kind, data = self._source.read_any(oid)
                        self._room -= len(data)
                        pending += [(link, False) for link, _ in _links(kind, data) if link in ids]

    def _import(self, oid: bytes, pack: PackFile) -> None:
        if self._room < 0:
            raise StoreError("the objects expand out of all proportion to their stored size")
        kind, size, chunks = self._source.stream(oid)
        self._room -= size
        if kind != "blob":
            data = self._source.read(oid, kind)
            self._check_links(oid, kind, data)
            chunks = iter([data])
        pack.add(oid, kind, size, chunks)
        self._kinds[oid] = kind

    def _check_links(self, oid: bytes, kind: Kind, data: bytes) -> None:
        entries = 0
        for link, link_kind in _links(kind, data):
            is_cut = link_kind == kind == "commit" and oid.hex().encode() in self._shallow
            if not is_cut and (problem := self._link_problem(link, link_kind)):
                raise StoreError(problem)
            entries += 1 + self._tree_entries.get(link, 0)
        if kind == "tree":
            if entries > _MAX_TREE_ENTRIES:
                raise StoreError(f"a tree expands to more than {_MAX_TREE_ENTRIES:,} entries")
            self._tree_entries[oid] = entries


def _links(kind: Kind, data: bytes) -> Iterator[tuple[bytes, Kind]]:
    """The id and the expected kind of each object that this one names."""
    if kind == "tree":
        for mode, oid in parse_tree(data).values():
            if mode != GITLINK:
                yield oid, "tree" if mode == FOLDER else "blob"
    elif kind == "commit" and (commit := _COMMIT.match(data)):
        yield bytes.fromhex(commit[1].decode()), "tree"
        for parent in OBJECT_ID.findall(commit[2]):
            yield bytes.fromhex(parent.decode()), "commit"
    elif kind == "tag" and (tag := _TAG.match(data)):
        yield bytes.fromhex(tag[1].decode()), _KIND_NAMED[tag[2]]
    else:
        raise StoreError(f"a {kind} is malformed")
