"""A comparison's tasks, variants, jobs and result rows. They hold no API key, so workers can have them."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Literal, NamedTuple, NotRequired, TypedDict

from orca.base.words import some

VERIFY_TIMEOUT = 600.0

Verdict = Literal["pass", "fail", "error"]
"""`error` means that the provider, the sandbox or the check broke. It does not count against the model."""

Key = tuple[str, str, int]
"""A task's name, a variant's name and a repeat: one fork of a comparison."""


class GivenFile(NamedTuple):
    """A file that a suite puts at `path` in the workdir."""

    path: str
    content: bytes
    executable: bool = False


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
    hidden: tuple[GivenFile, ...] = ()
    """Files that reach the workdir only for the check."""
    recorded: bool = True
    """False if `run` holds only the starting files."""
    agent: tuple[str, ...] = ()
    """For a task with no recording: an agent's name, and then any arguments of its own."""
    prompt: str | None = None


@dataclass(frozen=True)
class Variant:
    """One way to do the tasks. What it leaves unset is as the task has it."""

    name: str
    model: str | None = None
    agent: tuple[str, ...] = ()
    prompt: str | None = None
    files: tuple[GivenFile, ...] = ()

    @classmethod
    def of_model(cls, model: str) -> "Variant":
        """The variant that changes only the model, and is named after it."""
        return cls(model, model)


@dataclass(frozen=True)
class Job:
    """One fork. `repeat` counts from 1."""

    task: Task
    variant: Variant
    repeat: int = 1

    @property
    def key(self) -> Key:
        return self.task.name, self.variant.name, self.repeat

    @property
    def label(self) -> str:
        return f"{self.variant.name} on {self.task.name}"


@dataclass(frozen=True)
class Grid:
    """Every task with every variant, `repeat` times."""

    tasks: Sequence[Task]
    variants: Sequence[Variant]
    repeat: int = 1

    def __len__(self) -> int:
        return len(self.tasks) * len(self.variants) * self.repeat

    def __iter__(self) -> Iterator[Job]:
        """Yield one whole repeat after another, so that an interrupted comparison treats variants alike."""
        for repeat, task, variant in product(range(1, self.repeat + 1), self.tasks, self.variants):
            yield Job(task, variant, repeat)


class Row(TypedDict):
    """One fork's result, as `orca compare --json` prints it. docs/compare.md explains each key."""

    variant: str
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
    cause: NotRequired[str]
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
    return row["task"], row["variant"], row["repeat"]


def with_variant(row: Row) -> Row:
    """A row from a release that had no variants is that of the variant named after its model."""
    return {**row, "variant": row.get("variant", row["model"])}


def fingerprint(settings: object) -> str:
    """A short digest of JSON data that may hold bytes."""
    text = json.dumps(settings, sort_keys=True, default=lambda data: hashlib.sha256(data).hexdigest())
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def error_row(job: Job, message: str) -> Row:
    """The row of a fork that could not be made."""
    return Row(
        variant=job.variant.name,
        model=job.variant.model or "",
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


def failure_of(row: Row) -> str:
    """Why a fork did not pass, in one line. Its `cause` has the output that goes with this."""
    who = "--verify" if "verifyExitCode" in row else "the agent"
    return remark(row) or f"{who} exited with {row.get('verifyExitCode', row['exitCode'])}"
