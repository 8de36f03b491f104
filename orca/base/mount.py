"""A host path as a sandbox sees it."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Mount:
    """`source` on the host appears at `target` inside."""

    source: Path
    target: str
    writable: bool = False
