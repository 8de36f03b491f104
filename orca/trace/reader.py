"""Read a run, ours or OrcaReplay's (format 0.1 to 0.3), and derive its exchanges and checkpoints."""

import copy
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple, TypeVar

from orca.base.errors import OrcaError
from orca.redact.placeholder import PLACEHOLDER
from orca.trace import files, jsonio, layout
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

_TREE = re.compile(r"[0-9a-f]{40}")
Request = TypeVar("Request", bound=Event)
Response = TypeVar("Response", bound=Event)
__all__ = ["Checkpoint", "Event", "Exchange", "Manifest", "Trace"]

E = TypeVar("E", bound=Event)
_DAMAGED = "the run is damaged; record it again, or ask for a fresh copy"


class Exchange(NamedTuple):
    """A model request, and its response if one was recorded."""

    request: ModelRequest
    response: ModelResponse | None


class NetExchange(NamedTuple):
    """Any other HTTP request or tunnel, and its response if one was recorded."""

    request: NetRequest
    response: NetResponse | None


class Checkpoint(NamedTuple):
    """An event at which the files are known, so that a fork can start there."""

    seq: int
    turn: int
    tree: str | None


def pair(requests: list[Request], answers: list[Response]) -> list[tuple[Request, Response | None]]:
    """Give each request its response: by `causes`, or by position where there are none."""
    known = {request.seq for request in requests}
    responses: dict[int, Response] = {}
    loose = []
    for response in answers:
        cause = next((seq for seq in response.causes if seq in known), None)
        if cause is not None:
            responses.setdefault(cause, response)
        elif not response.causes:  # one whose request was lost must not answer another
            loose.append(response)
    waiting = [request.seq for request in reversed(requests) if request.seq not in responses]
    for response in loose:
        if waiting and waiting[-1] < response.seq:
            responses[waiting.pop()] = response
    return [(request, responses.get(request.seq)) for request in requests]


def checkpoints(events: Sequence[Event], exchanges: Sequence[Exchange]) -> list[Checkpoint]:
    """List each snapshot and the later events of its turn, up to the first unanswered request."""
    end = next((request.seq for request, response in exchanges if response is None), None)
    found = []
    snapshot = None
    for event in events:
        if end is not None and event.seq > end:
            break
        if isinstance(event, FsSnapshot):
            snapshot = event
        if snapshot is not None and event.turn == snapshot.turn:
            found.append(Checkpoint(event.seq, event.turn, tree_of(snapshot)))
    return found


def tree_of(snapshot: Event) -> str | None:
    """The git tree that an `fs.snapshot` or a note names, if that is a tree id at all."""
    tree = snapshot.attrs.get("tree")
    return tree if isinstance(tree, str) and _TREE.fullmatch(tree) else None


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
        return self._log.events.get(seq)

    def only(self, *kinds: type[Event]) -> "Trace":
        """The same run with only the events of these classes."""
        part = copy.copy(self)
        part.events = self.of(*kinds)
        return part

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

    def has_body(self, event: Event, data: bytes) -> bool:
        """Whether `body` gives exactly this text, encoded."""
        with self._reading(f"the payload of event {event.seq}"):
            return event.payload is not None and self._payloads.holds(event.payload, data)

    def body_bytes(self, event: Event) -> bytes | None:
        """An event's payload as the bytes that went over the wire."""
        with self._reading(f"the payload of event {event.seq}"):
            return None if event.payload is None else decode_body(self._payloads.text(event.payload))

    def exchanges(self) -> list[Exchange]:
        """The model calls, in the order of their requests."""
        return [Exchange(*both) for both in pair(self.of(ModelRequest), self.of(ModelResponse))]

    def net_exchanges(self) -> list[NetExchange]:
        """All other traffic, in the order of its requests."""
        return [NetExchange(*both) for both in pair(self.of(NetRequest), self.of(NetResponse))]

    def checkpoints(self) -> list[Checkpoint]:
        """The events that a fork can start from."""
        return checkpoints(self.events, self.exchanges())

    def trees(self) -> list[str]:
        """The trees that the snapshots name, each once, in order."""
        return list(dict.fromkeys(filter(None, map(tree_of, self.of(FsSnapshot)))))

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
