"""`orca why`: from a line of today's code to the step that wrote it. In doubt, it names no run.

Git leads back to the change in which the line is new. A step's line is that line if it has the same text, was
written earlier, fits its surroundings, and fits no other new line as well.
"""

import json
import sqlite3
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import NamedTuple

import pygit2

from orca.base.errors import OrcaError, UsageError
from orca.base.words import count, size
from orca.search.history import History, Place, is_before
from orca.search.index import pack, storable, unpack
from orca.search.lines import (
    EDGE,
    MAX_FILE,
    MEDIUM,
    UNMISTAKABLE,
    Fit,
    Hunk,
    Version,
    fit,
    key,
    landmarks,
    shared_block,
    weight,
)
from orca.search.rows import RunRow, Step
from orca.trace.store import timestamp
from orca.workspace.repo.repository import Unusable, find_repository


class Why(Step, total=False):
    """Without a `runId`, `reason` says why, and the step's keys and those from `kind` on are missing.

    `commit` brought the line in, and is None if it is not committed. `writtenTo` is the file's name then.
    """

    path: str
    line: int
    text: str
    runId: str | None
    reason: str
    commit: str | None
    kind: str
    agent: str
    writtenAt: str
    writtenTo: str
    evidence: str


class _Claim(NamedTuple):
    """A line that a step wrote, and how well it fits the line in question. The best claim sorts last."""

    is_in_place: bool
    is_no_fork: bool
    fit: Fit
    time: float
    is_observed: bool
    run: str
    seq: int
    at: int
    path: str
    evidence: str
    hunk: Hunk


def why(db: sqlite3.Connection, project: Path, path: str, number: int) -> Why:
    """`path` starts at the project, and has no link in it."""
    try:
        history = History(project, find_repository((project / path).parent))
        return _why(db, history, path, number, _line(history, project / path, path, number))
    except (Unusable, pygit2.GitError, KeyError) as error:
        hint = "without it, orca cannot tell your own lines from a run's"
        raise OrcaError(f"cannot read the git history of {path}: {error}", hint) from error


def unrevived_logs(db: sqlite3.Connection) -> int:
    """How many runs are known only from a log, which does not show what a command wrote."""
    (number,) = db.execute(
        "SELECT count(*) FROM runs WHERE kind = 'imported' AND run NOT IN "
        "(SELECT json_extract(row, '$.logRun') FROM runs WHERE kind = 'revived')"
    ).fetchone()
    return int(number)


def _line(history: History, file: Path, path: str, number: int) -> bytes:
    if not file.is_file():
        raise OrcaError(
            f"there is no file {path}", "name a file of today's code; `orca list --path` finds others"
        )
    lines = history.lines(None, path)
    if not lines and file.stat().st_size:
        raise OrcaError(f"{path} cannot be read as text", f"`why` reads text files of up to {size(MAX_FILE)}")
    if not 0 < number <= len(lines):
        raise UsageError(f"{path} has no line {number}", f"it has {count(len(lines), 'line')}")
    return lines[number - 1]


def _why(db: sqlite3.Connection, history: History, path: str, number: int, line: bytes) -> Why:
    result = Why(path=path, line=number, text=line.decode(errors="replace").rstrip("\r"), runId=None)
    (since,) = db.execute(
        "SELECT min(time) FROM hunks WHERE instr(written, ?)", [pack([key(line)])]
    ).fetchone()
    if since is None:
        return result | Why(reason="no run has written one like it")
    birth = history.birth(Place(None, path, number - 1), since)
    if is_before(birth.commit, since):
        return result | Why(reason="it is older than the runs that wrote such a line")
    claim = _Contest(history, birth).winner(db)
    if claim is None:
        return result | Why(reason="runs wrote such a line, but nothing shows that it is this one")
    if claim.evidence == "user":
        return result | Why(reason="you wrote it yourself, while a run was being recorded")
    row, step = db.execute(
        "SELECT row, step FROM runs JOIN steps USING (run) WHERE run = ? AND seq = ?", [claim.run, claim.seq]
    ).fetchone()
    run: RunRow = json.loads(row)
    when = timestamp(datetime.fromtimestamp(claim.time, UTC)) if claim.time else run["createdAt"]
    result |= Why(runId=claim.run, commit=str(birth.commit.id) if birth.commit else None, kind=run["kind"])
    result |= Why(agent=run["agent"], writtenAt=when, writtenTo=claim.path, evidence=claim.evidence)
    result.update(json.loads(step))
    return result


class _Contest:
    """Finds the step that wrote the line at `birth`."""

    def __init__(self, history: History, birth: Place) -> None:
        self._history, self._birth, self._number = history, birth, birth.at + 1
        self._version = history.version(birth.commit, birth.path)
        self._line = self._version.keys[self._number]
        self._beside = cache(lambda path: Version([], history.lines(birth.commit, path)))

    def winner(self, db: sqlite3.Connection) -> _Claim | None:
        return next(filter(self._is_unrivalled, sorted(self._claims(db), reverse=True)), None)

    def _claims(self, db: sqlite3.Connection) -> Iterator[_Claim]:
        version, number, here = self._version, self._number, storable(self._birth.path)
        above, below = (pack(landmarks(version.keys, number, step)) for step in (-1, 1))
        for run, seq, path, time, evidence, kind, *packed in db.execute(
            "SELECT run, seq, path, time, evidence, kind, lines, written, removed "
            "FROM hunks JOIN runs USING (run) "
            "WHERE instr(written, ?) AND (path = ? OR instr(lines, ?) OR instr(lines, ?))",
            [pack([self._line]), here, above, below],
        ):
            if is_before(self._birth.commit, time):
                continue
            hunk = Hunk(*map(unpack, packed))
            for at in (at for at, line in enumerate(hunk.written) if line == self._line):
                if (path == here or self._is_renamed(hunk, at)) and (score := fit(hunk, at, version, number)):
                    rank = (path == here, kind != "fork", score, time, kind != "imported")
                    yield _Claim(*rank, run, seq, at, path, evidence, hunk)

    def _is_renamed(self, hunk: Hunk, at: int) -> bool:
        block = shared_block(hunk.lines, at, self._version.keys, self._number)
        return weight(*block) >= UNMISTAKABLE or (block.count(EDGE) == 2 and weight(*block) > 1)

    def _is_unrivalled(self, claim: _Claim) -> bool:
        """If another line fits as well, in this version or an earlier one, then this one may be a copy."""

        def has_rival(version: Version) -> bool:
            rivals = (
                n for n in version.new_lines(self._line) if (version, n) != (self._version, self._number)
            )
            fits = (fit(claim.hunk, claim.at, version, number) for number in rivals)
            return any(each and (each >= claim.fit or not claim.is_in_place) for each in fits)

        if has_rival(self._version if claim.is_in_place else self._beside(claim.path)):
            return False
        others = {line for line in claim.hunk.written if weight(line) >= MEDIUM and line != self._line}
        for version in self._history.versions_before(self._birth.commit, claim.path, claim.time):
            # If most of the step's lines were committed without this one, then it had been dropped.
            arrived = others.intersection(version.keys[number] for number in version.replaces)
            if has_rival(version) or 2 * len(arrived) > len(others):
                return False
        return True
