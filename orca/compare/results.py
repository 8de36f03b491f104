"""A comparison's rows on disk, one line of JSON each, written as they arrive.

Rows quote text from their runs, so they are revised when a run is scrubbed or removed.
"""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, fields
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from orca.base.errors import OrcaError
from orca.compare.jobs import Grid, Job, Key, Row, Task, fingerprint, key_of, with_variant
from orca.share.eraser import Eraser
from orca.trace import files
from orca.trace.store import Store

if TYPE_CHECKING:
    from orca.compare.conditions import Conditions

Saved = dict[str, Any]
"""A row, and the digest of its `conditions`."""
_QUOTING = ("error", "stopped", "cause", "protectedEdits")
# Any other field of a task is hashed only when it is set, so that a new field leaves saved results valid.
_ALWAYS_HASHED = (
    *("name", "run", "from_seq", "setup", "verify", "verify_timeout"),
    *("protect", "loose", "max_turns", "max_cost"),
)
_GONE = "(removed with the fork's trace)"


class Results:
    """The rows of `grid` in a file. Only their keys stay in memory; a later row replaces an earlier one."""

    def __init__(self, grid: Grid, path: Path, file: BinaryIO, conditions: "Conditions | None") -> None:
        self.grid = grid
        self.path = path
        self.spent = 0.0
        """The total cost of the forks in the file, in dollars."""
        self.uncosted: str | None = None
        """A variant with a judged fork of unknown cost, if any. `spent` is then too low."""
        self._file = file
        self._tasks = {task.name: number for number, task in enumerate(grid.tasks)}
        self._variants = {variant.name: number for number, variant in enumerate(grid.variants)}
        self._done: set[Key] = set()
        self._conditions = conditions
        others = set()
        for row, current in self._read():
            judged = row["verdict"] != "error"  # a fork that ended in an error is run again
            self._count(row, done=judged and current)
            if judged and self._in_grid(row):
                others.add(key_of(row))
        self.outdated = len(others - self._done)
        """How many jobs have a saved result that cannot be reused because the settings changed."""

    def __len__(self) -> int:
        return len(self._done)

    def missing(self) -> Iterator[Job]:
        """The jobs that have no row yet."""
        return (job for job in self.grid if job.key not in self._done)

    def add(self, row: Row) -> None:
        """Save a row. It is in the file when this returns."""
        saved = {**row, "conditions": self._conditions.digest(row)} if self._conditions else row
        with files.failing_as(f"write {self.path}"):
            self._file.write(json.dumps(saved).encode() + b"\n")
            self._file.flush()
        self._count(row, done=True)

    def rows(self) -> list[Row]:
        """The grid's rows: by task, then by variant, then by repeat."""
        latest = {key_of(row): row for row, current in self._read() if current}
        return sorted(
            latest.values(),
            key=lambda row: (self._tasks[row["task"]], self._variants[row["variant"]], row["repeat"]),
        )

    def _count(self, row: Row, *, done: bool) -> None:
        self.spent += row["cost"] or 0
        if self._in_grid(row):
            if row["cost"] is None and row["liveCalls"] and row["verdict"] != "error":
                self.uncosted = row["variant"]
            if done:
                self._done.add(key_of(row))

    def _in_grid(self, row: Row) -> bool:
        task, variant, repeat = key_of(row)
        return task in self._tasks and variant in self._variants and repeat <= self.grid.repeat

    def _read(self) -> Iterator[tuple[Row, bool]]:
        """Yield each saved row, and whether it is in this grid and was made with the current settings."""
        for saved in _saved_rows(self._file):
            digest = saved.pop("conditions", None)
            row, conditions = with_variant(Row(**saved)), self._conditions  # type: ignore[typeddict-item]
            yield row, self._in_grid(row) and (conditions is None or conditions.hold_for(row, digest))


@contextmanager
def open_results(
    store: Store, grid: Grid, conditions: "Conditions | None" = None, *, resume: bool = False
) -> Iterator[Results]:
    """Open a new results file, or with `resume` the newest one for the same tasks, whatever its variants."""
    digest, folder = fingerprint([_settings(task) for task in grid.tasks]), store.root / "compare"
    store.create()
    with files.failing_as(f"open the results in {folder}"):
        folder.mkdir(0o700, exist_ok=True)
        if not files.is_folder(folder):
            raise OrcaError(f"{folder} is a link, not a folder", "move it away and try again")
        earlier = max(folder.glob(f"{digest}-*.jsonl"), default=None) if resume else None
        path = earlier or folder / f"{digest}-{datetime.now(UTC):%Y%m%dT%H%M%S.%f}.jsonl"
        descriptor = os.open(path, os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    with open(descriptor, "a+b") as file:
        if not files.try_lock(file):
            raise OrcaError("this comparison is still running", "wait for it, or stop it first")
        try:
            if (size := file.seek(0, os.SEEK_END)) and os.pread(descriptor, 1, size - 1) != b"\n":
                file.write(b"\n")
            yield Results(grid, path, file, conditions)
        finally:
            if not file.seek(0, os.SEEK_END):  # an empty file would hide earlier rows from --resume
                path.unlink(missing_ok=True)


def _settings(task: Task) -> dict[str, object]:
    unset = {field.name for field in fields(task) if getattr(task, field.name) == field.default}
    return {
        name: value for name, value in asdict(task).items() if name in _ALWAYS_HASHED or name not in unset
    }


def revise_results(store: Store, revise: Callable[[Saved], Saved | None], *, dry_run: bool) -> list[Path]:
    """Replace each saved row with `revise(row)`, or drop it on None. Return the files skipped as in use."""
    in_use = []
    for path in list(files.walk(store.root / "compare")):
        if path.suffix != ".jsonl" or path.is_symlink():
            continue
        with files.failing_as(f"revise {path}"), files.open_inside(path.parent, path.name) as file:
            ours, old = files.try_lock(file), list(_saved_rows(file))
            new = [revised for row in old if (revised := revise(row))]
            if new != old and not ours:
                in_use.append(path)
            elif new != old and not dry_run:
                if new:
                    files.replace(path, "".join(f"{json.dumps(row)}\n" for row in new).encode())
                else:
                    path.unlink()
    return in_use


def _saved_rows(file: BinaryIO) -> Iterator[Saved]:
    file.seek(0)
    for line in file:
        with suppress(ValueError):  # a line cut short by a kill; that fork runs again
            row = json.loads(line)
            if isinstance(row, dict) and row.keys() >= Row.__required_keys__ - {"variant"}:
                yield row


def scrub_results(store: Store, run_id: str, literals: Sequence[str], *, dry_run: bool) -> list[Path]:
    """Erase the texts from the rows of a fork, or of a run's forks. Returns the files that are in use."""
    eraser = Eraser(literals)

    def erase(row: Saved) -> Saved:
        if run_id not in (row["runId"], row.get("forkRunId")):
            return row
        return row | eraser.fields({key: row[key] for key in _QUOTING if key in row})

    return revise_results(store, erase, dry_run=dry_run)


def collect_results(store: Store) -> None:
    """Drop the rows whose parent run is gone. If only the fork is gone, remove the text quoted from it."""
    kept = {run.run_id for run in store.runs()}

    def prune(row: Saved) -> Saved | None:
        if str(row["runId"]) not in kept:
            return None
        if str(row.get("forkRunId", row["runId"])) in kept:
            return row
        gone = {"error": _GONE, "cause": _GONE, "protectedEdits": [_GONE]}
        return row | {key: gone[key] for key in gone if key in row}

    revise_results(store, prune, dry_run=False)
