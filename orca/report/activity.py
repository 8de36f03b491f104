"""Read from a trace what the audit's rules judge."""

from collections.abc import Iterator

from orca.audit.activity import Activity, Change, Passage, Step
from orca.report import content
from orca.report.files import Snapshots
from orca.report.suspects import ToolStep, steps_of, summary, suspects, windows
from orca.trace import events
from orca.trace.processes import process_tree
from orca.trace.reader import Trace


def activity_of(trace: Trace) -> Activity:
    """Gather a run's prompts, steps, processes and changes. `orca.audit.rules.judge` finds what is risky."""
    steps = {step.event.seq: _step(trace, step) for step in steps_of(trace)}
    return Activity(
        cwd=trace.manifest.cwd,
        prompts=list(_prompts(trace)),
        steps=list(steps.values()),
        processes=process_tree(trace),
        changes=list(_changes(trace, steps)),
    )


def _prompts(trace: Trace) -> Iterator[Passage]:
    for request, _ in content.main_exchanges(trace)[:1]:
        yield Passage(request.seq, content.asked(trace, request))


def _step(trace: Trace, step: ToolStep) -> Step:
    call = step.event
    return Step(
        seq=call.seq,
        tool=(call.name or "tool") if isinstance(call, events.ToolCallEvent) else "",
        summary=summary(trace, step),
        given="\n".join(step.given),
        script=step.script,
        path=content.call_field(call, content.PATH_KEYS),
        result=Passage(step.result.seq, content.output(trace, step.result)) if step.result else None,
    )


def _changes(trace: Trace, steps: dict[int, Step]) -> Iterator[Change]:
    snapshots = Snapshots(trace)
    for window in windows(trace):
        for event, change in snapshots.changes(window):
            found = suspects(trace, window, change["path"])
            step = steps[found[0].step.event.seq] if found else None
            yield Change(event.seq, change["path"], change["status"], step)
