"""What `export --complete` adds to a bundle: dependencies, the ignored files that were used, and history.

It goes into the bundle's own chunk store, as kept sets. No secret file is among it.
"""

import json
import os
import re
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from orca.base.errors import OrcaError
from orca.base.words import count, size, some
from orca.redact.names import is_secret_name
from orca.redact.placeholder import placeholders
from orca.replay.stored_run import StoredRun
from orca.share.complete_history import history_of
from orca.share.eraser import Eraser
from orca.share.mentions import Mentions
from orca.trace.notes import NotKept
from orca.workspace import nofollow
from orca.workspace.ignored.keeping import DEPENDENCIES, IGNORED
from orca.workspace.ignored.opens import opened_files
from orca.workspace.ignored.secrets import secret_values, secrets_of
from orca.workspace.ignored.start_state import load_start_state
from orca.workspace.kept.folders import Item, StoredFolders
from orca.workspace.kept.sets import DETAILS, EXCERPT, LACKING, KeptFiles, write_index
from orca.workspace.kept.upkeep import SetScrubber
from orca.workspace.repo.excerpt import Excerpt
from orca.workspace.repo.repository import Unusable
from orca.workspace.store.objects import StoreError

_LISTED = 50
_DISTINCT = 12
"""A shorter password occurs in some package by chance."""
_INSTALLER_LOGIN = re.compile(rb"(.*/)?(pip\.(conf|ini)|\.npmrc|\.bundle/config)", re.DOTALL)


class _NewSecrets:
    """Finds `values` and keys of a known shape. One that the snapshot has too, as tests do, is no news."""

    def __init__(self, run: StoredRun, values: list[str]) -> None:
        self._run, self._eraser = run, Eraser(values)

    def are_in(self, data: bytes) -> bool:
        found = self._find(data)
        return not found <= self._disclosed if found else self._eraser.misses(data)

    def _find(self, data: bytes) -> set[str]:
        if (erased := self._eraser.redactor.binary(data)) == data:
            return set()
        return self._eraser.found.keys() & placeholders(os.fsdecode(erased))

    @cached_property
    def _disclosed(self) -> set[str]:
        shadow = self._run.shadow
        blobs = {oid for tree in self._run.trees[:1] for _, _, oid in shadow.files(tree)}
        return {found for oid in blobs for found in self._find(shadow.blob(oid))}


