"""What the recorded calls of each kind (model, HTTP, MCP) give to the `Replayer`."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from orca.match.results import Level


class Rewrite(Protocol):
    """Puts this run's values into a recorded reply. All recorded text passes through it before it is sent."""

    def __call__(self, text: str, *, download: bool = False) -> str: ...


@dataclass(frozen=True)
class Hit:
    """A recorded request that matches a live one."""

    source_seq: int
    send: Callable[[Rewrite], Awaitable[None]]
    """Sends the recorded reply."""
    bindings: Mapping[str, str] = field(default_factory=dict)
    """For a placeholder or id in the recorded request, what stood in its place in the live one."""
    level: Level = "exact"
    detail: str = ""
    """What differs, unless the match is exact."""
