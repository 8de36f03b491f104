"""The part of a repository that a complete bundle carries, and the git directory that is made from it.

It is stored as a kept set: a few files of a git directory, and each object as `objects/KIND/ID`. The objects
are not packed, so `orca scrub` can search them, and git never opens a pack that a stranger made.
"""

import os
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import cast

from orca.workspace.exclusions import is_secret, is_secret_folder
from orca.workspace.nofollow import MAX_FILE
from orca.workspace.repo.config import encode, with_identity
from orca.workspace.repo.configfile import parse_config
from orca.workspace.repo.gitdir import OBJECT_ID, OPERATION, Files, parse_refs, symbolic_target
from orca.workspace.repo.gitstate import base_config
from orca.workspace.repo.hostgit import Setting
from orca.workspace.repo.privategit import write_git_dir
from orca.workspace.repo.repository import MAX_INDEX
from orca.workspace.store.gitindex import SKIP_WORKTREE, IndexEntry, encode_index, parse_index
from orca.workspace.store.objects import FOLDER, GITLINK, MIB, Kind, StoreError
from orca.workspace.store.writer import StoreWriter

MAX_BYTES, MAX_OBJECTS = 256 * MIB, 200_000
"""Older commits are left out once an excerpt has reached either."""
_OBJECT = re.compile(rb"objects/(commit|tree|blob|tag)/[0-9a-f]{40}")
_FILES = re.compile(rb"HEAD|index|packed-refs|shallow|config|" + OPERATION.pattern, re.DOTALL)
_SETTINGS = re.compile(
    r"(user|author|committer)\.(name|email)|branch\..+\.(remote|merge)|remote\..+\.fetch"
    r"|core\.(abbrev|autocrlf|filemode|quotepath)|extensions\.partialclone"
)
# `parse_tree` refuses modes that real histories have, such as 040000.
_ENTRY = re.compile(rb"([0-7]+) ([^\0]+)\0(.{20})", re.DOTALL)
_LINK = re.compile(rb"^(tree|parent|object) ([0-9a-f]{40})$", re.MULTILINE)

Read = Callable[[bytes], tuple[Kind, bytes] | None]
"""Gives an object by its id, or None if it is not there."""


