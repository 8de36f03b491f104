"""The MCP tools. Each stands for one command line, and has no argument that could widen the sandbox.

A class's docstring is the description that the model reads.
"""

from collections.abc import Sequence
from typing import Annotated, ClassVar

from pydantic import BaseModel, ConfigDict, Field

from orca.trace.layout import RUN_ID

Seq = Annotated[int, Field(ge=0)]
Word = Annotated[str, Field(min_length=1, max_length=10_000, pattern=r"^[^\x00]*$")]
Model = Annotated[str, Field(max_length=200, pattern=r"^[^\x00,]+$")]  # a comma would make several


class McpTool(BaseModel):
    """Arguments of the wrong type, and unknown ones, are refused."""

    model_config = ConfigDict(strict=True, extra="forbid")

    command: ClassVar[str]
    reads_only: ClassVar[bool] = True
    goes_live: ClassVar[bool] = False

    def argv(self, caps: Sequence[str]) -> list[str]:
        """The command line. `--name=value` and `--` keep a value from being read as a flag."""
        given = self.model_dump(by_alias=True, exclude_none=True)
        words = [given.pop(name) for name in self._positional() if name in given]
        flags = [
            f"--{name}" if each is True else f"--{name}={each}"
            for name, value in given.items()
            for each in (value if isinstance(value, list) else [value])
            if each is not False
        ]
        return [self.command, "--json", *flags, *(caps if self.goes_live else ()), "--", *words]

    def _positional(self) -> tuple[str, ...]:
        return ("run",)


class _OnRun(McpTool):
    # Never a path: a bundle or a suite file would bring in what the user did not choose.
    run: str = Field("last", pattern=f"^(last|{RUN_ID.pattern})$", description="A run id, or `last`.")


class _OnAllRuns(McpTool):
    agent: Word | None = Field(None, description="Only runs of this agent, such as claude or codex.")
    since: Word | None = Field(None, description="Only runs from this date (2026-01-31) or age (7d) on.")
    until: Word | None = Field(None, description="Only runs up to this date or age.")
    path: Word | None = Field(None, description="Only runs that changed this file, folder or glob.")


class ListRuns(_OnAllRuns):
    """List the agent runs recorded in this project, newest first, each with its first prompt, outcome and
    cost. A fork or a replay names its parent."""

    command = "list"


class Search(_OnAllRuns):
    """Find the prompts, replies, commands and paths that hold every word of `text`, in all of this project's
    runs. orca_show_run gives a match in full, from its `runId` and `seq`."""

    command = "search"
    text: Word = Field(description="The words to find, in any case.")
    kind: list[Word] | None = Field(None, description="Only these kinds: prompt, reply, command or path.")
    limit: int | None = Field(None, ge=1, description="The most matches to return; 50 by default.")

    def _positional(self) -> tuple[str, ...]:
        return ("text",)


class Why(McpTool):
    """Find the run, the prompt and the step that wrote a line of today's code, and what the model said then.
    `runId` is null if no run is known to have written it."""

    command = "why"
    path: Word = Field(description="A file, relative to the project.")
    line: int = Field(ge=1, description="The line's number, counted from 1.")

    def argv(self, caps: Sequence[str]) -> list[str]:
        return [self.command, "--json", "--", f"{self.path}:{self.line}"]


class ShowRun(_OnRun):
    """Show what a run did. Read `attention` and `brief` first; `events` is the timeline, which can be long,
    so narrow it with `kind`, `turn` or `path`. With `seq` alone, show that one event in full."""

    command = "show"
    kind: list[Word] | None = Field(None, description="Only these kinds, such as tool, shell, file or net.")
    turn: Word | None = Field(None, description='Only this turn or these turns, as in "3" or "3-5".')
    path: Word | None = Field(None, description="Only what concerns this file, folder or glob.")
    seq: Seq | None = Field(None, description="The event to show in full.")


class Checkpoints(_OnRun):
    """List the events from which a run can be forked: the values for `from` in orca_compare."""

    command = "checkpoints"


class Graph(_OnRun):
    """Show what led to what. A `recorded` edge is in the trace; an `inferred` one is a guess by `rule`."""

    command = "graph"
    to: Seq | None = Field(None, description="Only what led to this event.")


class Blame(_OnRun):
    """Show each change to a file: the calls that could have made it, what the model said, and the diff."""

    command = "blame"
    path: Word = Field(description="A file, relative to the project.")

    def _positional(self) -> tuple[str, ...]:
        return ("run", "path")


class Replay(_OnRun):
    """Run the agent again in a sandbox with no network, on a copy of its files, with the recorded replies.
    It costs no tokens. `reproduced` is the verdict, and `reasons` says what differed."""

    command = "replay"
    reads_only = False
    worktree: bool = Field(False, description="Keep the copy of the files, and return its path.")


class Compare(_OnRun):
    """Fork a run onto each model, in a sandbox, and judge the results. This calls real models and COSTS
    TOKENS: ask the user first. Each fork stops at the caps on turns and cost that the server was given."""

    command = "compare"
    reads_only = False
    goes_live = True
    models: list[Model] = Field(min_length=1, max_length=8, description="The models to fork onto.")
    from_seq: Seq | None = Field(None, alias="from", description="The checkpoint; by default the first.")
    verify: Word | None = Field(None, description="A check, run offline in each fork's sandbox. 0 is a pass.")


TOOLS: dict[str, type[McpTool]] = {
    "orca_list_runs": ListRuns,
    "orca_search": Search,
    "orca_why": Why,
    "orca_show_run": ShowRun,
    "orca_checkpoints": Checkpoints,
    "orca_graph": Graph,
    "orca_blame": Blame,
    "orca_replay": Replay,
    "orca_compare": Compare,
}
