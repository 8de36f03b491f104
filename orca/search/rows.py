"""What the index holds of a run. This module is quick to import, so that a current index answers at once."""

from typing import TYPE_CHECKING, NamedTuple, NotRequired, TypedDict

from orca.trace.store import RunSummary

if TYPE_CHECKING:
    from orca.search.lines import Hunk


class RunRow(TypedDict):
    """One run. `cost` is in US dollars, and None if unknown. `logRun` is what a revival was made from."""

    runId: str
    createdAt: str
    dir: str
    parentRun: NotRequired[str]
    forkPoint: NotRequired[int]
    logRun: NotRequired[str]
    kind: str
    agent: str
    model: str
    prompt: str
    turns: int
    filesChanged: int
    outcome: str
    cost: float | None


class Passage(NamedTuple):
    """A prompt, reply, command or path."""

    kind: str
    seq: int
    turn: int
    text: str


class Step(TypedDict, total=False):
    """A tool call or a command, with the user's last prompt and the model's last words before it."""

    seq: int
    turn: int
    prompt: str
    said: str
    tool: str | None
    summary: str


class Write(NamedTuple):
    path: str
    time: float
    evidence: str
    step: Step
    hunk: "Hunk"


class Entry(NamedTuple):
    row: RunRow
    changed: list[str]
    passages: list[Passage]
    writes: list[Write]


def bare_row(run: RunSummary) -> RunRow:
    """The row of a run whose events cannot be read."""
    row = RunRow(
        runId=run.run_id,
        createdAt=run.created_at,
        dir=str(run.dir),
        kind="recording",
        agent="",
        model="",
        prompt="",
        turns=0,
        filesChanged=0,
        outcome="unreadable",
        cost=None,
    )
    if run.parent_run is not None:
        row["parentRun"] = run.parent_run
    if run.fork_point is not None:
        row["forkPoint"] = run.fork_point
    return row
