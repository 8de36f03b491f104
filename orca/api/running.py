"""Record a run, replay it, fork it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from orca.api.base import Base
from orca.base.dirs import cache_dir
from orca.base.errors import UsageError
from orca.base.log import Log
from orca.base.options import Options
from orca.run.results import Recorded, Replayed

if TYPE_CHECKING:
    from orca.run.plan import CallerStreams, Plan, RunResult


class Running(Base):
    """`record` and `replay`."""

    def record(
        self, agent: str | None = None, args: Sequence[str] = (), options: Options | None = None
    ) -> Recorded:
        """Run an agent in the project folder, in a sandbox, and record it."""
        from orca.run.record import plan_recording, warnings_about

        plan = plan_recording(self._store, agent, args, options or Options())
        outcome = self._execute(plan)
        warnings = list(warnings_about(plan, outcome))
        for warning in warnings:
            self._log(warning)
        return Recorded(
            runId=outcome.run_id,
            runDir=str(outcome.dir),
            events=outcome.events,
            modelExchanges=outcome.exchanges,
            exitCode=outcome.exit.code if outcome.exit else 1,
            warnings=[warning.event for warning in warnings],
        )

    def replay(
        self,
        run: str = "last",
        options: Options | None = None,
        *,
        from_seq: int | None = None,
        model: str | None = None,
        loose: bool = False,
        strict: bool = False,
        in_place: bool = False,
        worktree: bool = False,
        trace: bool = True,
        ignore_changes: Sequence[str] = (),
    ) -> Replayed:
        """Replay a run offline. With `from_seq` or `model`, fork it: replay up to there, then go live."""
        from orca.permissions import grants
        from orca.replay.stored_run import StoredRun
        from orca.run.fork import going_live
        from orca.run.replay import check_replayable, plan_rerun
        from orca.run.summary import summarize
        from orca.workspace.scratch import remove_tree

        fork = from_seq is not None or model is not None
        if in_place and worktree:
            raise UsageError("--in-place and --worktree exclude each other", "drop one of the two")
        if not trace and (fork or loose):
            raise UsageError("--no-trace would throw away live calls", "drop --no-trace")
        if model is not None and not (model := model.strip()):
            raise UsageError("--model is empty", "name a model, or drop --model")
        if ignore_changes:
            from orca.base.globs import typed_globs

            ignore_changes = typed_globs(ignore_changes, "--ignore-changes")
        parent = StoredRun.open(self._store.resolve(run))
        if run == "last" and parent.trace.manifest.fork_point is not None:
            message = f"`last` is {parent.trace.run_id}, a fork of {parent.trace.manifest.parent_run}"
            self._log(Log("info", "replay.last", message))
        check_replayable(parent.trace, self._log)
        plan = plan_rerun(self._store, parent, options or Options(), self._log, in_place=in_place)
        if fork or loose:
            plan = going_live(plan, self._log, loose=loose, fork=fork, from_seq=from_seq, model=model)
        if worktree:
            plan = replace(plan, kept_folder=cache_dir() / "worktrees" / plan.run_id)
        try:
            result = summarize(plan, self._execute(plan), self._log, strict=strict, ignore=ignore_changes)
        finally:
            if not trace:
                remove_tree(self._store.runs_dir / plan.run_id)
                grants.forget(plan.run_id)
        if not trace:
            del result["traceRunId"]
        return result

    def _execute(self, plan: "Plan") -> "RunResult":
        import asyncio

        from orca.run.loop import execute

        try:
            outcome = asyncio.run(execute(plan, self._io()))
        except KeyboardInterrupt:
            began = (self._store.runs_dir / plan.run_id).exists()
            when = f"; the trace so far is {plan.run_id}" if began else " before the agent started"
            self._log(Log("info", "run.interrupted", f"interrupted{when}"))
            raise
        if error := outcome.error:
            kept = f"the trace so far is {outcome.run_id}"
            kept += f", and the files are in {plan.kept_folder}" if plan.kept_folder else ""
            error.hint = f"{error.hint}; {kept}" if error.hint else kept
            raise error
        return outcome

    def _io(self) -> "CallerStreams":
        from orca.run.plan import CallerStreams

        return CallerStreams(self._log, self._output, self._interactive)
