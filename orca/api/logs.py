"""Import the logs that agents keep of their own conversations."""

from typing import TYPE_CHECKING, Literal, TypedDict

from orca.api.base import Base
from orca.api.sharing import File
from orca.base.errors import OrcaError
from orca.base.log import Log
from orca.base.words import count, excerpt, some

if TYPE_CHECKING:
    from orca.share.log_import import Imported


class ImportedLogRun(TypedDict):
    """`skipped` counts the lines that could not be used, by reason. `unknown` is what the log cannot tell."""

    runId: str
    runDir: str
    log: str
    status: Literal["new", "updated", "unchanged"]
    agent: str
    agentVersion: str | None
    createdAt: str
    prompt: str
    turns: int
    skipped: dict[str, int]
    unknown: list[str]


class ImportedLogs(TypedDict):
    """`failed` has the reason for each log that could not be imported, by its path."""

    runs: list[ImportedLogRun]
    failed: dict[str, str]


class Logs(Base):
    """`import` of logs."""

    def import_log(self, file: File) -> ImportedLogRun:
        """Read a log of Claude Code or Codex into a run. Nothing is run."""
        from orca.logs import open_log
        from orca.share.log_import import LogImporter

        return self._described(LogImporter(self._store).add(open_log(self.cwd / file)))

    def import_logs(self) -> ImportedLogs:
        """Import all of the user's logs of this project, oldest first. Repeating it makes no copies."""
        from orca.logs import logs_of
        from orca.share.log_import import LogImporter

        importer, result = LogImporter(self._store), ImportedLogs(runs=[], failed={})
        for log in sorted(logs_of(self.cwd), key=lambda log: log.header.time):
            self._log(Log("debug", "import.log", f"reading {log.path}"))
            try:
                result["runs"].append(self._described(importer.add(log)))
            except (OrcaError, OSError) as error:
                result["failed"][str(log.path)] = str(error)
                hint = error.hint if isinstance(error, OrcaError) else None
                self._log(Log("warn", "import.failed", f"{log.path.name} was not imported: {error}", hint))
        return result

    def _described(self, imported: "Imported") -> ImportedLogRun:
        from orca.trace.notes import ImportedLog, TypedInput

        trace = imported.trace
        note, agent = trace.of(ImportedLog)[-1], trace.manifest.adapter
        if note.skipped and imported.status != "unchanged":
            kinds = some([f"{reason} ({number})" for reason, number in note.skipped.items()], 5)
            lines = count(sum(note.skipped.values()), "line")
            self._log(
                Log("warn", "import.skipped", f"{trace.run_id} goes without {lines} of its log: {kinds}")
            )
        return ImportedLogRun(
            runId=trace.run_id,
            runDir=str(trace.dir),
            log=note.path,
            status=imported.status,
            agent=agent.id,
            agentVersion=agent.harness_version,
            createdAt=trace.manifest.created_at,
            prompt=next((excerpt(typed.line) for typed in trace.of(TypedInput)), ""),
            turns=trace.turns,
            skipped=note.skipped,
            unknown=note.unknown,
        )
