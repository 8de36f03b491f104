"""Import the logs that agents keep of their own conversations, and revive them."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypedDict

from orca.api.running import Running
from orca.api.sharing import File
from orca.base.errors import OrcaError
from orca.base.log import Log
from orca.base.options import Options
from orca.base.words import count, excerpt, some

if TYPE_CHECKING:
    from orca.revive.revival import Source
    from orca.share.log_import import Imported
    from orca.trace.reader import Trace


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


class Revived(TypedDict):
    """`fromTurn` is the first turn that is not faithful. `notes` are differences that no tool showed."""

    runId: str
    runDir: str
    logRunId: str
    base: str | None
    baseFrom: str | None
    faithful: bool
    fromTurn: int | None
    reasons: list[str]
    notes: list[str]
    checked: int


class Logs(Running):
    """`import` of logs, and `revive`."""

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

    def revive(
        self, source: File = "last", options: Options | None = None, *, base: str | None = None
    ) -> Revived:
        """Make a recording of an imported run, or of a log's file. It needs no key and no network."""
        from orca.revive.revival import revive
        from orca.trace.reader import Trace

        found = self._source(os.fspath(source))
        outcome, verdict, start = revive(
            self._store, found, options or Options(), base, self._execute, self._log
        )
        for note in verdict.notes:
            self._log(Log("info", "revive.note", f"note: {note}"))
        for reason in verdict.reasons:
            self._log(Log("warn", "revive.reason", reason))
        then, now = found.header.version, Trace(outcome.dir).manifest.adapter.harness_version
        if verdict.reasons and now and then and now != then:
            message = f"the log is of version {then[:40]} of the agent, and this run of {now}"
            self._log(
                Log("info", "revive.version", message, "`orca image build AGENT@VERSION` makes an --image")
            )
        return Revived(
            runId=outcome.run_id,
            runDir=str(outcome.dir),
            logRunId=found.run_id,
            base=verdict.base,
            baseFrom=start.base_from,
            faithful=not verdict.reasons,
            fromTurn=verdict.from_turn,
            reasons=verdict.reasons,
            notes=verdict.notes,
            checked=verdict.checked,
        )

    def _source(self, name: str) -> "Source":
        """Read the log itself where that is allowed, since its run lacks the values that were redacted."""
        from orca.logs import open_log
        from orca.logs.stored import read_run
        from orca.permissions import grants
        from orca.revive.revival import Source
        from orca.share.log_import import was_scrubbed
        from orca.trace.layout import RUN_ID
        from orca.trace.notes import ImportedLog

        def stored(trace: "Trace") -> Source:
            own, skipped = grants.lookup(trace.dir) is not None, trace.of(ImportedLog)[-1].skipped
            header, steps = read_run(trace)
            return Source(trace.run_id, trace.manifest.adapter.id, header, steps, own, sum(skipped.values()))

        if name == "last":  # the newest imported run, and not an earlier revival
            runs = (self._store.open(run.run_id) for run in self._store.runs() if not run.parent_run)
            name = next((run.run_id for run in runs if run.of(ImportedLog)), "")
            if not name:
                raise OrcaError("this project has no imported log", "run `orca import --all` first")
        if RUN_ID.fullmatch(name):
            trace = self._store.open(name)
            if not (notes := trace.of(ImportedLog)):
                raise OrcaError(
                    f"{name} was not read from a log", f"`orca replay {name}` runs a recording again"
                )
            name = notes[-1].path
            if grants.lookup(trace.dir) is None or was_scrubbed(trace) or not Path(name).is_file():
                return stored(trace)
        trace = self._store.open(self.import_log(name)["runId"])
        if was_scrubbed(trace):
            return stored(trace)
        log = open_log(self.cwd / name)
        steps = list(log.steps())
        return Source(trace.run_id, log.ADAPTER.id, log.header, steps, log.is_own, log.skipped.total())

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
