"""What a replay or a fork came to, for the caller."""

import re
from collections.abc import Iterator, Sequence

from orca.base.log import Log, OnLog
from orca.replay.recorded import is_side
from orca.replay.stored_run import StoredRun
from orca.run.plan import Plan, RunResult
from orca.run.results import Replayed
from orca.run.verdict import Verdict, judge
from orca.trace.reader import Event, Trace

SHOWN = 10
_BETWEEN_DIFFERENCES = re.compile(r"; (?=[^\s;]+(?: \([^()]*\))?: recorded )")
LONGEST_DETAIL = 1000


def summarize(plan: Plan, outcome: RunResult, log: OnLog, *, strict: bool, ignore: Sequence[str]) -> Replayed:
    """Judge the run, and tell the user of every inexact match and every reason for failure."""
    assert plan.parent
    replayed = StoredRun(Trace(outcome.dir), None)
    divergences = replayed.trace.of("divergence")
    for message in told_once(divergences):
        log(Log("warn", "replay.divergence", message))
    verdict = (
        _fork_verdict(replayed.trace, outcome) if plan.fork else judge(plan.parent, replayed, outcome, ignore)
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
    main = {e.request.seq for e in plan.parent.trace.exchanges() if e.response and not is_side(e)}
    levels = [level for seq, level in outcome.reused.items() if seq in main]
    code = outcome.exit.code if outcome.exit else 1
    result = Replayed(
        runId=plan.parent.trace.run_id,
        mode="fork" if plan.fork else "exact",
        reproduced=not (plan.fork or verdict.reasons),
        truncated=verdict.truncated,
        reasons=reasons,
        reused=len(levels),
        recorded=len(main),
        matchedExact=levels.count("exact"),
        divergences=len(divergences),
        unmatched=sum("unmatched" in (event.text("rule") or "") for event in replayed.trace.of("error")),
        liveCalls=outcome.live_calls,
        filesDiffer=verdict.files_differ,
        blocked=outcome.blocked,
        sandbox="docker" if plan.options.sandbox else "none",
        exitCode=code or int(bool(reasons)),
    )
    result["forkRunId" if plan.fork else "traceRunId"] = outcome.run_id
    if outcome.folder:
        result["worktree"] = str(outcome.folder)
    return result


def told_once(divergences: Sequence[Event]) -> Iterator[str]:
    """Each difference with a count. It stays in the conversation, so every later request has it too."""
    having: dict[str, list[Event]] = {}
    for event in divergences:
        for difference in dict.fromkeys(_BETWEEN_DIFFERENCES.split(event.text("detail"))):
            having.setdefault(difference, []).append(event)
    for difference, (first, *later) in list(having.items())[:SHOWN]:
        often = f", in {len(later) + 1} requests" if later else ""
        # The level is the whole request's, and comes from its first difference.
        level = f"{first.text('level')} " if first.text("detail").startswith(difference) else ""
        yield f"{level}divergence from seq {first.number('source_seq')}{often}: {difference}"
    if len(having) > SHOWN:
        yield f"and {len(having) - SHOWN} more differences, which `orca show` lists for the new trace"


def never_asked(fork: Trace, outcome: RunResult) -> str | None:
    """Why a fork that was not stopped says nothing about its model, if it does not."""
    if not outcome.went_live:
        ending = f"exited with {outcome.exit.code}" if outcome.exit else "ran out of time"
        return f"the agent {ending} before it asked the model anything"
    if fork.manifest.fork_model and not fork.of("route.decision"):
        return f"no call went to {fork.manifest.fork_model}: the agent asked only its other models"
    return None


def provider_fault(fork: Trace) -> str | None:
    """A failure that the agent got over is no fault: only the last call counts, and the model's last."""
    sent = [
        e.response for e in fork.exchanges() if e.response and e.response.text("upstream") and not is_side(e)
    ]
    own = [response for response in sent if response.text("model") == fork.manifest.fork_model]
    return next(filter(None, map(_failure, (*own[-1:], *sent[-1:]))), None)


def _failure(last: Event) -> str | None:
    if last.flag("abandoned"):
        waiting = last.number("retries") and last.number("status") >= 400
        return f"{last.text('upstream')} was still busy when the fork ended" if waiting else None
    if last.number("status") >= 400 or last.text("error") or last.flag("aborted"):
        said = " ".join(last.text("error").split())[:300] or "the reply was cut off"
        return f"{last.text('upstream')} failed with {last.number('status')}: {said}"
    return None


def _fork_verdict(fork: Trace, outcome: RunResult) -> Verdict:
    reason = provider_fault(fork) or never_asked(fork, outcome)
    if outcome.halt:
        reason = f"the fork was stopped: {outcome.halt.reason}"
    return Verdict([reason] if reason else [], [], False)
