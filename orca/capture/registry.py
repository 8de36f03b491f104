"""Which captures a run has. To add a source of events, write a `Capture` and list it in `captures_for`.

The imports inside these functions keep the MCP servers and the terminal emulator off the start of a run
that needs neither.
"""

from collections.abc import Awaitable, Callable, Iterator

from orca.base.log import Log
from orca.capture.capture import Capture, CaptureContext
from orca.capture.fetch_hook import FetchHookCapture
from orca.capture.file_history import FileCapture
from orca.capture.file_times import ReplayFileTimes
from orca.capture.git_dates import GitDateCapture
from orca.capture.git_remotes import GitRemoteCapture
from orca.capture.ignored_files import IgnoredFilesCapture
from orca.capture.input.agent_process import InputCapture
from orca.capture.input.follow_ups import FollowUps
from orca.capture.input.piped import PipePlayer, PipeRecorder, is_piped
from orca.capture.processes import ProcessCapture
from orca.capture.session_files import SessionCapture
from orca.capture.shells import ShellCapture
from orca.capture.structure import StructureCapture
from orca.capture.subagents import SubagentCapture
from orca.capture.user_edits import UserEditPlayer, UserEditRecorder
from orca.runtime.terminal import has_terminal
from orca.trace.notes import McpInstrumented, PipedInput, TerminalSize


def captures_for(context: CaptureContext) -> Iterator[Capture]:
    """The captures in the order of their set-up and their hooks. They are cleaned up in reverse."""
    if context.options.fs:
        yield (files := FileCapture(context))  # first, so that other hooks find the request's snapshot taken
        yield IgnoredFilesCapture(context, files)
        if context.parent:
            yield ReplayFileTimes(context, context.parent)  # it must wait before a user's edit is made
            yield UserEditPlayer(context, files, context.parent)
        is_users_folder = context.parent is None or (
            context.in_place and context.permissions.network != "none"
        )
        if is_users_folder and context.options.sandbox:  # without one, any process may write for the agent
            yield UserEditRecorder(context, files)
    yield ShellCapture(context)
    if sessions := context.adapter.sessions:
        yield SessionCapture(context, sessions)
    yield from _mcp_capture(context)
    yield GitDateCapture(context)
    yield FetchHookCapture(context)
    if context.options.sandbox and context.git.has_remotes:
        yield GitRemoteCapture(context)
    if context.options.agent_spans:
        yield SubagentCapture(context)
    if context.options.agent_spans and context.adapter.program is None:  # the user's own program
        yield StructureCapture(context)
    yield ProcessCapture(context)  # last, so that the others can add to `watched_paths`


def input_capture_for(context: CaptureContext) -> InputCapture:
    """The capture that starts the agent and supplies its input. It is set up last."""
    parent = context.parent
    if parent is None and context.interactive and has_terminal():
        from orca.capture.input.terminal_recorder import TerminalRecorder

        return TerminalRecorder(context)
    if parent and parent.trace.of(TerminalSize):
        from orca.capture.input.terminal_player import TerminalPlayer

        return TerminalPlayer(context, parent)
    if parent is None and context.interactive and is_piped():
        return PipeRecorder(context)
    if parent and parent.trace.of(PipedInput):
        return PipePlayer(context, parent)
    if parent and (rest := parent.follow_ups()):
        return FollowUps(context, lambda: rest.pop(0) if rest else None)
    return InputCapture(context)


def handover_capture_for(
    context: CaptureContext, entries: int, mid_turn: bool, on_arrival: Callable[[], Awaitable[None]]
) -> InputCapture:
    """What a rewind has in place of `input_capture_for`."""
    from orca.capture.input.terminal_handover import TerminalHandover

    return TerminalHandover(context, entries, mid_turn, on_arrival)


def _mcp_capture(context: CaptureContext) -> Iterator[Capture]:
    configs, parent = context.mcp_configs, context.parent
    if context.permissions.network != "none":  # a replay starts no server, so a bad config does not matter
        for problem in configs.problems:
            context.log(Log("warn", "mcp.skipped", problem.message, problem.hint))
    # A revival has no network, and no recording of a server.
    wanted = configs.has_entries and context.permissions.network != "none"
    if parent.trace.of(McpInstrumented) if parent and not context.fresh else wanted:
        from orca.capture.mcp.wiring import McpCapture

        yield McpCapture(context)
