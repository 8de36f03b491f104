"""A bind mount of a host path into the sandbox."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Mount:
    """`source` on the host appears at `target` inside."""

    source: Path
    target: str
    writable: bool = False