class Excerpt:
    """Chooses what to carry of a recorded git directory. `is_sensitive` sees each file's content."""

    def __init__(self, read: Read, is_sensitive: Callable[[bytes], bool]) -> None:
        self._read, self._is_sensitive = read, is_sensitive
        self._objects: dict[bytes, Kind] = {}
        self._files: Files = {}
        self._judged: set[bytes] = set()
        self.size = 0
        self.commits = 0
        self.refs: list[bytes] = []
        self.settings: list[Setting] = []
        self.withheld: set[bytes] = set()
        """The paths of which some version is not carried."""
        self.is_cut = False
        """Whether the history goes on past the commits that are carried."""

    def choose(self, recorded: Files, config: bytes, is_named: Callable[[str], bool], depth: float) -> None:
        """Take HEAD, the index, an unfinished merge, the refs that `is_named`, and `depth` commits of each.

        Raises `ValueError` if the state is damaged, or its HEAD is gone.
        """
        head, branch = recorded[b"HEAD"], symbolic_target(recorded[b"HEAD"])
        refs = {
            name: value
            for name, value in parse_refs(recorded).items()
            if name != b"refs/stash" and OBJECT_ID.fullmatch(value)
            if name == branch or (is_named(_short(name)) and self._read(_raw(value)))
        }
        operation = {name: data for name, data in recorded.items() if OPERATION.fullmatch(name)}
        operation = {name: data for name, data in operation.items() if not self._is_sensitive(data)}
        tips = OBJECT_ID.findall(refs.get(branch, b"") if branch else head)
        if tips and not self._read(_raw(tips[0])):
            raise ValueError("the recorded commit is no longer in the project")
        tips += [*refs.values(), *OBJECT_ID.findall(b" ".join(operation.values()))]
        index = [self._staged(entry) for entry in parse_index(recorded.get(b"index", b""), recorded.get)]
        shallow = self._add_commits(map(_raw, tips), depth)
        self.refs = sorted(refs)
        self.settings = [each for each in _settings(config) if _concerns(each, self.refs)]
        # This lets git commit a tree that names a file whose content it lacks.
        partial = [Setting("extensions.partialclone", "withheld-from-the-bundle")] if self.withheld else []
        self._files = operation | {
            b"HEAD": head,
            b"packed-refs": b"".join(b"%s %s\n" % (refs[name], name) for name in self.refs),
            b"index": encode_index(index),
            b"config": encode([*self.settings, *partial]),
        }
        if shallow:
            self._files[b"shallow"] = b"".join(oid.hex().encode() + b"\n" for oid in shallow)

    def contents(self) -> Iterator[tuple[bytes, bytes]]:
        """The name and content of each file of the set."""
        yield from self._files.items()
        for oid, kind in self._objects.items():
            if (found := self._read(oid)) is None:
                raise StoreError(f"object {oid.hex()} has just been pruned")
            yield f"objects/{kind}/{oid.hex()}".encode(), found[1]

    def _staged(self, entry: IndexEntry) -> IndexEntry:
        """The entry without the file's owner and times. Git must not look for a file that is withheld."""
        self._add_entry(entry.path.rstrip(b"/"), entry.mode, entry.oid)
        is_absent = entry.mode != GITLINK and entry.oid not in self._objects
        extended = entry.extended | SKIP_WORKTREE * is_absent
        return IndexEntry(entry.path, entry.mode, entry.oid, flags=entry.flags, extended=extended)

    def _add_commits(self, tips: Iterable[bytes], depth: float) -> list[bytes]:
        """Walk back from all tips at one pace. Returns the commits that lack a parent."""
        pending = deque((tip, 1) for tip in tips)
        parents: dict[bytes, list[bytes]] = {}
        while pending:
            oid, level = pending.popleft()
            is_full = self.size > MAX_BYTES or len(self._objects) > MAX_OBJECTS
            if oid in self._objects or level > depth or (is_full and level > 1):
                continue
            if (found := self._read(oid)) is None or found[0] not in ("commit", "tag"):
                continue
            self._add(oid, *found)
            self.commits += found[0] == "commit"
            for field, value in _LINK.findall(found[1].partition(b"\n\n")[0]):
                if field == b"tree":
                    self._add_entry(b"", FOLDER, _raw(value))
                elif field == b"object":
                    pending.appendleft((_raw(value), level))
                else:
                    parents.setdefault(oid, []).append(_raw(value))
                    pending.append((_raw(value), level + 1))
        shallow = [oid for oid, its in parents.items() if any(each not in self._objects for each in its)]
        self.is_cut = bool(shallow)
        return shallow

    def _add_entry(self, path: bytes, mode: int, oid: bytes) -> None:
        if mode == GITLINK or oid in self._objects:
            return
        *folders, name = path.split(b"/")
        if mode != FOLDER and (is_secret(name) or any(map(is_secret_folder, folders))):
            self.withheld.add(path)
        elif oid in self._judged or (found := self._read(oid)) is None:
            self.withheld.add(path or b"/")
        elif found[0] == "tree":
            self._add(oid, *found)
            for digits, inner, each in _ENTRY.findall(found[1]):
                self._add_entry(os.path.join(path, inner), int(digits, 8), each)
        elif len(found[1]) > MAX_FILE or self._is_sensitive(found[1]):
            self._judged.add(oid)
            self.withheld.add(path)
        else:
            self._add(oid, *found)

    def _add(self, oid: bytes, kind: Kind, data: bytes) -> None:
        self._objects[oid] = kind
        self.size += len(data)


def make_from_excerpt(gitdir: Path, contents: Iterable[tuple[bytes, bytes]], exclude: bytes) -> None:
    """Write a git directory from an untrusted excerpt. It gets no hook, and no setting that runs anything."""
    store, files, size = StoreWriter(gitdir), Files(), 0
    for name, data in contents:
        if found := _OBJECT.fullmatch(name):
            store.put(cast(Kind, found[1].decode()), data, name)
        elif not _FILES.fullmatch(name) or (size := size + len(data)) > MAX_INDEX:
            raise StoreError(f"its git history may not hold {name[:60]!r}")
        else:
            files[name] = data
    store.flush()
    config = base_config() + encode(with_identity(_settings(files.get(b"config", b"")), {}))
    write_git_dir(gitdir, files | {b"config": config, b"info/exclude": exclude})


def _settings(config: bytes) -> list[Setting]:
    """The settings that name the user and the branches' upstreams. A remote's URL may hold a password."""
    with suppress(ValueError):
        every = (Setting(name, value) for name, values in parse_config(config).items() for value in values)
        return [each for each in every if _SETTINGS.fullmatch(each.name) and "://" not in each.value]
    return []


def _concerns(setting: Setting, refs: list[bytes]) -> bool:
    section, _, rest = setting.name.partition(".")
    name = os.fsencode(rest.rpartition(".")[0])
    if section == "remote":
        return any(ref.startswith(b"refs/remotes/%s/" % name) for ref in refs)
    return b"refs/heads/" + name in refs if section == "branch" else section != "extensions"


def _short(ref: bytes) -> str:
    return os.fsdecode(ref.split(b"/", 2)[-1])


def _raw(oid: bytes) -> bytes:
    return bytes.fromhex(oid.decode())
