"""What is put in place around the agent before it starts, in order, and taken down after it ends."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager

from orca.run.context import Run
from orca.run.fetch_hook import hook_fetch
from orca.run.mcp.capture import capture_mcp
from orca.run.structure import record_structure
from orca.run.trees import check_trees

Layer = Callable[[Run], AbstractAsyncContextManager[None]]

LAYERS: tuple[Layer, ...] = (check_trees, capture_mcp, hook_fetch, record_structure)
