"""Judge a finished fork from its trace: did the model pass, did it fail, or was it never fairly tried?"""

from orca.base.errors import TimedOut
from orca.base.words import excerpt
from orca.compare.jobs import Job, Row, error_row
from orca.report.usage import usage
from orca.run.plan import RunResult
from orca.run.summary import never_asked, provider_fault
from orca.trace.reader import Event, Trace


def row_of(job: Job, outcome: RunResult) -> Row:
    """Build a finished fork's row from its trace. Tokens and cost cover its live calls only."""
    trace = Trace(outcome.dir)
    live, check = usage(trace)["live"], next(iter(trace.notes("verify")), None)
    row = error_row(job, _fault(trace, outcome, check) or "")
    row["forkRunId"] = outcome.run_id
    row["exitCode"] = outcome.exit.code if outcome.exit else -1
    row["divergences"] = len(trace.of("divergence"))
    row["cachedTokens"] = live["cacheRead"]
    row["inputTokens"] = live["input"] + live["cacheRead"] + live["cacheWrite"]
    row["outputTokens"] = live["output"]
    row["cost"] = live["cost"] if live["calls"] else None
    row["liveCalls"] = outcome.live_calls
    if image := outcome.facts.get("image_id"):
        row["image"] = image
    if check and (code := check.optional_number("exit_code")) is not None:
        row["verifyExitCode"] = code
    if check and (edits := check.texts("protected_edits")):
        row["protectedEdits"] = edits
    if not row["error"]:
        del row["error"]
        if cap := _cap(job, outcome, check):
            row["stopped"] = cap
        passed = not cap and row.get("verifyExitCode", row["exitCode"]) == 0
        row["verdict"] = "pass" if passed else "fail"
    return row


def _fault(trace: Trace, outcome: RunResult, check: Event | None) -> str | None:
    """Describe a failure that is not the model's fault, if there was one."""
    if outcome.error and not isinstance(outcome.error, TimedOut):
        return outcome.error.message
    if (halt := outcome.halt) and halt.kind != "limit":
        return "; ".join((halt.reason, *(excerpt(detail, 400) for detail in halt.details[:1])))
    if fault := provider_fault(trace):
        return fault
    if unasked := never_asked(trace, outcome):
        return f"{halt.reason} before the model was asked anything" if halt else unasked
    if check and check.text("verdict") == "error":
        return f"--verify could not start: {excerpt(str(trace.payload(check) or '')[-300:])}"
    return None


def _cap(job: Job, outcome: RunResult, check: Event | None) -> str | None:
    """Describe the user's limit (turns, cost or time) that stopped the fork, if one did."""
    if outcome.halt:
        return outcome.halt.reason
    if outcome.error:
        return outcome.error.message
    if check and check.optional_number("exit_code") is None:
        return f"--verify took more than {job.task.verify_timeout:g} s"
    return None
