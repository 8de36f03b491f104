"""Write a changed copy of a run, event by event. Scrubbing and the v0 export both use it."""

from hashlib import sha256
from pathlib import Path
from typing import Self

from orca.trace import files, jsonio
from orca.trace.jsonio import Json
from orca.trace.layout import BLOBS, EVENTS, MANIFEST
from orca.trace.payloads import PayloadWriter
from orca.trace.reader import Trace
from orca.trace.writer import write_document

_WIRE_TYPES = ("model.", "net.", "mcp.")


def is_wire(type: str, payload: Json) -> bool:
    """Whether a payload is a body: text as it went over the wire."""
    return isinstance(payload, str) and type.startswith(_WIRE_TYPES)


class RunRewriter:
    """Writes `events.jsonl`, the payloads and the manifest of a copy of `original` into `folder`."""

    def __init__(self, original: Trace, folder: Path, *, plain: bool) -> None:
        (folder / BLOBS).mkdir(0o700)
        self._original = original
        self._folder = folder
        self._payloads = PayloadWriter(folder, plain=plain)
        self._log = files.create(folder / EVENTS)
        self._digest = sha256()
        self._count = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        with self._log:
            self._payloads.close()

    def add(self, envelope: dict[str, Json], payload: Json = None) -> None:
        """Append an event. A `payload` takes the place of the envelope's own."""
        if payload is not None:
            stored = self._payloads.put(payload, wire=is_wire(envelope["type"], payload))
            envelope = envelope | {"payload": stored}
        self.add_line(jsonio.dumps(envelope) + b"\n")
        self._count += 1

    def add_line(self, line: bytes) -> None:
        """Append a line that is no event."""
        files.write_all(self._log, line)
        self._digest.update(line)

    def finish(self, manifest: dict[str, Json]) -> None:
        """Write the manifest. Only a run whose seal was valid is sealed again, so as to hide no damage."""
        if self._original.integrity() == "verified":
            blobs = sum(1 for _ in self._folder.glob(f"{BLOBS}/*/*"))
            manifest = manifest | {
                "counts": {"events": self._count, "blobs": blobs},
                "integrity": {"events_sha256": self._digest.hexdigest(), "blob_count": blobs},
            }
        write_document(self._folder / MANIFEST, manifest)
