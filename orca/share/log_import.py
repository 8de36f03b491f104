"""Add an agent's own log to a store as a run. Importing it again makes no copy."""

import os
from functools import cached_property
from hashlib import sha256
from itertools import chain
from pathlib import Path
from typing import Literal, NamedTuple

from orca.base.errors import OrcaError
from orca.logs.log import AgentLog
from orca.logs.stored import size_of, write_run
from orca.permissions import grants
from orca.redact.names import is_secret_name
from orca.redact.redactor import Redactor
from orca.share.staging import empty_area, staging, swap
from orca.trace.notes import ImportedLog
from orca.trace.reader import Trace
from orca.trace.store import Store
from orca.workspace.ignored.secrets import secret_values, secrets_of
from orca.workspace.ignored.survey import survey

Status = Literal["new", "updated", "unchanged"]


class Imported(NamedTuple):
    trace: Trace
    status: Status


class LogImporter:
    """Imports logs into one project's store."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def add(self, log: AgentLog) -> Imported:
        """Import a log, in place of its earlier run if it has grown since."""
        # A stranger's log can claim any session, so it is known by its path.
        name = f"{log.ADAPTER.id}\0{log.path.name if log.is_own else log.path}"
        run_id = f"run_{sha256(os.fsencode(name)).hexdigest()[:12]}"
        run_dir = self._store.runs_dir / run_id
        with staging(self._store) as area:
            if existed := os.path.lexists(run_dir):
                earlier = self._store.open(run_id)
                is_same = [note.bytes for note in earlier.of(ImportedLog)] == [size_of(log)]
                is_foreign = log.is_own and grants.lookup(run_dir) is None  # it came with a copy of `.orca`
                if is_same and (was_scrubbed(earlier) or not is_foreign):
                    return Imported(earlier, "unchanged")
                if was_scrubbed(earlier):
                    message = f"{log.path} has grown, but importing it again would undo the scrub of {run_id}"
                    raise OrcaError(message, f"delete {run_dir}, import the log, and scrub it again")
            draft = Store(area)
            write_run(log, draft, run_id, self._redactor(log))
            if existed:
                swap(run_dir, draft.runs_dir / run_id, area)
            else:
                (draft.runs_dir / run_id).rename(run_dir)
            if log.is_own:
                grants.remember(run_dir, {})
            empty_area(area)
        return Imported(Trace(run_dir), "updated" if existed else "new")

    def _redactor(self, log: AgentLog) -> Redactor:
        redactor = Redactor(workdir=log.header.cwd)
        for value in self._secrets:
            redactor.know(value, "env")
        return redactor

    @cached_property
    def _secrets(self) -> list[str]:
        return secrets_within_reach(self._store.project)


def secrets_within_reach(project: Path) -> list[str]:
    """The agent ran outside a sandbox, so its log may hold any of the user's variables."""
    variables = (
        secrets_of(name, value)
        for name, value in os.environ.items()
        if is_secret_name(name, sure=True) or (value[:1] != "/" and (is_secret_name(name) or "://" in value))
    )
    return [*chain.from_iterable(variables), *secret_values(project, survey(project).secrets)]


def was_scrubbed(trace: Trace) -> bool:
    """Whether the user removed text from the run, which its log still holds."""
    return any(record.get("rule") == "scrub" for record in trace.redactions())
