"""What travels between a client and its workers: runs as bundles, and answers as JSON that is validated."""

import tempfile
from pathlib import Path
from typing import Annotated, Any, cast, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, create_model

from orca.base.errors import OrcaError, SandboxError, UsageError
from orca.base.log import Log
from orca.compare.jobs import Job, Row, Verdict, key_of
from orca.share.exporting import export_bundle
from orca.share.importing import Imported, import_bundle
from orca.trace.files import failing_as
from orca.trace.store import Store

MAX_BUNDLE = 1 << 30
MAX_LOGS = 100

Sent = tuple[str, bytes]
"""An `WorkerAnswer` as JSON, and the fork's bundle if there is one."""

_ERRORS = {kind.exit_code: kind for kind in (UsageError, SandboxError)}
_Dollars = Annotated[float, Field(ge=0, allow_inf_nan=False)]
_FIELDS: dict[str, Any] = {
    name: (kind, ... if name in Row.__required_keys__ else None)
    for name, kind in (get_type_hints(Row) | {"cost": _Dollars | None}).items()
}
# pydantic cannot check a `typing.TypedDict` before Python 3.12.
_Row = create_model("Row", __config__=ConfigDict(strict=True), **_FIELDS)


class Refusal(BaseModel):
    """Why a worker could not do the work. Nothing was spent, so another worker may try."""

    message: str
    hint: str | None = None
    exit_code: int = 1

    def error(self, worker: str) -> OrcaError:
        """Rebuild the worker's error, with the same exit code."""
        return _ERRORS.get(self.exit_code, OrcaError)(f"worker {worker}: {self.message}", self.hint)


class WorkerAnswer(BaseModel):
    """A baseline's `verdict`, a fork's `row`, or a refusal. A refusal's `row` is used if all refuse."""

    worker: str
    logs: list[Log] = Field([], max_length=MAX_LOGS)
    refusal: Refusal | None = None
    verdict: Verdict | None = None
    row: dict[str, Any] | None = None

    def row_for(self, job: Job) -> Row:
        """Validate the row and return it. Raises ValueError if it is malformed or belongs to another job."""
        row = cast(Row, _Row.model_validate(self.row).model_dump(exclude_unset=True))
        if (key_of(row), row["runId"], row["forkPoint"]) != (job.key, job.task.run, job.task.from_seq):
            raise ValueError("it is the row of another fork")
        if job.variant.model not in (None, row["model"]):
            raise ValueError("it is the row of another model")
        row["worker"] = self.worker
        return row


def pack(store: Store, run: str) -> bytes:
    """Export a run as a bundle in memory."""
    with failing_as(f"pack {run}"), tempfile.TemporaryDirectory(prefix="orca-") as folder:
        path = Path(folder, f"{run}.orca.zip")
        export_bundle(store.open(run), path, None)
        if path.stat().st_size > MAX_BUNDLE:
            message = f"the bundle of {run} is over {MAX_BUNDLE >> 30} GiB, the most that runners carry"
            raise OrcaError(message, "compare it without --scheduler")
        return path.read_bytes()


def unpack(store: Store, bundle: bytes) -> Imported:
    """Import a bundle. Like any imported run, it gets no grants."""
    with failing_as("unpack a bundle"), tempfile.NamedTemporaryFile(prefix="orca-", suffix=".zip") as file:
        file.write(bundle)
        file.flush()
        return import_bundle(store, Path(file.name), None)
