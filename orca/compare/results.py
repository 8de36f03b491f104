"""A comparison's rows on disk, one line of JSON each, written as they arrive."""

import fcntl
import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO

from orca.compare.jobs import Grid, Job, Key, Row, key_of
from orca.errors import OrcaError
from orca.trace import files
from orca.trace.store import Store


class Results:
    """The rows of `grid` in a file. Only their keys stay in memory; a later row replaces an earlier one."""

    def __init__(self, grid: Grid, path: Path, file: BinaryIO) -> None:
        self.grid = grid
        self.path = path
        self.spent = 0.0
        """By every fork in the file."""
        self.uncosted: str | None = None
        """A model that was judged without a known cost, so that `spent` is too low."""
        self._file = file
        self._tasks = {task.name: number for number, task in enumerate(grid.tasks)}
        self._done: set[Key] = set()
        for row in self._read():
            self._count(row, done=row["verdict"] != "error")  # an error is no result, so it is tried again

    def __len__(self) -> int:
        return len(self._done)

    def missing(self) -> Iterator[Job]:
        """The jobs that have no row yet."""
        return (job for job in self.grid if job.key not in self._done)

    def add(self, row: Row) -> None:
        """Save a row. It is in the file when this returns."""
        with files.failing_as(f"write {self.path}"):
            self._file.write(json.dumps(row).encode() + b"\n")
            self._file.flush()
        self._count(row, done=True)

    def rows(self) -> list[Row]:
        """The grid's rows: by task, then by model, then by repeat."""
        latest = {key_of(row): row for row in self._read() if self._in_grid(row)}
        return sorted(
            latest.values(),
            key=lambda row: (self._tasks[row["task"]], self.grid.models.index(row["model"]), row["repeat"]),
        )

    def _count(self, row: Row, *, done: bool) -> None:
        self.spent += row["cost"] or 0
        if self._in_grid(row):
            if row["cost"] is None and row["liveCalls"] and row["verdict"] != "error":
                self.uncosted = row["model"]
            if done:
                self._done.add(key_of(row))

    def _in_grid(self, row: Row) -> bool:
        grid = self.grid
        return row["task"] in self._tasks and row["model"] in grid.models and row["repeat"] <= grid.repeat

    def _read(self) -> Iterator[Row]:
        self._file.seek(0)
        line = b"\n"
        for line in self._file:
            with suppress(ValueError):  # a line that a kill cut short: its fork is missing, and runs again
                row = json.loads(line)
                if isinstance(row, dict) and row.keys() >= Row.__required_keys__:
                    yield Row(**row)  # type: ignore[typeddict-item]
        if not line.endswith(b"\n"):
            self._file.write(b"\n")


@contextmanager
def open_results(store: Store, grid: Grid, *, resume: bool = False) -> Iterator[Results]:
    """A new file, or with `resume` the newest one of the same tasks. Models and repeats may differ."""
    tasks = json.dumps([asdict(task) for task in grid.tasks], sort_keys=True)
    digest, folder = hashlib.sha256(tasks.encode()).hexdigest()[:12], store.root / "compare"
    store.create()
    with files.failing_as(f"open the results in {folder}"):
        folder.mkdir(0o700, exist_ok=True)
        if not files.is_folder(folder):
            raise OrcaError(f"{folder} is a link, not a folder", "move it away and try again")
        earlier = max(folder.glob(f"{digest}-*.jsonl"), default=None) if resume else None
        path = earlier or folder / f"{digest}-{datetime.now(UTC):%Y%m%dT%H%M%S.%f}.jsonl"
        descriptor = os.open(path, os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    with open(descriptor, "a+b") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise OrcaError("this comparison is still running", "wait for it, or stop it first") from None
        yield Results(grid, path, file)
