"""`orca list` and `orca search`."""

import json
import re
import sqlite3
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import TypedDict

from orca.base.errors import UsageError
from orca.base.globs import selects
from orca.base.words import seconds_in
from orca.search.index import storable
from orca.search.rows import RunRow
from orca.trace.store import timestamp

KINDS = ("prompt", "reply", "command", "path")
MAX_WORDS = 32
MAX_QUERY = 1000
_BEFORE, _SNIPPET = 40, 200


class Hit(TypedDict):
    """`text` is the part of a prompt, reply, command or path around the match, on one line."""

    runId: str
    createdAt: str
    agent: str
    prompt: str
    kind: str
    seq: int
    turn: int
    text: str


@dataclass(frozen=True)
class Filter:
    """Which runs are wanted, as the user typed it."""

    agent: str | None = None
    since: str | None = None
    until: str | None = None
    path: str | None = None


def runs(db: sqlite3.Connection, wanted: Filter) -> list[RunRow]:
    """The runs that pass the filter, newest first."""
    since = "" if wanted.since is None else _moment(wanted.since, "--since")
    until = "~" if wanted.until is None else _moment(wanted.until, "--until")
    found = db.execute(
        "SELECT row FROM runs WHERE created >= ? AND created < ? AND instr(lower(agent), ?) = 1 "
        "ORDER BY created DESC, run DESC",
        [since, until, storable(wanted.agent or "").strip().lower()],
    )
    rows: list[RunRow] = json.loads(f"[{','.join(row for (row,) in found)}]")
    if wanted.path is None:
        return rows
    pattern = storable(wanted.path)
    changers = {run for run, path in db.execute("SELECT run, path FROM changed") if selects(pattern, path)}
    return [row for row in rows if row["runId"] in changers]


def search(db: sqlite3.Connection, text: str, kinds: Sequence[str], wanted: Filter) -> Iterator[Hit]:
    """The passages that hold every word, in any case. Those with the very phrase come first."""
    words, kinds = storable(text).split(), [kind.strip().lower() for kind in kinds] or KINDS
    if not 0 < len(words) <= MAX_WORDS or len(text) > MAX_QUERY:
        hint = f"give 1 to {MAX_WORDS} words, of {MAX_QUERY:,} characters at most"
        raise UsageError("the text to search for is " + ("too long" if words else "empty"), hint)
    if unknown := sorted(set(kinds).difference(KINDS)):
        raise UsageError(f"there is no kind {unknown[0]!r}", f"choose from {', '.join(KINDS)}")
    rows = {row["runId"]: row for row in runs(db, wanted)}
    ranks = {run: rank for rank, run in enumerate(rows)}
    patterns = [re.compile(re.escape(word), re.IGNORECASE) for word in words]
    phrase = re.compile(r"\s+".join(map(re.escape, words)), re.IGNORECASE)
    found = []
    for run, kind, seq, turn, passage in db.execute(
        f"SELECT * FROM passages WHERE {' AND '.join(['text LIKE ?'] * len(words))}", list(map(_like, words))
    ):
        if run in rows and kind in kinds and all(pattern.search(passage) for pattern in patterns):
            exact = phrase.search(passage)
            match = exact or patterns[0].search(passage)
            assert match
            found.append((not exact, ranks[run], seq, kind, turn, run, _snippet(passage, match.start())))
    for _, _, seq, kind, turn, run, snippet in sorted(found):
        row = rows[run]
        about = {"runId": run, "createdAt": row["createdAt"], "agent": row["agent"], "prompt": row["prompt"]}
        yield Hit(**about, kind=kind, seq=seq, turn=turn, text=snippet)  # type: ignore[typeddict-item]


def _like(word: str) -> str:
    """A pattern that may match too much, since SQLite knows the case of ASCII letters only."""
    return "%" + "".join(c if c.isascii() or c.lower() == c.upper() else "_" for c in word) + "%"


def _snippet(text: str, at: int) -> str:
    start = max(at - _BEFORE, 0) if len(text) > _SNIPPET // 2 else 0
    end = start + _SNIPPET
    return "…" * (start > 0) + " ".join(text[start:end].split()) + "…" * (end < len(text))


def _moment(text: str, flag: str) -> str:
    """A time as the index has it. A date is in the local zone, and `--until` includes all of it."""
    try:
        if (seconds := seconds_in(text)) is not None:
            return timestamp(datetime.now(UTC) - timedelta(seconds=seconds))
        days_ago = {"today": 0, "yesterday": 1}.get(typed := text.strip().lower())
        typed = typed.upper() if days_ago is None else str(date.today() - timedelta(days_ago))
        is_whole_day = flag == "--until" and len(typed) <= len("2026-01-31")
        return timestamp(datetime.fromisoformat(typed) + timedelta(is_whole_day))
    except (ValueError, OverflowError):
        hint = "write it as 2026-01-31, 2026-01-31T14:00, yesterday, or an age such as 7d"
        raise UsageError(f"{flag} {text}: that is no date", hint) from None
