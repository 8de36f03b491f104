"""A stored run, opened in order to run it again."""

import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Literal

from orca.adapters import Adapter, adapter_named
from orca.base.errors import OrcaError, UsageError
from orca.permissions import grants, kept_values
from orca.redact.placeholder import PLACEHOLDER
from orca.trace.events import FsSnapshot, RunEnd
from orca.trace.notes import FollowUp, SecretInSnapshot
from orca.trace.reader import Exchange, Trace, tree_of
from orca.wire.dialect import dialect_named
from orca.wire.model import Request, WireError
from orca.wire.requests import RequestReader
from orca.workspace.kept.sets import KeptFiles
from orca.workspace.snapshot_store import SnapshotStore

_MAX_SECRET = 1 << 16


@dataclass(frozen=True)
class StoredRun:
    """A trace, and what the user granted to it. `granted` is None for a stranger's run."""

    trace: Trace
    granted: grants.Grants | None

    @classmethod
    def open(cls, run_dir: Path) -> "StoredRun":
        """Read a run, and find out whose it is."""
        return cls(Trace(run_dir), grants.lookup(run_dir))

    @cached_property
    def shadow(self) -> SnapshotStore:
        """The store that holds its snapshots."""
        return SnapshotStore(self.trace.dir / "fs")

    @cached_property
    def kept(self) -> KeptFiles:
        """The files that it keeps besides its snapshots."""
        return KeptFiles(self.trace.dir, own=self.granted is not None)

    @property
    def format(self) -> int:
        """Its format. A replay or fork is written in the same, so that their snapshots can be compared."""
        return max(self.trace.run_start.format or 1, 1)

    @cached_property
    def adapter(self) -> Adapter:
        """The adapter that recorded it."""
        try:
            return adapter_named(self.trace.manifest.adapter.id)
        except UsageError as error:
            raise OrcaError(
                f"{self.trace.run_id} cannot run: {error.message}", "install its adapter"
            ) from None

    @property
    def workdir(self) -> str:
        """The path of the agent's folder in the recording."""
        path = PurePosixPath(self.trace.manifest.cwd)
        if not path.is_absolute() or ".." in path.parts or "\0" in str(path):
            raise OrcaError(f"{self.trace.run_id} was recorded in {path}, which is no absolute POSIX path")
        return str(path)

    @property
    def project(self) -> Path:
        """The folder whose `.orca` holds this run. `Permissions.project` says if a rerun may read it."""
        return self.trace.dir.parent.parent.parent

    @cached_property
    def trees(self) -> list[str]:
        """The tree of each snapshot, in order."""
        return [tree for event in self.trace.of(FsSnapshot) if (tree := tree_of(event))]

    def tree_at(self, index: int) -> str:
        """One of `trees`, or the reason why its files cannot be had."""
        if not self.trees or not self.shadow.has(self.trees[index]):
            hint = "pass --no-fs to start from an empty folder, or --in-place to use the project as it is"
            raise OrcaError(f"{self.trace.run_id} holds no snapshot of its files", hint)
        return self.trees[index]

    @cached_property
    def secrets(self) -> dict[str, str]:
        """The values of those placeholders that can be restored: from a snapshot, or for the run's owner."""
        values = {} if self.granted is None else kept_values.load(self.trace.dir.name)
        for note in self.trace.of(SecretInSnapshot):
            placeholder, blob, start, length = note.placeholder, note.blob, note.offset, note.length
            if PLACEHOLDER.fullmatch(placeholder) and start >= 0 and 0 < length <= _MAX_SECRET:
                try:
                    values[placeholder] = self.shadow.blob(blob)[start : start + length].decode()
                except (OrcaError, UnicodeDecodeError):
                    continue  # scrubbed or dropped: serving the placeholder is then a divergence
        return values

    @property
    def argv(self) -> tuple[str, ...]:
        """Its command line, with the secrets that can be put back."""
        return self._runnable(self.trace.manifest.argv)

    def follow_ups(self, until: float = math.inf) -> list[list[str]]:
        """The arguments with which the agent was started again, up to the seq `until`."""
        return [list(self._runnable(note.arguments)) for note in self.trace.of(FollowUp) if note.seq <= until]

    def _runnable(self, argv: list[str]) -> tuple[str, ...]:
        if not argv or any("\0" in word for word in argv):
            raise OrcaError(f"{self.trace.run_id} has no command that can be run")
        return tuple(
            PLACEHOLDER.sub(lambda found: self.secrets.get(found[0], found[0]), word) for word in argv
        )

    def start_map(self, key: Literal["agent_env", "adapter_facts"]) -> dict[str, str]:
        """One of the maps in `run.start`, without values that no environment could hold."""
        return {
            name: value for name, value in getattr(self.trace.run_start, key).items() if "\0" not in value
        }


def recorded_request(trace: Trace, exchange: Exchange, reader: RequestReader | None = None) -> Request:
    """Parse a recorded request, or say why the trace cannot be replayed."""
    event = exchange.request
    body, dialect = trace.body(event), dialect_named(event.dialect or "anthropic")
    try:
        if body is None or dialect is None:
            raise WireError("it has no body" if dialect else "its API is unknown")
        return (reader or RequestReader()).read(dialect, event.path, body)[1]
    except (ValueError, RecursionError) as error:
        message = f"the request at seq {event.seq} of {trace.run_id} cannot be replayed: {error}"
        raise OrcaError(message, "`orca show` can still read the run") from error


def is_cut_off(trace: Trace) -> bool:
    """Whether the recording ended before its agent did."""
    return all(end.exit_code is None for end in trace.of(RunEnd))
