"""The index: `.orca/index.sqlite`. It is made from the runs alone, and catches up before each answer."""

import fcntl
import json
import os
import sqlite3
import stat
import zlib
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from orca.base.dirs import config_dir
from orca.base.log import Log, OnLog
from orca.base.words import count
from orca.search.rows import Entry
from orca.trace.layout import EVENTS, MANIFEST
from orca.trace.store import Store, summary_of
from orca.version import __version__
from orca.workspace import nofollow

T = TypeVar("T")
NAME, _LOCK = "index.sqlite", "index.lock"
_LAYOUT = 2
"""Raise it when the tables change, or what is read from a run."""
_TABLES = """
CREATE TABLE runs (run TEXT PRIMARY KEY, stamp TEXT, created TEXT, agent TEXT, kind TEXT, row TEXT);
CREATE TABLE changed (run TEXT, path TEXT);
CREATE TABLE passages (run TEXT, kind TEXT, seq INTEGER, turn INTEGER, text TEXT);
CREATE TABLE steps (run TEXT, seq INTEGER, step TEXT, PRIMARY KEY (run, seq));
CREATE TABLE hunks (
    run TEXT, seq INTEGER, path TEXT, time REAL, evidence TEXT, written BLOB, lines BLOB, removed BLOB
);
"""
_MANY = 20


def ask(store: Store, log: OnLog, question: Callable[[sqlite3.Connection], T]) -> T:
    """Answer from a current index. A damaged one is built again, in memory if the disk will not have it."""

    def answer(db: sqlite3.Connection) -> T:
        _catch_up(db, store, log)
        return question(db)

    if store.run_ids():
        with _locked(store):
            for _ in range(2):
                try:
                    with closing(_open(store)) as db:
                        return answer(db)
                except (sqlite3.DatabaseError, OSError) as error:
                    log(Log("debug", "index.rebuilt", f"cannot use {NAME}: {error}"))
                    with suppress(OSError):
                        _delete(store)
    with closing(sqlite3.connect(":memory:")) as db:
        db.executescript(_TABLES)
        return answer(db)


@contextmanager
def forgetting(store: Store, run_id: str | None = None) -> Iterator[None]:
    """Hold off questions while runs are rewritten or removed, and leave no byte of those in the index."""
    with _locked(store):
        _erase(store, run_id)  # first too, in case the work is cut short
        try:
            yield
        finally:
            _erase(store, None)


def storable(text: str) -> str:
    """Text without the lone surrogates that SQLite refuses, and the NUL at which it stops reading."""
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\0")


def pack(keys: Iterable[int]) -> bytes:
    return array("Q", keys).tobytes()


def unpack(data: bytes) -> Sequence[int]:
    return array("Q", data)


@contextmanager
def _locked(store: Store) -> Iterator[None]:
    """Take a lock of the index's own, since recordings hold that of `.orca`. A read-only store needs none."""
    with ExitStack() as stack:
        with suppress(OSError):
            folder = stack.enter_context(nofollow.opened(store.project, b".orca"))
            lock = os.open(_LOCK, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600, dir_fd=folder)
            stack.callback(os.close, lock)
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _open(store: Store) -> sqlite3.Connection:
    """Open the index, or start an empty one in place of a file that this orca did not make here."""
    path = store.root / NAME
    with suppress(FileNotFoundError):
        if stat.S_ISREG(path.lstat().st_mode):
            with path.open("rb") as file:
                if int.from_bytes(file.read(64)[60:]) == _identity(path):  # the header's `user_version`
                    return _connect(path)
    _delete(store)
    os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
    db = _connect(path)
    db.executescript(f"BEGIN; {_TABLES} PRAGMA user_version = {_identity(path)}; COMMIT;")
    return db


def _connect(path: Path) -> sqlite3.Connection:
    db = sqlite3.connect(path)
    db.executescript("PRAGMA trusted_schema = OFF; PRAGMA synchronous = OFF; PRAGMA secure_delete = ON;")
    return db


def _identity(path: Path) -> int:
    """A number for all that the index depends on. The inode keeps out one that a clone brought along."""
    prices = None
    with suppress(OSError, ValueError, AttributeError):
        prices = json.loads((config_dir() / "config.json").read_bytes()).get("prices")
    return zlib.crc32(ascii((_LAYOUT, __version__, str(path), path.lstat().st_ino, prices)).encode()) >> 1


def _delete(store: Store) -> None:
    for name in (NAME, f"{NAME}-journal", f"{NAME}-wal"):
        (store.root / name).unlink(missing_ok=True)


def _erase(store: Store, run_id: str | None) -> None:
    stamps = _stamps(store)  # this refuses a store that is a link
    if not (store.root / NAME).is_file():
        return
    with suppress(sqlite3.DatabaseError), closing(_open(store)) as db:
        if _drop_stale(db, {run: stamp for run, stamp in stamps.items() if run != run_id}):
            db.execute("VACUUM")  # SQLite leaves copies of rows behind as it moves them between pages
        if stamps:
            return
    _delete(store)


def _stamps(store: Store) -> dict[str, str]:
    """For each run, a value that changes when the run does."""
    stamps = dict.fromkeys(store.run_ids(), "")
    for run in stamps:
        for name in (MANIFEST, EVENTS):
            with suppress(OSError):
                status = os.lstat(f"{store.runs_dir}/{run}/{name}")
                stamps[run] += f"{status.st_ino} {status.st_size} {status.st_ctime_ns} "
    return stamps


def _drop_stale(db: sqlite3.Connection, stamps: dict[str, str]) -> list[str]:
    stale = [run for run, stamp in db.execute("SELECT run, stamp FROM runs") if stamps.get(run) != stamp]
    with db:
        for table in ("runs", "changed", "passages", "steps", "hunks") if stale else ():
            db.execute(
                f"DELETE FROM {table} WHERE run IN (SELECT value FROM json_each(?))", [json.dumps(stale)]
            )
    return stale


def _catch_up(db: sqlite3.Connection, store: Store, log: OnLog) -> None:
    stamps = _stamps(store)
    _drop_stale(db, stamps)
    if missing := stamps.keys() - {run for (run,) in db.execute("SELECT run FROM runs")}:
        from orca.search.entry import entry_of, known_prices

        if len(missing) >= _MANY:
            log(Log("info", "index.building", f"indexing {count(len(missing), 'run')}; this is done once"))
        prices = known_prices()
        for run in sorted(missing):
            with suppress(FileNotFoundError), db:  # it may have been removed meanwhile
                _add(db, run, stamps[run], entry_of(store, summary_of(store.runs_dir / run), prices))


def _add(db: sqlite3.Connection, run: str, stamp: str, entry: Entry) -> None:
    def insert(table: str, rows: Iterable[Sequence[object]]) -> None:
        for row in rows:
            values = [run, *(storable(each) if isinstance(each, str) else each for each in row)]
            db.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(values))})", values)

    row, steps = entry.row, {write.step["seq"]: write.step for write in entry.writes}
    insert("runs", [(stamp, row["createdAt"], row["agent"], row["kind"], json.dumps(row))])
    insert("changed", zip(entry.changed))
    insert("passages", entry.passages)
    insert("steps", ((seq, json.dumps(step)) for seq, step in steps.items()))
    insert(
        "hunks",
        (
            (step["seq"], path, time, evidence, pack(hunk.written), pack(hunk.lines), pack(hunk.removed))
            for path, time, evidence, step, hunk in entry.writes
        ),
    )
