"""What `record` and `replay` return, and print under --json."""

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
