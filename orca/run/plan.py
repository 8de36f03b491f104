"""`Plan`, which holds all that is decided before a run starts, and `RunResult`, which says how it ended."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from orca.adapters import Adapter
from orca.base.errors import OrcaError
from orca.base.log import OnLog, OnOutput
from orca.base.options import Options
from orca.permissions import Mode, Permissions, permissions_for
from orca.run.changes import Changes
from orca.runtime.spec import Exit
from orca.trace.store import Store, new_run_id

if TYPE_CHECKING:
    from orca.capture.capture import Capture, CaptureContext
    from orca.match.results import Unexplained
    from orca.providers.override import ModelOverride
    from orca.providers.routes import Routes
    from orca.record.flow import Halt, ModelFlow
    from orca.record.recorder import Failure
    from orca.replay.stored_run import StoredRun
    from orca.workspace.stage import Stage


@dataclass(frozen=True)
class CallerStreams:
    """Where orca's messages and the agent's output go, and whether the agent gets the caller's input."""

    log: OnLog
    output: OnOutput
    interactive: bool = False


@dataclass(frozen=True)
class Handover:
    """When a rewind gives the agent to the user."""

    entries: int
    """How many entries of the recorded input are typed first."""
    mid_turn: bool
    """Whether the agent then makes a request by itself, which orca answers by ending the turn."""


@dataclass(frozen=True)
class Fork:
    """Where a fork leaves its parent, and for which model."""

    seq: int
    tree: str | None
    """The files as they were when the first request past `seq` was made."""
    settled: bool
    model: str | None = None
    swap: "ModelOverride | None" = None
    has_prefix: bool = True
    """False at the first checkpoint, where no request is answered from the trace."""
    new_input: tuple[str, str] | None = None
    """The task that was typed or piped, and the one to give in its place."""
    handover: Handover | None = None
    """Set in a rewind."""


class Revival(Protocol):
    """Where a run that is made from a log gets its files, its prompts and its replies."""

    own: bool
    """Whether the log is the user's own."""
    secrets: Sequence[str]
    """The values that the log's imported run hides, although the sandbox may not be given them."""

    def stage(self, scratch: Path, setup: Path | None) -> "Stage":
        """Make the starting files. `setup` holds the dependencies of --setup."""

    def next_arguments(self) -> list[str] | None:
        """The arguments with which to start the agent again, once it has ended."""

    async def answer(self, context: "CaptureContext", flow: "ModelFlow") -> None:
        """Send the reply to a model call."""


@dataclass(frozen=True, kw_only=True)
class Plan:
    """One run. With no `parent` it is a recording; with one it is a replay, or a fork if it has a `fork`."""

    store: Store
    adapter: Adapter
    argv: tuple[str, ...]
    """The agent's name as typed, then its arguments."""
    workdir: str
    options: Options
    run_id: str = field(default_factory=new_run_id)
    routes: "Routes | None" = None
    """None in a replay, which loads no key."""
    parent: "StoredRun | None" = None
    fork: Fork | None = None
    revival: Revival | None = None
    """Set in a recording whose replies come from a log."""
    experiment: Callable[["CaptureContext", "Stage"], "Capture"] | None = None
    """Set in a replay that has a sink, and decoys in place of secrets. Its capture plants them."""
    changes: Changes = field(default_factory=Changes)
    fresh: bool = False
    """Whether the agent starts anew, as in a recording, and takes only its files from the parent."""
    loose: bool = False
    live_model: str = ""
    """The model that a fork or a loose replay asks, once it has left the trace."""
    in_place: bool = False
    resumes: bool = False
    """Whether the command has no interface, and its conversation is resumed on a terminal once it ends."""
    kept_folder: Path | None = None
    """Where the scratch folder is moved afterwards, for --worktree."""
    at_fork: Callable[["CaptureContext"], Awaitable[None]] | None = None
    """Runs once, on the checkpoint's files, before the agent gets its first live reply."""
    afterwards: Callable[["CaptureContext"], Awaitable[None]] | None = None
    """Runs in the same sandbox, offline, once the agent has ended and its files are in the trace."""

    @property
    def live_url(self) -> str:
        """The server of a fork's new model, on which its price depends. Empty if the model is the agent's."""
        return self.fork.swap.route.provider.url if self.fork and self.fork.swap else ""

    @cached_property
    def permissions(self) -> Permissions:
        """What this run may mount, read, reach and spend."""
        if self.parent is None:
            is_strangers = self.revival and not self.revival.own
            return permissions_for(self.mode, self.options, None if is_strangers else {}, self.store.project)
        granted, project, decoys = self.parent.granted, self.parent.project, self.experiment is not None
        return permissions_for(self.mode, self.options, granted, project, decoys=decoys)

    @property
    def is_rewind(self) -> bool:
        """Whether the user takes over at the fork point."""
        return bool(self.fork and self.fork.handover)

    @property
    def may_restore_files(self) -> bool:
        """Whether orca may overwrite the workdir's files. A rewind in place has saved them first."""
        return not self.in_place or self.is_rewind

    @property
    def repeated(self) -> "StoredRun | None":
        """The run whose agent is started again, with the variables and settings that it had then."""
        return None if self.fresh else self.parent

    @property
    def first_tree(self) -> str | None:
        """The parent's snapshot to start from. None for a run in place, or under --no-fs if it has none."""
        parent = self.parent
        if parent is None or self.in_place:
            return None
        has_files = parent.trees and parent.shadow.has(parent.trees[0])
        return parent.tree_at(0) if self.options.fs or has_files else None

    @property
    def mode(self) -> Mode:
        """The kind of run. A loose replay can go live, so it counts as a fork."""
        if self.parent is None:
            return "revive" if self.revival else "record"
        return "fork" if self.fork or self.loose else "replay"


@dataclass
class RunResult:
    """How a run that started has ended. Its trace is sealed whatever happened."""

    run_id: str
    dir: Path
    events: int = 0
    exchanges: int = 0
    failed_exchanges: int = 0
    last_failure: "Failure | None" = None
    exit: Exit | None = None
    """None unless the agent ended by itself."""
    halt: "Halt | None" = None
    error: OrcaError | None = None
    """A time-out, a lost sandbox, a full disk."""
    live_calls: int = 0
    went_live: bool = False
    reused: dict[int, str] = field(default_factory=dict)
    """The level at which each recorded request was matched, by its seq."""
    due: list[int] = field(default_factory=list)
    """The recorded requests that were never made."""
    unexplained: dict["Unexplained", int] = field(default_factory=dict)
    """The differences that count against the verdict, each with the seq of its recorded request."""
    as_recorded: Callable[[str], str] = str
    """Puts the recording's values in place of this run's in a text."""
    mcp_due: dict[int, str] = field(default_factory=dict)
    """The recorded MCP calls that were never made, each with a description."""
    warnings: list[str] = field(default_factory=list)
    """The event names of warnings that have been logged already, and that a script must know of."""
    blocked: list[str] = field(default_factory=list)
    tunnelled: list[str] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)
    """The dependencies and ignored files that have no kept copy, each with the reason."""
    facts: dict[str, Any] = field(default_factory=dict)
