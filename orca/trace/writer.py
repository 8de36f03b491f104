"""Writes a run as it happens. Everything is redacted before it reaches a file.

A payload is on disk before the line that names it, and a line goes out in one write, so a process that is
killed leaves a trace that is whole up to its last complete line. Nothing is validated here; tests hold what
it writes against the schemas.
"""

import os
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from datetime import datetime
from hashlib import sha256
from pathlib import Path

from orca.base.errors import OrcaError
from orca.redact.placeholder import PLACEHOLDER
from orca.redact.redactor import Redactor
from orca.trace import files, jsonio, layout
from orca.trace.event import Event
from orca.trace.jsonio import Json
from orca.trace.payloads import PayloadWriter, encode_body
from orca.trace.store import Store, timestamp
from orca.version import __version__

ENV_ALLOWLIST = ("TERM", "LANG", "LC_ALL", "PATH", "HOME", "SHELL", "TZ", "USER", "PWD")
_ARCHITECTURES = {"x86_64": "x64", "aarch64": "arm64"}  # v0 spells them as Node does


class TraceWriter:
    """Writes one run's trace. Use it from one thread at a time."""

    def __init__(
        self,
        store: Store,
        redactor: Redactor,
        *,
        run_id: str,
        adapter: Mapping[str, str | None],
        argv: Sequence[str],
        cwd: str | Path,
        env: Mapping[str, str],
        git: Mapping[str, Json] | None = None,
        parent_run: str | None = None,
        fork_point: int | None = None,
        fork_model: str | None = None,
        clock: Callable[[], datetime] | None = None,
    ) -> None:
        """`clock` gives the times of a run that has already happened."""
        if not layout.RUN_ID.fullmatch(run_id):
            raise ValueError(f"not a run id: {run_id!r}")
        self.run_id = run_id
        self.dir = store.runs_dir / run_id
        self.count = 0
        self._redactor = redactor
        self._clock = clock
        self._started = self._microseconds()
        self._digest = sha256()
        self._size = 0
        self._redactions = RedactionCounts()
        self._payloads = PayloadWriter(self.dir)
        self._manifest = _present(
            schema_version=layout.SCHEMA_VERSION,
            run_id=run_id,
            created_at=self._timestamp(),
            orca_version=__version__,
            adapter=_present(**adapter),
            argv=redactor.argv(argv),
            cwd=str(cwd),
            env_allowlisted={name: redactor.text(env[name]) for name in ENV_ALLOWLIST if name in env},
            git=redactor.json(_present(**git)) if git else None,
            platform=_platform(),
            parent_run=parent_run,
            fork_point=fork_point,
            fork_model=fork_model,
        )
        self._redactions.enter("manifest", jsonio.dumps(self._manifest).decode())
        store.create()
        with self._writing():
            self._create(store.runs_dir / f".{run_id}.new")

    def write(
        self,
        event: Event,
        *,
        turn: int,
        causes: Iterable[int] = (),
        payload: Json = None,
        body: str | bytes | None = None,
    ) -> int:
        """Write an event and return its `seq`. `payload` is any JSON; `body` is what went over the wire."""
        return self.append(
            event.type, event.actor, turn=turn, attrs=event.attrs, causes=causes, payload=payload, body=body
        )

    def append(
        self,
        type: str,
        actor: str,
        *,
        turn: int,
        attrs: Mapping[str, Json] | None = None,
        causes: Iterable[int] = (),
        payload: Json = None,
        body: str | bytes | None = None,
    ) -> int:
        """Write an event from its raw parts. Outside this package, use `write`.

        The `bytes` of a `net.*` event are a download, which has to replay as it came, so they lose
        known values and key shapes only, and not all that looks random.
        """
        attrs = self._redactor.json(jsonio.storable(dict(attrs or {})))
        if type == "run.start":
            attrs = attrs | {"format": attrs.get("format") or layout.FORMAT}
        content = (
            self._redact_body(type, body)
            if body is not None
            else self._redactor.json(jsonio.storable(payload))
        )
        redacted = self._redactions.enter(f"event:{self.count}", _text(attrs), _text(content))
        with self._writing():
            event = _present(
                seq=self.count,
                ts=self._timestamp(),
                mono_us=self._microseconds() - self._started,
                turn=turn,
                type=type,
                actor=actor,
                causes=list(causes) or None,
                attrs=attrs or None,
                payload=None if content is None else self._payloads.put(content, wire=body is not None),
                redacted=redacted or None,
            )
            self._write_line(jsonio.dumps(event) + b"\n")
        self.count += 1
        return self.count - 1

    def saw_version(self, version: str) -> None:
        """Keep the agent's own version for the sealed manifest. The first one counts."""
        self._manifest["adapter"].setdefault("harness_version", self._redactor.text(version))

    def seal(self, exit_code: int | None) -> None:
        """Finish the trace. `exit_code` is None for a run that was abandoned. A second call does nothing."""
        if self._log.closed:
            return
        blobs = len(self._payloads.blobs)
        manifest = self._manifest | _present(
            ended_at=self._timestamp(),
            counts={"events": self.count, "blobs": blobs},
            redaction=self._redactions.summary(self._redactor.policy),
            exit_code=exit_code,
            integrity={"events_sha256": self._digest.hexdigest(), "blob_count": blobs},
        )
        with self._writing(), self._log:
            self._payloads.close()
            write_document(self.dir / layout.REDACTIONS, self._redactions.document(self._redactor.policy))
            write_document(self.dir / layout.MANIFEST, manifest)

    def _timestamp(self) -> str:
        return timestamp(self._clock() if self._clock else None)

    def _microseconds(self) -> int:
        return round(self._clock().timestamp() * 1e6) if self._clock else time.monotonic_ns() // 1000

    def _create(self, draft: Path) -> None:
        """Build the run's folder under a temporary name, so that no reader sees it half made."""
        draft.mkdir(0o700)
        (draft / layout.BLOBS).mkdir(0o700)
        write_document(draft / layout.MANIFEST, self._manifest)
        self._log = files.create(draft / layout.EVENTS)
        files.try_lock(self._log)
        draft.rename(self.dir)

    def _redact_body(self, type: str, body: str | bytes) -> str:
        if isinstance(body, str):
            return encode_body(self._redactor.body(body))
        if type.startswith("net."):
            return encode_body(self._redactor.binary(body))
        try:
            text = body.decode()
        except UnicodeDecodeError:
            text = self._redactor.body(body.decode(errors="surrogateescape"))
            return encode_body(text.encode(errors="surrogateescape"))
        return self._redact_body(type, text)

    def _write_line(self, line: bytes) -> None:
        if len(line) > layout.MAX_LINE:
            raise OrcaError(f"an event of {len(line):,} bytes is past the limit of {layout.MAX_LINE:,}")
        try:
            files.write_all(self._log, line)
        except OSError:
            self._log.truncate(self._size)  # or half a line would spoil the next one too
            raise
        self._digest.update(line)
        self._size += len(line)

    def _writing(self) -> AbstractContextManager[None]:
        return files.failing_as(f"write the trace of {self.run_id}")


