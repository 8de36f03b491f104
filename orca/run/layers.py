"""What is put in place around the agent before it starts, in order, and taken down after it ends."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager

from orca.capture.fetch_hook import hook_fetch
from orca.capture.mcp.capture import capture_mcp
from orca.capture.session_files import carry_sessions
from orca.capture.structure import record_structure
from orca.run.context import Run
from orca.run.fork_point import check_trees
from orca.run.publishing import publish_ports

Layer = Callable[[Run], AbstractAsyncContextManager[None]]

LAYERS: tuple[Layer, ...] = (
    check_trees,
    publish_ports,
    carry_sessions,
    capture_mcp,
    hook_fetch,
    record_structure,
)
