"""Turn a finished replay or fork into the result that the caller gets, and log its problems."""

import re
from collections.abc import Iterator, Sequence

from orca.base.log import Log, OnLog
from orca.replay.stored_run import StoredRun
from orca.run.plan import Plan, RunResult
from orca.run.results import Replayed
from orca.run.verdict import Verdict, judge
from orca.trace.events import Divergence, ErrorEvent, ModelResponse, RouteDecision
from orca.trace.reader import Trace

SHOWN = 10
_BETWEEN_DIFFERENCES = re.compile(r"; (?=[^\s;]+(?: \([^()]*\))?: recorded )")
LONGEST_DETAIL = 1000


def summarize(
    plan: Plan, outcome: RunResult, log: OnLog, *, strict: bool, lenient: bool, ignore: Sequence[str]
) -> Replayed:
    """Judge the run, and tell the user of every inexact match and every reason for failure."""
    assert plan.parent
    replayed = StoredRun(Trace(outcome.dir), None)
    divergences = replayed.trace.of(Divergence)
    tell_divergences(replayed.trace, log)
    verdict = (
        _fork_verdict(replayed.trace, outcome)
        if plan.fork
        else judge(plan.parent, replayed, outcome, ignore, lenient=lenient)
    )
    reasons = verdict.reasons + (
        [f"--strict allows none of its {len(divergences)} divergences"] * bool(strict and divergences)
    )
    for gap in verdict.unchecked:
        log(Log("warn", "replay.unchecked", gap))
    for reason in reasons:
        log(Log("warn" if verdict.truncated else "error", "replay.reason", reason))
    for detail in outcome.halt.details if outcome.halt else ():
        log(Log("info", "replay.difference", f"  {detail[:LONGEST_DETAIL]}"))
    if outcome.blocked:
        log(Log("warn", "net.blocked", f"refused: {', '.join(outcome.blocked[:SHOWN])}"))
    main = {e.request.seq for e in plan.parent.trace.exchanges() if e.response and not e.request.side}
    levels = [level for seq, level in outcome.reused.items() if seq in main]
    code = outcome.exit.code if outcome.exit else 1
    result = Replayed(
        runId=plan.parent.trace.run_id,
        mode="fork" if plan.fork else "exact",
        reproduced=not (plan.fork or verdict.reasons),
        truncated=verdict.truncated,
        reasons=reasons,
        unchecked=list(verdict.unchecked),
        reused=len(levels),
        recorded=len(main),
        matchedExact=levels.count("exact"),
        divergences=len(divergences),
        unmatched=sum("unmatched" in event.rule for event in replayed.trace.of(ErrorEvent)),
        liveCalls=outcome.live_calls,
        filesDiffer=verdict.files_differ,
        leftOut=list(outcome.left_out),
        blocked=outcome.blocked,
        sandbox="docker" if plan.options.sandbox else "none",
        exitCode=code or int(bool(reasons)),
    )
    result["forkRunId" if plan.fork else "traceRunId"] = outcome.run_id
    if plan.kept_folder:
        result["worktree"] = str(plan.kept_folder)
    return result


def tell_divergences(trace: Trace, log: OnLog) -> None:
    """Warn of each way in which a rerun's requests differed from the recorded ones."""
    for message in told_once(trace.of(Divergence)):
        log(Log("warn", "replay.divergence", message))


def differences_of(event: Divergence) -> list[str]:
    """The differences that one divergence lists."""
    return list(dict.fromkeys(_BETWEEN_DIFFERENCES.split(event.detail)))


def told_once(divergences: Sequence[Divergence]) -> Iterator[str]:
    """Describe each difference once, with a count: every later request repeats the conversation."""
    having: dict[str, list[Divergence]] = {}
    for event in divergences:
        for difference in differences_of(event):
            having.setdefault(difference, []).append(event)
    for difference, (first, *later) in list(having.items())[:SHOWN]:
        often = f", in {len(later) + 1} requests" if later else ""
        # The level is the whole request's, and comes from its first difference.
        level = f"{first.level} " if first.detail.startswith(difference) else ""
        yield f"{level}divergence from seq {first.source_seq or 0}{often}: {difference}"
    if len(having) > SHOWN:
        yield f"and {len(having) - SHOWN} more differences, which `orca show` lists for the new trace"


def never_asked(fork: Trace, outcome: RunResult) -> str | None:
    """If a fork ended without a call to its model, say why."""
    if not (outcome.went_live and outcome.live_calls):
        ending = f"exited with {outcome.exit.code}" if outcome.exit else "ran out of time"
        return f"the agent {ending} before it asked the model anything"
    if fork.manifest.fork_model and not fork.of(RouteDecision):
        return f"no call went to {fork.manifest.fork_model}: the agent asked only its other models"
    return None


def provider_fault(fork: Trace) -> str | None:
    """Describe a failure of the last live call, or of the fork model's last. Earlier ones were retried."""
    sent = [e.response for e in fork.exchanges() if e.response and e.response.upstream and not e.request.side]
    own = [response for response in sent if response.model == fork.manifest.fork_model]
    return next(filter(None, map(_failure, (*own[-1:], *sent[-1:]))), None)


def _failure(last: ModelResponse) -> str | None:
    if last.abandoned:
        waiting = last.retries and last.status >= 400
        return f"{last.upstream} was still busy when the fork ended" if waiting else None
    if last.status >= 400 or last.error or last.aborted:
        said = " ".join(last.error.split())[:300] or "the reply was cut off"
        return f"{last.upstream} failed with {last.status}: {said}"
    return None


def _fork_verdict(fork: Trace, outcome: RunResult) -> Verdict:
    reason = provider_fault(fork) or never_asked(fork, outcome)
    if outcome.halt:
        reason = f"the fork was stopped: {outcome.halt.reason}"
    return Verdict([reason] if reason else [], [], False)
