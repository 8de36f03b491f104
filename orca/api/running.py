"""Record a run, replay it or fork it, here or with an agent on another machine."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from orca.api.base import Base
from orca.base.dirs import cache_dir
from orca.base.errors import UsageError
from orca.base.log import Log
from orca.base.options import Options
from orca.permissions import defaults, grants
from orca.run.results import Recorded, Replayed

if TYPE_CHECKING:
    from orca.run.plan import Plan, RunResult


class Attached(Recorded):
    """A finished `attach`. `exitCode` is 1 if a replay had to refuse a request."""

    proxyUrl: str
    reused: int
    unmatched: int


class Running(Base):
    """`record`, `replay` and `attach`."""

    def record(
        self, agent: str | None = None, args: Sequence[str] = (), options: Options | None = None
    ) -> Recorded:
        """Run an agent in the project folder, in a sandbox, and record it."""
        from orca.run.record import plan_recording, warnings_about

        options = options or Options()
        if stored := defaults.for_recording(self._store.project, options):
            names = ", ".join(map(defaults.flag_name, stored))
            self._log(Log("info", "config.used", f"using your defaults for {names}"))
        plan = plan_recording(
            self._store,
            agent if agent or args else stored.get("agent"),
            args,
            grants.filled_in(options, stored),
        )
        outcome = self._execute(plan)
        warnings = list(warnings_about(plan, outcome))
        for warning in warnings:
            self._log(warning)
        earlier, self._recovery_warnings = self._recovery_warnings, []
        events = [*earlier, *outcome.warnings, *(warning.event for warning in warnings)]
        return Recorded(
            runId=outcome.run_id,
            runDir=str(outcome.dir),
            events=outcome.events,
            modelExchanges=outcome.exchanges,
            exitCode=outcome.exit.code if outcome.exit else 1,
            warnings=list(dict.fromkeys(events)),
        )

    def replay(
        self,
        run: str = "last",
        options: Options | None = None,
        *,
        from_seq: int | None = None,
        model: str | None = None,
        prompt: str | None = None,
        with_files: Mapping[str, str | Path] | None = None,
        loose: bool = False,
        strict: bool = False,
        lenient: bool = False,
        in_place: bool = False,
        worktree: bool = False,
        trace: bool = True,
        ignore_changes: Sequence[str] = (),
    ) -> Replayed:
        """Replay a run offline, or fork it: replay it up to `from_seq`, and then go live.

        A fork can change the `model`, say a `prompt`, and put in `with_files`, from workdir path to source.
        """
        from orca.replay.stored_run import StoredRun
        from orca.run.changes import Changes
        from orca.run.fork import going_live
        from orca.run.replay import check_replayable, ignored_changes, plan_rerun
        from orca.run.summary import summarize
        from orca.workspace.scratch import remove_tree

        changes = Changes.read(prompt, with_files or {}, self._store.project)
        fork = from_seq is not None or model is not None or bool(changes)
        if in_place and worktree:
            raise UsageError("--in-place and --worktree exclude each other", "drop one of the two")
        if options and options.fast and (in_place or not fork):
            problem = (
                "would overwrite your own files" if fork else "is for forks: a replay checks every command"
            )
            raise UsageError(f"--fast {problem}", "drop --fast")
        if not trace and (fork or loose):
            raise UsageError("--no-trace would throw away live calls", "drop --no-trace")
        if model is not None and not (model := model.strip()):
            raise UsageError("--model is empty", "name a model, or drop --model")
        options, parent = options or Options(), StoredRun.open(self._store.resolve(run))
        ignore_changes = ignored_changes(self._store, parent, options, ignore_changes)
        if run == "last" and parent.trace.manifest.fork_point is not None:
            message = f"`last` is {parent.trace.run_id}, a fork of {parent.trace.manifest.parent_run}"
            self._log(Log("info", "replay.last", message))
        check_replayable(parent.trace, self._log, whole=not fork)
        plan = plan_rerun(self._store, parent, options, self._log, in_place=in_place)
        if fork or loose:
            plan = going_live(
                plan,
                self._log,
                loose=loose,
                fork=fork,
                from_seq=from_seq,
                model=model,
                login=True,
                changes=changes,
            )
        if worktree:
            plan = replace(plan, kept_folder=cache_dir() / "worktrees" / plan.run_id)
        try:
            result = summarize(
                plan, self._execute(plan), self._log, strict=strict, lenient=lenient, ignore=ignore_changes
            )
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
        from orca.run.plan import CallerStreams

        io = CallerStreams(self._log, self._output, self._interactive)
        try:
            outcome = asyncio.run(execute(plan, io))
        except KeyboardInterrupt:
            began = (self._store.runs_dir / plan.run_id).exists()
            when = f"; the trace so far is {plan.run_id}" if began else " before the agent started"
            self._log(Log("info", "run.interrupted", f"interrupted{when}"))
            raise
        if error := outcome.error:
            kept = f"the trace so far is {outcome.run_id}"
            error.hint = f"{error.hint}; {kept}" if error.hint else kept
            raise error
        return outcome

    def attach(
        self,
        on_ready: Callable[[str], None],
        agent: str | None = None,
        options: Options | None = None,
        *,
        replay: str | None = None,
        loose: bool = False,
        bind: str = "127.0.0.1",
        advertise: str | None = None,
        port: int = 0,
        remote_ca_path: str = "/tmp/orca-ca.crt",
        until: threading.Event | None = None,
    ) -> Attached:
        """Hold the proxy open until Ctrl-C, `until` or the time-out. This is no sandbox.

        `on_ready` gets the lines to run in the agent's shell. They hold the run's token.
        """
        import asyncio

        from orca.run.attach import hold_open, listen_for_agent, plan_attach
        from orca.run.plan import CallerStreams
        from orca.run.record import warnings_about
        from orca.trace.events import ErrorEvent
        from orca.trace.reader import Trace

        plan = plan_attach(self._store, agent, replay, loose, options or Options(), self._log)
        listening, io = listen_for_agent(bind, advertise, port), CallerStreams(self._log, self._output)
        with listening.listener:
            outcome = asyncio.run(
                hold_open(plan, io, listening, remote_ca_path, on_ready, until or threading.Event())
            )
        if outcome.error:
            raise outcome.error
        warnings = [] if replay else list(warnings_about(plan, outcome))
        if outcome.due and not outcome.went_live:
            message = f"the agent never made {len(outcome.due)} of the recording's requests"
            warnings.append(Log("warn", "replay.incomplete", message))
        if replay and outcome.blocked:
            warnings.append(Log("warn", "net.blocked", f"refused: {', '.join(outcome.blocked[:10])}"))
        for warning in warnings:
            self._log(warning)
        unmatched = sum(event.rule == "replay_unmatched" for event in Trace(outcome.dir).of(ErrorEvent))
        return Attached(
            runId=outcome.run_id,
            runDir=str(outcome.dir),
            events=outcome.events,
            modelExchanges=outcome.exchanges,
            exitCode=int(bool(replay and outcome.halt)),
            warnings=[warning.event for warning in warnings],
            proxyUrl=f"http://{listening.endpoint}",
            reused=len(outcome.reused),
            unmatched=unmatched,
        )
