"""Replay many runs side by side. One that fails, or cannot start, does not affect the others."""

import asyncio
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from orca.base.errors import OrcaError, UsageError
from orca.base.log import Log, OnLog
from orca.base.options import Options
from orca.capture.capture import CaptureContext
from orca.permissions import grants
from orca.replay.stored_run import StoredRun
from orca.run.last_lines import OutputTail, cause_of
from orca.run.loop import execute
from orca.run.option_checks import check_options
from orca.run.plan import CallerStreams
from orca.run.replay import check_replayable, ignored_changes, plan_rerun
from orca.run.results import ReplayRow
from orca.run.summary import summarize
from orca.trace.layout import RUN_ID
from orca.trace.reader import Trace
from orca.trace.store import Store
from orca.workspace.scratch import remove_tree


def expand(names: Sequence[str], base: Path) -> list[str]:
    """Each run and bundle once, with each folder replaced by the bundles under it."""
    if not names:
        raise UsageError("no run is named", "name runs, bundles or a folder of bundles")
    return list(dict.fromkeys(found for name in names for found in _named_by(name, base)))


def _named_by(name: str, base: Path) -> Iterator[str]:
    if _is_run(name) or (base / name).is_file():
        yield str(Path(name))
        return
    folder = base / name
    if not (name and folder.is_dir()):
        raise UsageError(f"there is no bundle or folder {name}", "check the path")
    inside = sorted(path.relative_to(folder) for path in folder.rglob("*.[zZ][iI][pP]") if not path.is_dir())
    bundles = [path for path in inside if not any(part.startswith(".") for part in path.parts)]
    if not bundles:  # a CI job must not pass because its bundles have moved
        raise UsageError(f"there is no .zip file in {name}", "make one with `orca export --format bundle`")
    yield from (str(name / path) for path in bundles)


def _is_run(name: str) -> bool:
    return name == "last" or bool(RUN_ID.fullmatch(name))


@dataclass(frozen=True, kw_only=True)
class Batch:
    """The settings that all the replays share."""

    store: Store
    options: Options
    log: OnLog
    import_bundle: Callable[[str], str]
    strict: bool
    lenient: bool
    keep_traces: bool
    ignore_changes: Sequence[str]

    async def run(self, names: Sequence[str], jobs: int) -> list[ReplayRow]:
        """A row for each name, in order."""
        check_options(self.options, self.store.project)  # so that a bad flag is refused once
        last = self.store.resolve("last").name if "last" in names else ""  # an import would change it
        slots, importing, done = asyncio.Semaphore(jobs), asyncio.Lock(), 0

        async def one(name: str) -> ReplayRow:
            nonlocal done
            async with slots:
                row = ReplayRow(name=name, verdict="error", reasons=[], details="", wallMs=0)
                began = time.monotonic()
                try:
                    run = last if name == "last" else name
                    if not _is_run(name):
                        async with importing:  # two bundles may hold the same run
                            run = await asyncio.to_thread(self.import_bundle, name)
                    await self._replay(run, row)
                except OrcaError as error:
                    row["reasons"], row["details"] = [error.message], error.hint or ""
                row["wallMs"] = round((time.monotonic() - began) * 1000)
            done += 1
            self.log(Log("info", "replay.row", f"[{done}/{len(names)}] {name}: {row['verdict']}"))
            return row

        return await asyncio.gather(*map(one, names))

    async def _replay(self, run: str, row: ReplayRow) -> None:
        """Replay one run and fill in its row. Its messages go there, since they would mix on a terminal."""
        said, tail = list[str](), OutputTail()

        def log(entry: Log) -> None:
            self.log(entry._replace(level="debug", message=f"{row['name']}: {entry.message}"))
            if entry.level != "debug" and entry.event not in ("replay.reason", "replay.stranger"):
                said.append(entry.message.strip())

        async def afterwards(context: CaptureContext) -> None:
            tail.record(context)

        parent = await asyncio.to_thread(StoredRun.open, self.store.resolve(run))
        ignore = ignored_changes(self.store, parent, self.options, self.ignore_changes)
        check_replayable(parent.trace, log)
        plan = replace(plan_rerun(self.store, parent, self.options, log), afterwards=afterwards)
        try:
            outcome = await execute(plan, CallerStreams(log, tail.add))
            if error := outcome.error:
                kept = f"the trace so far is {plan.run_id}" if self.keep_traces else None
                raise OrcaError(error.message, "; ".join(filter(None, (error.hint, kept))))
            result = await asyncio.to_thread(
                summarize, plan, outcome, log, strict=self.strict, lenient=self.lenient, ignore=ignore
            )
            if result["reasons"]:
                said += cause_of(Trace(outcome.dir)).splitlines()
        finally:
            if not self.keep_traces:
                remove_tree(self.store.runs_dir / plan.run_id)
                grants.forget(plan.run_id)
        if not self.keep_traces:
            del result["traceRunId"]
        row["verdict"], row["reasons"] = "fail" if result["reasons"] else "pass", result["reasons"]
        row["details"], row["replay"] = "\n".join(said), result