class Additions:
    """What a complete bundle of this run holds beyond a plain one. `additions_of` makes it."""

    def __init__(self, run: StoredRun, source: StoredFolders, stack: ExitStack) -> None:
        self._run, self._source, self._stack = run, source, stack
        self._sets = run.kept.sets()
        self._state = load_start_state(run.trace.dir)
        self._omitted: set[bytes] = set()
        self._emptied: set[bytes] = set()
        self._excerpt: Excerpt | None = None
        self._tracked = {os.fsencode(path) for tree in run.trees[:1] for path, _, _ in run.shadow.files(tree)}
        self._mentions = Mentions(run.trace)
        values = secret_values(run.project, self._state.secrets)
        for name in filter(is_secret_name, os.environ):
            values += secrets_of(name, os.environ[name])
        self._holds_secret = _NewSecrets(run, values).are_in
        self._values = [os.fsencode(value) for value in values if len(value) >= _DISTINCT]
        self.lines: list[str] = []
        """What this discloses. The lines quote file names, so escape them to print them."""
        self.lacking: dict[str, str] = {}
        """What the run had and the bundle will not, each with the reason."""

    def choose(self, include: Sequence[str]) -> None:
        """Decide on every file. `include` has patterns for ignored files to add, whether used or not."""
        for note in self._run.trace.of(NotKept):
            self.lacking |= note.paths
        for path in self._state.dependencies:
            self.lacking.setdefault(os.fsdecode(path), "the run kept no copy")
        if self._run.kept.is_carried:
            totals = [self._source.measure(top) for top in self._sets.values()]
            what = f"{', '.join(self._sets)} ({size(sum(each.size for each in totals))})"
            self.lines.append(f"all that came in the bundle that it was imported from: {what}")
            return
        self.lacking |= dict.fromkeys(map(os.fsdecode, self._state.secrets), "it is a secret file")
        self._choose_dependencies()
        self._choose_ignored(include)
        try:
            self._choose_history()
        except Unusable as why:
            self.lacking["the git history"] = str(why)
        self.lines.append(
            "the files' permissions and times, empty folders, and the names of all that it lacks"
        )

    def write(self, folder: Path) -> None:
        """Store it all in the new run folder `folder`."""
        is_carried = self._run.kept.is_carried
        with KeptFiles(folder, own=False).opened(create=True) as target:
            sets = {
                name: self._source.rebuild(top, target, self._change)
                for name, top in self._sets.items()
                if is_carried or name in (DEPENDENCIES, IGNORED)
            }
            if not is_carried:
                sets[DETAILS] = target.put_folder(self._details(target))
                sets[LACKING] = _put_files(target, [(b"reasons.json", json.dumps(self.lacking).encode())])
            if self._excerpt:
                sets[EXCERPT] = _put_files(target, self._excerpt.contents())
            target.chunks.flush()
            target.refuse_bombs(sets.values())
        write_index(folder, sets)

    def _change(self, name: bytes, path: bytes, item: Item) -> tuple[bytes, Item] | None:
        if path in self._omitted:
            return None
        return name, item._replace(size=0, chunks=()) if path in self._emptied else item

    def _items(self, name: str) -> dict[bytes, Item]:
        if name not in self._sets:
            return {}
        self._source.measure(self._sets[name])
        return dict(self._source.walk(self._sets[name]))

    def _withhold(self, path: bytes) -> None:
        self._omitted.add(path)
        self.lacking[os.fsdecode(path)] = "it seems to hold a secret"

    def _choose_dependencies(self) -> None:
        """Packages are full of example keys. Only the files that an installer wrote are searched for keys."""
        if not (items := self._items(DEPENDENCIES)):
            return
        tops = self._source.items(self._sets[DEPENDENCIES])
        for_keys = SetScrubber(self._holds_secret)
        for_values = SetScrubber(lambda data: any(value in data for value in self._values))
        for path, item in items.items():
            is_top = os.path.dirname(path) in tops
            search = for_keys if is_top or path.endswith(b"/direct_url.json") else for_values
            if (is_top and _INSTALLER_LOGIN.fullmatch(path)) or search.in_content(self._source, item):
                self._withhold(path)
        totals = self._source.measure(self._sets[DEPENDENCIES])
        amount = f"{count(totals.files - len(self._omitted), 'file')}, {size(totals.size)}"
        self.lines.append(f"the dependencies, NOT redacted: {_names(tops)} ({amount})")

    def _choose_ignored(self, include: Sequence[str]) -> None:
        items = self._items(IGNORED)
        files = {path for path, item in items.items() if stat.S_ISREG(item.mode)}
        wanted = self._used(files) | _included(files, include)
        search = SetScrubber(self._holds_secret)
        for path in sorted(wanted - self._tracked):
            if search.in_content(self._source, items[path]):
                self._withhold(path)
        wanted -= self._tracked | self._omitted
        shown = set(filter(self._mentions.shows, items)) - self._tracked
        folders = {parent for path in wanted for parent in _parents(path)}
        links = {p for p, item in items.items() if stat.S_ISLNK(item.mode) and os.path.dirname(p) in folders}
        self._emptied = (shown & files) - wanted
        self._omitted = (self._omitted | items.keys()) - wanted - folders - links - shown
        if wanted:
            self.lines.append(f"{count(len(wanted), 'ignored file')}, NOT redacted: {_names(wanted)}")
        for path in sorted(self._emptied):
            self.lacking.setdefault(os.fsdecode(path), "the run saw only its name, so it is sent empty")

    def _used(self, files: set[bytes]) -> set[bytes]:
        if (opened := opened_files(self._run.trace.dir)) is not None:
            return files & opened
        named = set(filter(self._mentions.asks_for, files))
        if files - named:
            reason = "the run's opens were not watched; add what it needs with --include"
            self.lacking["ignored files that no tool call names"] = reason
        return named

    def _choose_history(self) -> None:
        recorded = self._state.repositories
        for git in recorded:
            if git.at:
                self.lacking[f"the git history of {os.fsdecode(git.at)}"] = "it is a nested repository"
        if self._run.trace.manifest.git is None:
            return
        history = history_of(self._run, recorded, self._mentions, self._holds_secret)
        self._excerpt = excerpt = self._stack.enter_context(history)
        refs = _names([ref.split(b"/", 2)[-1] for ref in excerpt.refs]) or "HEAD"
        self.lines.append(
            f"{count(excerpt.commits, 'commit')} of {refs} ({size(excerpt.size)}), with their authors, "
            "messages and files, NOT redacted, and what was staged"
        )
        if settings := [f"{each.name}={each.value}" for each in excerpt.settings]:
            self.lines.append(f"the git settings {some(settings, _LISTED)}")
        if excerpt.is_cut:
            self.lacking["older commits"] = "the run did not use git, or the history is shallow or too large"
        for path in sorted(excerpt.withheld):
            self.lacking[f"{os.fsdecode(path)} in the history"] = "it is secret, too large or missing"

    def _details(self, target: StoredFolders) -> dict[bytes, Item]:
        statuses = (each for each in self._state.statuses.items() if each[0] in self._tracked)
        files = {path: Item(stat.S_IFREG | mode, changed, 0, ()) for path, (mode, changed) in statuses}
        empty = Item(stat.S_IFDIR | 0o755, 0, 0, (target.put_folder({}),))
        return files | dict.fromkeys(self._state.empty, empty)


@contextmanager
def additions_of(run: StoredRun, include: Sequence[str] = ()) -> Iterator[Additions]:
    """Choose what to add. `gc` frees none of it until the block ends."""
    if run.granted is None and not run.kept.is_carried:
        message = f"{run.trace.run_id} is a stranger's run, so nothing of this machine is added to it"
        raise OrcaError(message, "drop --complete")
    try:
        with nofollow.explained("read the kept files"), run.kept.opened() as source, ExitStack() as stack:
            additions = Additions(run, source, stack)
            additions.choose(include)
            yield additions
    except (StoreError, Unusable) as error:
        problem = error.problem if isinstance(error, StoreError) else error
        raise OrcaError(f"{run.trace.run_id} cannot be completed: {problem}", "drop --complete") from error


def _put_files(target: StoredFolders, files: Iterable[tuple[bytes, bytes]]) -> str:
    return target.put_folder({name: target.put_file(stat.S_IFREG | 0o644, 0, [data]) for name, data in files})


def _included(files: set[bytes], patterns: Sequence[str]) -> set[bytes]:
    found: set[bytes] = set()
    for pattern in patterns:
        glob = os.fsencode(os.path.normpath(pattern))
        if not (matched := {p for p in files if any(fnmatchcase(at, glob) for at in (p, *_parents(p)))}):
            hint = "give its path from the project's folder; secret files are never kept"
            raise OrcaError(f"--include {pattern}: the run kept no such ignored file", hint)
        found |= matched
    return found


def _parents(path: bytes) -> Iterator[bytes]:
    while path := os.path.dirname(path):
        yield path


def _names(paths: Iterable[bytes]) -> str:
    return some(sorted(map(os.fsdecode, paths)), _LISTED)
