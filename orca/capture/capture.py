"""`Capture`, the base class of a source of events, and the values that it gets from the run."""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from orca.adapters import Adapter, Launch
from orca.base.log import OnLog, OnOutput
from orca.base.options import Options
from orca.home.conversations import Offered
from orca.permissions import Permissions
from orca.record.hooks import RecorderHooks
from orca.runtime.dispatcher import SandboxDispatcher
from orca.runtime.session import Sandbox
from orca.runtime.spec import Exit
from orca.workspace.ignored.start_state import StartState
from orca.workspace.repo.usergit import UserGit

if TYPE_CHECKING:  # these load while the container starts, and a recording never loads the replayer
    from orca.capture.mcp_configs import McpConfigs
    from orca.record.recorder import Recorder
    from orca.replay.replayer import Replayer
    from orca.replay.stored_run import StoredRun

C = TypeVar("C", bound="Capture")


@dataclass(kw_only=True)
class CaptureContext:
    """What a capture may use of a run that is under way."""

    adapter: Adapter
    argv: Sequence[str]
    """The agent's name and arguments, as the user typed them."""
    launch: Launch
    """How the agent will be started. A capture may change it during set-up."""
    options: Options
    permissions: Permissions
    parent: "StoredRun | None"
    """The run that is being replayed or forked. None in a recording."""
    fresh: bool = False
    """Whether the agent starts anew, and takes only its files from the parent."""
    first_tree: str | None
    """The parent's snapshot that `folder` was checked out from."""
    in_place: bool
    """Whether a replay or fork works in the user's real folder."""
    folder: Path
    """Where the host sees the agent's workdir. Everything in it is untrusted."""
    git: UserGit
    git_folders: dict[str, str] = field(default_factory=dict)
    """The sandbox's path of each private git directory, by the prefix of its work tree."""
    start_state: StartState
    """What a replay needs besides the snapshots. A capture may add to it during set-up."""
    offered: Offered
    """The earlier conversations that a recording was given."""
    mcp_configs: "McpConfigs"
    sandbox: Sandbox
    dispatcher: SandboxDispatcher
    recorder: "Recorder"
    replayer: "Replayer | None"
    """None in a recording."""
    log: OnLog
    output: OnOutput
    interactive: bool
    """Whether the agent may read orca's own standard input."""
    watched_paths: list[str] = field(default_factory=list)
    """Files in the sandbox whose opens are traced. A capture may add to it during set-up."""
    new_input: tuple[str, str] | None = None
    """A task that was typed or piped in the recording, and the one that a fork gives in its place."""
    exit: Exit | None = None
    """Set once the agent has ended by itself."""
    mcp_due: dict[int, str] = field(default_factory=dict)
    """The recorded MCP calls that were never made, described, by seq. Set at clean-up."""

    @property
    def live(self) -> bool:
        """Whether replies now come from a model: always in a recording, and past the fork point in a fork."""
        return self.replayer is None or self.replayer.cursor.went_live

    def find(self, kind: type[C]) -> C | None:
        """The run's capture of this class, if it has one."""
        return next((hook for hook in self.recorder.hooks if isinstance(hook, kind)), None)


class Capture(RecorderHooks):
    """One source of events, from set-up to clean-up. Override the methods that you need, or the hooks."""

    def __init__(self, context: CaptureContext) -> None:
        self.context = context
        self.recorder = context.recorder

    def running(self) -> AbstractAsyncContextManager[None]:
        """Set up before the agent starts, and clean up after it has ended."""
        return nullcontext()

    def on_report(self, report: dict[str, Any]) -> None:
        """Called with every report from the sandbox. The agent can forge one, so check each field."""
