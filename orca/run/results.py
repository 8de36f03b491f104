"""What `record`, `replay` and `rewind` return, and print under --json."""

from typing import Literal, NotRequired, TypedDict


class Recorded(TypedDict):
    """A finished recording. `warnings` holds event names such as `capture.empty`."""

    runId: str
    runDir: str
    events: int
    modelExchanges: int
    exitCode: int
    warnings: list[str]


class Replayed(TypedDict):
    """A finished replay or fork of the run `runId`. docs/cli.md explains each key."""

    runId: str
    mode: Literal["exact", "fork"]
    traceRunId: NotRequired[str]
    forkRunId: NotRequired[str]
    worktree: NotRequired[str]
    reproduced: bool
    truncated: bool
    reasons: list[str]
    unchecked: list[str]
    reused: int
    recorded: int
    matchedExact: int
    divergences: int
    unmatched: int
    liveCalls: int
    filesDiffer: list[str]
    leftOut: list[str]
    blocked: list[str]
    sandbox: Literal["docker", "none"]
    exitCode: int


class ReplayRow(TypedDict):
    """One of many replays. `error` means that it could not run to a verdict, and then it has no `replay`."""

    name: str
    verdict: Literal["pass", "fail", "error"]
    reasons: list[str]
    details: str
    wallMs: int
    replay: NotRequired[Replayed]


class RewindPrompt(TypedDict):
    """A prompt of a run. A rewind to `seq` goes back to just before it."""

    seq: int
    text: str


class Rewound(TypedDict):
    """A finished rewind of `parentRunId` to `seq`. `reasons` says why orca stopped it, if it did."""

    runId: str
    parentRunId: str
    seq: int
    worktree: NotRequired[str]
    liveCalls: int
    reasons: list[str]
    exitCode: int


class Adopted(TypedDict):
    """The project folder has the last files of `runId`, and its earlier state is in `saved`."""

    runId: str
    saved: str


class Undone(TypedDict):
    """The project folder is back. `replaced` is a folder of the files that had to make way."""

    replaced: str | None
