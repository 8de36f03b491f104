"""A comparison's tasks, jobs and result rows. They hold no API key, so they can be sent to workers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Literal, NamedTuple, NotRequired, TypedDict

from orca.base.words import some

VERIFY_TIMEOUT = 600.0

Verdict = Literal["pass", "fail", "error"]
"""`error` means that the provider, the sandbox or the check broke. It does not count against the model."""

Key = tuple[str, str, int]
"""A task's name, a model and a repeat: one fork of a comparison."""


@dataclass(frozen=True, kw_only=True)
class Task:
    """A checkpoint to fork from, and the check that judges each fork."""

    name: str
    run: str
    """A run id, never `last`."""
    from_seq: int
    setup: str | None = None
    verify: str | None = None
    verify_timeout: float = VERIFY_TIMEOUT
    protect: tuple[str, ...] = ()
    loose: bool = False
    max_turns: int | None = None
    max_cost: float | None = None


@dataclass(frozen=True)
class Job:
    """One fork. `repeat` counts from 1."""

    task: Task
    model: str
    repeat: int = 1

    @property
    def key(self) -> Key:
        return self.task.name, self.model, self.repeat


@dataclass(frozen=True)
class Grid:
    """Every task on every model, `repeat` times."""

    tasks: Sequence[Task]
    models: Sequence[str]
    repeat: int = 1

    def __len__(self) -> int:
        return len(self.tasks) * len(self.models) * self.repeat

    def __iter__(self) -> Iterator[Job]:
        """Yield one whole repeat after another, so that an interrupted comparison tries models evenly."""
        for repeat, task, model in product(range(1, self.repeat + 1), self.tasks, self.models):
            yield Job(task, model, repeat)


class Row(TypedDict):
    """One fork's result, as `orca compare --json` prints it. docs/compare.md explains each key."""

    model: str
    verdict: Verdict
    verifyExitCode: NotRequired[int]
    exitCode: int
    divergences: int
    inputTokens: int
    outputTokens: int
    cachedTokens: int
    cost: float | None
    wallMs: int
    forkRunId: NotRequired[str]
    error: NotRequired[str]
    stopped: NotRequired[str]
    protectedEdits: NotRequired[list[str]]
    liveCalls: int
    image: NotRequired[str]
    worker: NotRequired[str]
    task: str
    runId: str
    forkPoint: int
    repeat: int


class Progress(NamedTuple):
    """A progress report. `row` is the result that has just arrived, if any."""

    done: int
    total: int
    running: tuple[Job, ...]
    row: Row | None = None


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during a comparison. `rows` are the results so far, which are saved."""

    def __init__(self, rows: list[Row]) -> None:
        super().__init__()
        self.rows = rows


def key_of(row: Row) -> Key:
    return row["task"], row["model"], row["repeat"]


def error_row(job: Job, message: str) -> Row:
    """The row of a fork that could not be made."""
    return Row(
        model=job.model,
        verdict="error",
        exitCode=-1,
        divergences=0,
        inputTokens=0,
        outputTokens=0,
        cachedTokens=0,
        cost=None,
        wallMs=0,
        error=message,
        liveCalls=0,
        task=job.task.name,
        runId=job.task.run,
        forkPoint=job.task.from_seq,
        repeat=job.repeat,
    )


def remark(row: Row) -> str:
    """A row's error, stop reason and protected edits as one line, or "" if it has none."""
    edits = row.get("protectedEdits")
    parts = (
        row.get("error"),
        f"stopped: {row['stopped']}" if "stopped" in row else None,
        f"edited protected files, which were restored: {some(edits)}" if edits else None,
    )
    return "; ".join(filter(None, parts))
