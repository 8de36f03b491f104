"""The earlier conversations that a recording may resume: the user's own, and those of earlier recordings.

A recording's conversations are saved in orca's state folder and never in the agent's own. The agent can
write anything into one, such as a mode without permission checks, which resuming it on the host would obey.
"""

import hashlib
import json
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from orca.adapters.sessions import LATEST, SESSION_ID, Sessions
from orca.base.dirs import state_dir
from orca.base.errors import OrcaError
from orca.runtime.mounts import within

MAX_SIZE = 64 << 20
"""Of one conversation, which a run that resumes it keeps in its trace."""
MAX_OFFERED = 128 << 20
"""Of all that a run is given to choose from. The newest come first."""
_CWD = re.compile(rb'"cwd": ?("(?:[^"\\]|\\.)*")')


@dataclass
class Offered:
    """The conversations in a HOME."""

    home: Path | None = None
    sizes: dict[str, int] = field(default_factory=dict)
    """The size of each file at the start, by its place under HOME, the oldest conversation first."""
    named: str | None = None
    """The id of the one that the command line asks for."""
    complete: bool = True


def saved_sessions_dir(project: Path) -> Path:
    """Where a project's session files are saved, in a folder for each agent."""
    return state_dir() / "sessions" / hashlib.sha256(bytes(project)).hexdigest()[:32]


def id_of(path: str) -> str:
    """The session id in a path, after `.agent/folder/project/`, since a project's name may look like one."""
    found = SESSION_ID.search(path.split("/", 3)[-1])
    return found[0] if found else ""


def offer_conversations(
    home: Path,
    sessions: Sessions,
    users: Path,
    saved: Path,
    workdir: str,
    wanted: str | None,
    *,
    others: bool,
) -> Offered:
    """Copy the `wanted` conversation into `home` and, with `others`, as many of the project's as fit.

    `users` is the agent's folder of conversations on the host, and `saved` is orca's.
    """
    offered, room = Offered(home), MAX_OFFERED
    found = _newest_first(sessions, users, saved, workdir)
    if wanted == LATEST:
        wanted = next(iter(found), None)
    offered.named = wanted if wanted in found else None
    chosen = []
    for name, files in found.items():
        if name != wanted and not others:
            continue
        size = sum(path.stat().st_size for path in files.values())
        if name == wanted and size > MAX_SIZE:
            raise OrcaError(f"the conversation {name} is over {MAX_SIZE >> 20} MiB", "start a new one")
        if name == wanted or size <= min(room, MAX_SIZE):
            chosen.append(files)
            room -= size
        else:
            offered.complete = False
    for files in reversed(chosen):
        for place, source in files.items():
            offered.sizes[place] = _copy(source, home / place, sessions)
    return offered


def _copy(source: Path, target: Path, sessions: Sessions) -> int:
    data, written = sessions.adapt(source.read_bytes()), source.stat().st_mtime_ns
    if source.suffix == ".jsonl" and not data.endswith(b"\n"):  # a crash cut its last line short
        data += b"\n"
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(data)
    os.utime(target, ns=(written, written))
    return len(data)


def _newest_first(sessions: Sessions, users: Path, saved: Path, workdir: str) -> dict[str, dict[str, Path]]:
    """Each conversation's files, by their places. Of a file that both folders have, the newer is taken."""
    files = [*_files(users, sessions.of_project(workdir), sessions), *_files(saved, "", sessions)]
    conversations: dict[str, dict[str, Path]] = defaultdict(dict)
    for _, place, path in sorted(files, reverse=True):
        conversations[id_of(place)].setdefault(place, path)
    return {
        name: files
        for name, files in conversations.items()
        if (main := files[min(files, key=len)]).is_relative_to(saved) or _began_in(main, workdir)
    }


def _files(folder: Path, part: str, sessions: Sessions) -> Iterator[tuple[int, str, Path]]:
    for path in (folder / part).rglob("[!.]*"):
        place = f"{sessions.folder}/{path.relative_to(folder)}"
        if id_of(place) and path.is_file() and not path.is_symlink():
            yield path.stat().st_mtime_ns, place, path


def _began_in(log: Path, workdir: str) -> bool:
    """Codex keeps all projects' logs together, and two projects can share one of Claude Code's folders."""
    with suppress(OSError, ValueError), log.open("rb") as file:
        while line := file.readline(MAX_SIZE):
            if found := _CWD.search(line):
                return within(json.loads(found[1]), workdir)
    return False
