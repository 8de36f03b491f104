"""Reads a run: ours, or any that OrcaReplay wrote in versions 0.1 to 0.3 of the format."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Literal, TypeVar

from orca.base.errors import OrcaError
from orca.redact.placeholder import PLACEHOLDER
from orca.trace import derive, files, jsonio, layout
from orca.trace.derive import Checkpoint, Exchange, NetExchange
from orca.trace.event import Event
from orca.trace.events import (
    FsSnapshot,
    ModelRequest,
    ModelResponse,
    NetRequest,
    NetResponse,
    RunEnd,
    RunStart,
)
from orca.trace.jsonio import Json
from orca.trace.log import explain, read_log
from orca.trace.models import Manifest
from orca.trace.notes import SecretInSnapshot
from orca.trace.payloads import PayloadReader, decode_body

__all__ = ["Checkpoint", "Event", "Exchange", "Manifest", "Trace"]

E = TypeVar("E", bound=Event)
_DAMAGED = "the run is damaged; record it again, or ask for a fresh copy"


class Trace:
    """A run's manifest and events. Payloads are loaded, and checked against their hashes, on demand."""

    def __init__(self, dir: Path) -> None:
        self.dir = Path(dir)
        with self._reading(layout.MANIFEST):
            document = jsonio.loads(files.read_inside(self.dir, layout.MANIFEST, layout.MAX_MANIFEST))
        with self._reading(layout.EVENTS):
            self._log = read_log(self.dir)
        self.events = list(self._log.events.values())
        self.problems = self._log.problems
        self.run_start = next(iter(self.of(RunStart)), object.__new__(RunStart))
        """The `run.start` event. If there is none, every field of this one reads as missing."""
        self._refuse_newer(document)
        with self._reading(layout.MANIFEST):
            self.manifest = Manifest.model_validate(document)
        self.run_id = self.dir.name if layout.RUN_ID.fullmatch(self.dir.name) else self.manifest.run_id

    def event(self, seq: int) -> Event | None:
        """The event with this `seq`, if there is one."""
        return self._log.events.get(seq)

    def of(self, *kinds: type[E]) -> list[E]:
        """The events of these classes, in order."""
        return [event for event in self.events if isinstance(event, kinds)]

    def cause(self, event: Event, kind: type[E]) -> E | None:
        """The first of an event's causes that is of this class."""
        return next((cause for cause in map(self.event, event.causes) if isinstance(cause, kind)), None)

    def payload(self, event: Event) -> Json:
        """An event's payload, wherever it is stored."""
        with self._reading(f"the payload of event {event.seq}"):
            return self._payloads.value(event.payload)

    def body(self, event: Event) -> str | None:
        """An event's payload as wire text. A binary body is `orca-base64:` and its base64."""
        with self._reading(f"the payload of event {event.seq}"):
            return None if event.payload is None else self._payloads.text(event.payload)

    def body_bytes(self, event: Event) -> bytes | None:
        """An event's payload as the bytes that went over the wire."""
        with self._reading(f"the payload of event {event.seq}"):
            return None if event.payload is None else decode_body(self._payloads.text(event.payload))

    def exchanges(self) -> list[Exchange]:
        """The model calls, in the order of their requests."""
        return [Exchange(*pair) for pair in derive.pair(self.of(ModelRequest), self.of(ModelResponse))]

    def net_exchanges(self) -> list[NetExchange]:
        """All other traffic, in the order of its requests."""
        return [NetExchange(*pair) for pair in derive.pair(self.of(NetRequest), self.of(NetResponse))]

    def checkpoints(self) -> list[Checkpoint]:
        """The events that a fork can start from."""
        return derive.checkpoints(self.events, self.exchanges())

    def trees(self) -> list[str]:
        """The trees that the snapshots name, each once, in order."""
        return list(dict.fromkeys(filter(None, map(derive.tree_of, self.of(FsSnapshot)))))

    @property
    def is_ours(self) -> bool:
        """Whether orca wrote the run, and not OrcaReplay."""
        return self.run_start.format is not None

    @property
    def turns(self) -> int:
        """The number of the last turn."""
        return max((event.turn for event in self.events), default=0)

    @property
    def exit_code(self) -> int | None:
        """The agent's exit code, if it ended. A run killed just before its seal has it only in `run.end`."""
        ends = self.of(RunEnd)
        if self.manifest.exit_code is None and ends:
            return ends[-1].exit_code
        return self.manifest.exit_code

    def noted_secrets(self, read_blob: Callable[[str], bytes]) -> dict[str, bytes]:
        """The redacted values that the snapshots hold anyway, by placeholder. `read_blob` reads those."""
        found = {}
        for note in self.of(SecretInSnapshot):
            with suppress(OrcaError):  # the snapshots were scrubbed or dropped
                value = read_blob(note.blob)[note.offset : note.offset + note.length]
                if value and PLACEHOLDER.fullmatch(note.placeholder) and value != note.placeholder.encode():
                    found[note.placeholder] = value
        return found

    def integrity(self) -> Literal["verified", "mismatch", "unsealed"]:
        """Check the events against the hash that was stored when the run ended."""
        if self.manifest.integrity is None:
            return "unsealed"
        return "verified" if self.manifest.integrity.events_sha256 == self._log.sha256 else "mismatch"

    def redactions(self) -> list[dict[str, Json]]:
        """The records of `redactions.json`. A run that was killed has none."""
        document = None
        with suppress(OSError, ValueError):
            document = jsonio.loads(files.read_inside(self.dir, layout.REDACTIONS, layout.MAX_LINE))
        records = document.get("records") if isinstance(document, dict) else None
        return [record for record in records if isinstance(record, dict)] if isinstance(records, list) else []

    @cached_property
    def _payloads(self) -> PayloadReader:
        # OrcaReplay's scrub rewrites blobs under their old names. Ours never does.
        scrubbed = not self.is_ours and any(record.get("rule") == "scrub" for record in self.redactions())
        return PayloadReader(self.dir, stale_names=scrubbed)

    def _refuse_newer(self, manifest: Json) -> None:
        version = manifest.get("schema_version") if isinstance(manifest, dict) else None
        major = str(version).partition(".")[0]
        ours = self.run_start.attrs.get("format")  # however large
        if (major.isdigit() and major != "0") or (isinstance(ours, int) and ours > layout.FORMAT):
            raise OrcaError(f"{self.dir.name} is in a newer format than this orca reads", "upgrade orca")

    @contextmanager
    def _reading(self, what: str) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError) as error:
            reason = explain(error) if isinstance(error, ValueError) else error.strerror
            raise OrcaError(f"cannot read {what} of {self.dir.name}: {reason}", _DAMAGED) from error
