"""Plan a revival, run it, and judge it."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from orca.base.errors import OrcaError, UsageError
from orca.base.globs import CACHES, matcher
from orca.base.log import Log, OnLog
from orca.base.options import Options
from orca.base.words import count, excerpt, some
from orca.capture.capture import CaptureContext
from orca.logs.log import Header, Step
from orca.permissions import defaults, grants
from orca.record.flow import ModelFlow
from orca.revive.agents import DRIVERS
from orca.revive.check import Check, Reason
from orca.revive.replies import LoggedReplies
from orca.revive.start import StartingFiles
from orca.run.option_checks import check_options
from orca.run.plan import Plan, RunResult
from orca.share.log_import import secrets_within_reach
from orca.trace.notes import RevivedLog
from orca.trace.store import Store
from orca.workspace.scratch import remove_tree
from orca.workspace.stage import Stage, check_workdir

_DEFAULTS = ("image", "runtime", "mount", "env", "memory", "cpus", "pids", "disk", "timeout", "keep_limit")
"""The project's defaults that a revival takes. None of them opens the network."""
_MAX_LISTED = 20


@dataclass(frozen=True)
class Source:
    """A conversation to revive. `run_id` is that of its imported run."""

    run_id: str
    agent: str
    header: Header
    steps: Sequence[Step]
    own: bool
    skipped: int
    """How many of the log's lines could not be used."""


class _Result(NamedTuple):
    outcome: RunResult
    verdict: RevivedLog
    first_sights: dict[bytes, str | None]


class Attempt:
    """One run of the agent on a log. It is the `Revival` of a `Plan`."""

    def __init__(self, source: Source, start: StartingFiles, project: Path) -> None:
        driver = DRIVERS[source.agent]
        self.own = source.own
        self.secrets: Sequence[str] = [
            *secrets_within_reach(project),
            *(value for step in source.steps for value in step.secrets),
        ]
        self.check = Check(driver, source.steps, source.header.cwd)
        self.replies = LoggedReplies(driver, source.steps, self.check)
        self.verdict: RevivedLog | None = None
        """Set once the agent has ended."""
        self._source, self._start = source, start

    def stage(self, scratch: Path, setup: Path | None) -> Stage:
        return self._start.stage(scratch, setup)

    def next_arguments(self) -> list[str] | None:
        return self.replies.next_arguments()

    async def answer(self, context: CaptureContext, flow: ModelFlow) -> None:
        await self.replies.answer(context, flow)

    async def judge(self, context: CaptureContext) -> None:
        """Write the verdict into the trace."""
        redact = context.recorder.redactor.text
        self.replies.finish()
        self.check.finish(redact)
        skipped = matcher([*CACHES, *context.adapter.state_files])
        ending = await asyncio.to_thread(
            self._start.ending, context.folder, skipped, self.check.bindings.as_recorded
        )
        differing = (
            Reason(
                self.replies.turn_at(time),
                f"{excerpt(path)} ends up other than the conversation left it in your project",
            )
            for path, time in ending.differing.items()
        )
        notes = [*self._start.notes, *self.replies.notes]
        if self._source.skipped:
            notes.append(f"{count(self._source.skipped, 'line')} of the log could not be used")
        if ending.unconfirmed:
            notes.append(f"no file or commit of the project confirms the final {some(ending.unconfirmed)}")
        reasons = sorted([*self.check.reasons, *differing], key=lambda reason: reason.turn)
        reasons[:0] = [Reason(0, doubt) for doubt in self._start.doubts]
        self.verdict = RevivedLog(
            log_run=self._source.run_id,
            base=self._start.base,
            from_turn=reasons[0].turn if reasons else None,
            reasons=_listed([redact(f"turn {turn}: {text}" if turn else text) for turn, text in reasons]),
            notes=_listed([redact(note) for note in notes]),
            checked=self.check.checked,
        )
        context.recorder.write(self.verdict)


def revive(
    store: Store,
    source: Source,
    options: Options,
    base: str | None,
    execute: Callable[[Plan], RunResult],
    log: OnLog,
) -> tuple[RunResult, RevivedLog, StartingFiles]:
    """Run the agent on the log. If it is not faithful and another start is likely, try that too."""
    if not (options.sandbox and options.fs):
        raise UsageError("a revival needs the sandbox and its snapshots", "drop --no-sandbox and --no-fs")
    if source.agent not in DRIVERS or not any(step.reply and not step.thread for step in source.steps):
        raise OrcaError(f"{source.run_id} holds no reply of the model's, so there is nothing to revive")
    check_workdir(store.project)
    if source.own:
        stored = defaults.for_recording(store.project, options)
        options = grants.filled_in(options, {name: stored[name] for name in _DEFAULTS if name in stored})
    else:
        message = (
            "this is a stranger's log: it gets the files of one commit, and none of your history or settings"
        )
        log(Log("info", "revive.stranger", message, "a log is your own inside your agent's folder of logs"))
    start = StartingFiles(store.project, source.header, source.steps, own=source.own, base=base)
    run = partial(_attempt, store, source, start, check_options(options, store.project), execute)
    best = run()

    def again(why: str) -> _Result:
        log(Log("info", "revive.again", f"trying another start, {why}"))
        worse, better = sorted([run(), best], key=_quality)
        remove_tree(worse.outcome.dir)
        grants.forget(worse.outcome.run_id)
        return better

    if more := {path: text for path, text in best.first_sights.items() if path not in start.shown}:
        shown, start.shown = start.shown, start.shown | more
        first, best = best, again("with the files that differed when the log first showed them")
        start.shown = shown if best is first else start.shown
    if best.verdict.reasons and not options.setup and (packages := start.installed_meanwhile()):
        start.without = packages
        best = again("without the packages that were installed during the conversation")
    return best.outcome, best.verdict, start


def _attempt(
    store: Store, source: Source, start: StartingFiles, options: Options, execute: Callable[[Plan], RunResult]
) -> _Result:
    attempt, adapter = Attempt(source, start, store.project), DRIVERS[source.agent].adapter
    plan = Plan(store=store, adapter=adapter, argv=(), workdir=source.header.cwd, options=options)
    argv = (str(adapter.program), *(attempt.next_arguments() or ()))
    outcome = execute(replace(plan, argv=argv, revival=attempt, afterwards=attempt.judge))
    if attempt.verdict is None:
        reason = outcome.halt.reason if outcome.halt else "the agent did not end"
        raise OrcaError(f"the revival was stopped: {reason}", f"the trace so far is {outcome.run_id}")
    return _Result(outcome, attempt.verdict, attempt.check.first_sights)


def _quality(result: _Result) -> tuple[int, int]:
    """How little went wrong, and then how late."""
    return -len(result.verdict.reasons), result.verdict.from_turn or 0


def _listed(lines: list[str]) -> list[str]:
    return lines[:_MAX_LISTED] + [f"and {len(lines) - _MAX_LISTED} more"] * (len(lines) > _MAX_LISTED)