def write_document(path: Path, value: Json) -> None:
    """Write one of a run's JSON files, atomically."""
    files.replace(path, jsonio.dumps(value, indent=2) + b"\n")


def _present(**fields: Json) -> dict[str, Json]:
    return {name: value for name, value in fields.items() if value is not None}


def _text(value: Json) -> str:
    return value if isinstance(value, str) else jsonio.dumps(value).decode()


def _platform() -> dict[str, str]:
    machine = os.uname().machine
    return {"os": sys.platform, "arch": _ARCHITECTURES.get(machine, machine), "node": "none"}


class RedactionCounts:
    """Builds `redactions.json`: one record for each secret, with where it first appeared and how often."""

    def __init__(self) -> None:
        self._records: dict[str, dict[str, Json]] = {}

    def enter(self, place: str, *texts: str) -> list[str]:
        """Count the placeholders in redacted `texts`. Returns the identifiers of those that are new."""
        found = {match[0]: match for text in texts for match in PLACEHOLDER.finditer(text)}
        new = []
        for placeholder, match in found.items():
            if placeholder not in self._records:
                new.append(f"{place}:{match['hash']}")
                record = {"rule": match["kind"], "identifier": new[-1], "placeholder": placeholder}
                self._records[placeholder] = record | {"count": 0}
            self._records[placeholder]["count"] += 1
        return new

    def document(self, policy: int) -> dict[str, Json]:
        """The content of `redactions.json`."""
        return {"policy_version": policy, "records": list(self._records.values())}

    def summary(self, policy: int) -> dict[str, Json]:
        fired = Counter(record["rule"] for record in self._records.values())
        return {"policy_version": policy, "rules_fired": dict(fired)}
