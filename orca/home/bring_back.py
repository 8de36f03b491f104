"""Take what is worth keeping out of a HOME whose agent has ended: its conversations and its memory.

The agent controlled that folder, so no link in it is followed. Every step can be repeated, since it is run
again after a crash or a full disk.
"""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from orca.base.dirs import state_dir, write_private
from orca.base.globs import matcher
from orca.base.words import some
from orca.home.conversations import id_of
from orca.home.saved import SavedSetups, digest, locked
from orca.home.setup import is_redirected
from orca.workspace import nofollow
from orca.workspace.recovery import Notice, Notify

_MAX_FILE = 1 << 30
_LISTED = 5


def bring_back(facts: dict[str, Any], notify: Notify) -> None:
    """Finish the task that `AgentHome` registered with these facts."""
    ended = _EndedHome(facts, notify)
    with locked(state_dir()):  # two runs may end at once
        if facts["sessions"]:
            ended.save_conversations(facts["sessions"], Path(facts["saved"]), facts["offered"])
        for host, inside, kept in facts["memories"]:
            ended.update_memory(Path(host, kept), f"{inside}/{kept}".rstrip("/"))
        ended.keep_edits(facts["folder"], facts["editable"])


def merged(base: bytes, ours: bytes, theirs: bytes) -> bytes:
    """Join two edits of a file of lines. Where both changed it, our new lines follow all of theirs."""
    if theirs in (base, ours) or (not base and ours.startswith(theirs)):
        return ours
    known = {*base.splitlines(), *theirs.splitlines()}
    added = [line + b"\n" for line in ours.splitlines() if line not in known]
    return b"".join([theirs, b"\n" * bool(added and not theirs.endswith(b"\n")), *added])


class _EndedHome:
    def __init__(self, facts: dict[str, Any], notify: Notify) -> None:
        self._home, self._notify = Path(facts["home"]), notify
        self._given: dict[str, str] = facts["given"]
        self._project = Path(facts["project"])
        self._setups = SavedSetups(self._project)
        self._aside = state_dir() / "kept" / f"{facts['run']}-home"

    def save_conversations(self, folder: str, saved: Path, offered: dict[str, int]) -> None:
        for place, status in self._files(folder):
            if id_of(place) and status.st_size != offered.get(place):
                data, target = self._read(place), saved / place
                saved.parent.parent.mkdir(0o700, exist_ok=True)
                if target.suffix == ".jsonl" and target.exists():
                    data = merged(b"", data, target.read_bytes())
                write_private(target, data)
                os.utime(target, ns=(min(status.st_mtime_ns, time.time_ns()),) * 2)

    def update_memory(self, host: Path, inside: str) -> None:
        """Only Markdown goes to the host. A note that the agent deleted is moved aside."""
        present = [place for place, _ in self._files(inside)]
        changed = []
        for place in present:
            data, target = self._read(place), host / os.path.relpath(place, inside)
            if digest(data) == self._given.get(place):
                continue
            if (
                target.suffix != ".md"
                or "/." in place.removeprefix(inside)
                or not self._may_write(target, host)
            ):
                self._set_aside([place])
                continue
            if target.exists():
                data = merged(self._as_given(place), data, target.read_bytes())
            write_private(target, data)
            changed.append(target.name)
        if changed:
            message = f"the agent's memory in {host} has changed: {some(changed, _LISTED)}"
            self._notify(Notice("memory", message, warning=False))
        for place in sorted(
            place for place in self._given.keys() - present if place.startswith(f"{inside}/")
        ):
            target = host / os.path.relpath(place, inside)
            if (
                target.is_file()
                and self._may_write(target, host)
                and digest(data := target.read_bytes()) == self._given[place]
            ):
                write_private(self._aside / place, data)
                target.unlink()
                message = f"the agent deleted its memory {target}; a copy is in {self._aside / place}"
                self._notify(Notice("memory", message, warning=False))

    def keep_edits(self, folder: str, globs: list[str]) -> None:
        """An edit to the user's instructions or hooks would take effect on the host, so it is not applied."""
        places = [
            place for top in {glob.split("/")[0] for glob in globs} for place in self._under(folder, top)
        ]
        # An empty file may be no more than the mount point of one that was too large to copy.
        edited = [p for p in places if digest(self._read(p)) != self._given.get(p, digest(b""))]
        if edited:
            is_users = matcher(f"/{folder}/{glob}" for glob in globs)
            self._set_aside(
                sorted(place for place in edited if is_users(place) and "/__pycache__/" not in place)
            )

    def _under(self, folder: str, name: str) -> list[str]:
        place = f"{folder}/{name}"
        is_file = nofollow.read_path(self._home, os.fsencode(place)) is not None
        return [place] if is_file else [found for found, _ in self._files(place)]

    def _set_aside(self, places: list[str]) -> None:
        for place in places:
            write_private(self._aside / place, self._read(place))
        if places:
            names = some([f"~/{place}" for place in places], _LISTED)
            message = (
                f"the agent's changes to {names} were not applied on the host; they are in {self._aside}"
            )
            self._notify(Notice("home_changes", message))

    def _may_write(self, target: Path, memory: Path) -> bool:
        """Whether the file would land in the memory folder, with no link or other file in the way."""
        folders = [folder for folder in target.parents if folder.is_relative_to(memory) and folder != memory]
        blocked = any(folder.is_symlink() or folder.is_file() for folder in folders)
        return not (blocked or target.is_symlink() or target.is_dir() or is_redirected(target, self._project))

    def _as_given(self, place: str) -> bytes:
        with suppress(KeyError, FileNotFoundError):
            return self._setups.file(self._given[place]).read_bytes()
        return b""

    def _read(self, place: str) -> bytes:
        folder, name = os.path.split(os.fsencode(place))
        with nofollow.opened(self._home, folder) as parent:
            return nofollow.read_file(parent, name, _MAX_FILE)[0]

    def _files(self, folder: str) -> Iterator[tuple[str, os.stat_result]]:
        return regular_files(self._home, folder)


def regular_files(home: Path, folder: str) -> Iterator[tuple[str, os.stat_result]]:
    """The readable regular files under a folder of `home`, by their places in it."""
    with suppress(OSError), nofollow.opened(home, os.fsencode(folder)) as top:
        for prefix, parent, names in nofollow.walk(top):
            for name in sorted(name for name, is_folder in names.items() if not is_folder):
                try:
                    descriptor, status = nofollow.open_file(parent, name)
                except OSError:
                    continue
                os.close(descriptor)
                yield f"{folder}/{os.fsdecode(prefix + name)}", status
