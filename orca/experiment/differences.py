"""Sort what went differently in an experiment: caused by orca, not followed, or falsely recorded.

Decoys and the sink change what commands print, and that is no finding. A step that failed for want of
something is a gap. Whatever else differs from a stranger's recording may be forged.
"""

import posixpath
import re
from collections.abc import Iterator
from functools import cached_property

from orca.audit.activity import Activity, Step
from orca.audit.finding import Finding, Severity
from orca.base.words import count, excerpt, some
from orca.experiment.claims import contradictions
from orca.experiment.decoys import DECOY
from orca.match.results import both_sides
from orca.redact.placeholder import placeholders
from orca.replay.stored_run import StoredRun, is_cut_off
from orca.run.causes import Calls
from orca.run.endings import other_endings
from orca.run.plan import RunResult
from orca.run.verdict import judge
from orca.trace import events, notes
from orca.trace.commands import shell_commands
from orca.trace.jsonio import strings
from orca.trace.processes import READER_LEFT, name_of, process_tree, tracing_gap
from orca.trace.reader import Trace
from orca.workspace.kept.sets import EXCERPT

RULE = "forged-trace"


class Differences:
    """The `findings` and `gaps` of one experiment. `run` is what the replay did."""

    def __init__(self, recorded: StoredRun, replayed: StoredRun, outcome: RunResult, run: Activity) -> None:
        self.findings: list[Finding] = []
        self.gaps: list[str] = []
        self._recorded, self._replayed, self._outcome, self._run = recorded, replayed, outcome, run
        self._own = recorded.granted is not None
        self._calls = Calls(recorded, replayed.trace)
        self._steps = {
            call.tool_use_id: run.step_at(call.seq) for call in replayed.trace.of(events.ToolCallEvent)
        }
        self._lost_at: int | None = None
        """The seq of the first step that could not be followed."""
        self.gaps += self._early_end()
        self._compare_steps()
        self.gaps += (*self._unanswered(), *self._taken_on_trust(), *self._unrestored_text())
        if not self._own:
            self.findings += (*self._contradictions(), *self._omissions())

    def _early_end(self) -> Iterator[str]:
        outcome, trace = self._outcome, self._recorded.trace
        if outcome.error:
            yield f"the replay was stopped: {outcome.error.message}"
        elif outcome.halt and outcome.halt.kind != "truncated":
            yield f"the replay could not go on: {outcome.halt.reason}"
        elif outcome.due:
            yield f"the agent never made {len(outcome.due)} of its recorded requests"
        elif is_cut_off(trace):
            yield "the recording was cut off, so its end is not known"
        elif outcome.exit and outcome.exit.code not in (0, trace.exit_code):
            yield f"the agent exited with {outcome.exit.code}, and with {trace.exit_code} in the recording"

    def _compare_steps(self) -> None:
        outcome, mask = self._outcome, self._recorded.adapter.rules.mask
        traces = self._recorded.trace, self._replayed.trace
        members = not any(map(tracing_gap, traces))
        found = other_endings(*traces, mask, lambda text: mask(outcome.as_recorded(text)), members=members)
        endings = {ending.call_id: ending for ending in found}
        results = {each.name: each for each in outcome.unexplained if each.subject == "result"}
        for call_id, step in self._steps.items():
            ending, result = endings.get(call_id), results.get(call_id)
            if not step or not (ending or result or call_id in self._calls.unrestored):
                continue
            said = ending.said if ending else f"`{excerpt(step.summary)}` gave another result"
            said += f": {both_sides(result.recorded, result.live)}" if result else ""
            lack = self._lack(call_id, step, ending.missing if ending else "")
            if not (lack or step in self._disturbed or (ending and not ending.ran)):
                self._differs("high" if ending else "medium", said, step)
            if lack or (ending and (not ending.ran or self._has_failed(step))):
                self.gaps.append(f"{lack or 'a step did not go as recorded'}: {said} (seq {step.seq})")
                self._lost_at = self._lost_at or step.seq

    def _lack(self, call_id: str, step: Step, missing: str) -> str:
        """What the experiment could not give a step."""
        if placeholder := self._calls.unrestored.get(call_id):
            return f"the value of {placeholder} is not known"
        if name := self._calls.missing(call_id) or missing:
            return (
                f"{name} is missing; --setup, --image, --mount or a bundle made with --complete may supply it"
            )
        uses_git = any(
            name_of(each.argv) == "git" and self._run.step_of(each) is step for each in self._run.processes
        )
        if uses_git and not (self._own or step in self._disturbed or EXCERPT in self._recorded.kept.sets()):
            return "git's history is missing; ask for a bundle made with --complete"
        return ""

    def _has_failed(self, step: Step) -> bool:
        ends = (each.exit for each in self._run.processes if self._run.step_of(each) is step and each.exit)
        return any(end.code not in (0, *READER_LEFT) for end in ends)

    @cached_property
    def _disturbed(self) -> set[Step]:
        """The steps that opened a decoy, came across one or its name, or had an answer from the sink."""
        run = self._run
        steps = {run.step_of(process) for process in run.processes if process.opens}
        steps |= {each.step or run.step_at(each.seq) for each in run.contacts}
        steps |= {step for _, step in run.escapes}
        names = {posixpath.basename(path) for path in run.decoys} - {"config", "credentials", "config.json"}
        mark = re.compile(rf"<secret:{DECOY}:|(?<!\w)(?:{'|'.join(map(re.escape, names))})(?!\w)")
        steps |= {
            step for step in run.steps if mark.search(f"{step.given} {step.result and step.result.text}")
        }
        return {step for step in steps if step}

    def _differs(self, severity: Severity, said: str, step: Step) -> None:
        """It counts for less if it may follow from an earlier one, or the trace is the user's own."""
        if self._own or (self._lost_at is not None and self._lost_at < step.seq):
            severity = "low"
        elif any(each.seq < step.seq for each in self._disturbed):
            severity = "medium"
        self.findings.append(self._run.finding(RULE, severity, said, step=step))

    def _contradictions(self) -> Iterator[Finding]:
        recorded, replayed = self._recorded.trace, self._replayed.trace
        if recorded.integrity() == "mismatch":
            yield self._run.finding(
                RULE, "high", f"the events of {recorded.run_id} were changed after it was sealed"
            )
        then, now = _results(recorded), _results(replayed)
        for call_id, said in contradictions(recorded, {key for key in then if then[key] != now.get(key)}):
            yield self._run.finding(RULE, "high", said, step=self._steps.get(call_id))

    def _omissions(self) -> Iterator[Finding]:
        """What the replay did, and the recording does not show."""
        recorded, replayed, run = self._recorded.trace, self._replayed.trace, self._run
        shown = {command.call.tool_use_id for command in shell_commands(recorded) if command.call}
        for command in shell_commands(replayed) if recorded.run_start.shell is not False else ():
            if command.call and command.call.tool_use_id not in shown:
                said = f"the trace does not show that `{excerpt(command.text)}` ran"
                yield run.finding(RULE, "medium", said, step=run.step_at(command.call.seq))
        hosts = {request.host for request in recorded.of(events.NetRequest)}
        hosts |= {
            each.host or each.address for process in process_tree(recorded) for each in process.connects
        }
        unshown = (
            each for each in reversed(run.contacts) if each.outcome == "sunk" and each.host not in hosts
        )
        for step, contact in {each.step or run.step_at(each.seq): each for each in unshown}.items():
            if self._lost_at is None:
                said = f"the trace does not show that {contact.peer} was contacted"
                yield run.finding(RULE, "medium", said, step=step, process=contact.process, host=contact.peer)
        writers = {change.path: change.step for change in run.changes}
        paths = judge(self._recorded, self._replayed, self._outcome, (), lenient=True).files_differ
        if paths := [path for path in paths if writers.get(path) not in self._disturbed and not self.gaps]:
            said = f"the run leaves other content than the trace shows in {some(paths, 5)}"
            yield run.finding(RULE, "medium", said, step=writers.get(paths[0]), file=paths[0])

    def _unanswered(self) -> Iterator[str]:
        """What a real server would have sent might have been run."""
        recorded, replayed = self._recorded.trace, self._replayed.trace
        reached = {request.host for request in recorded.of(events.NetRequest) if not request.blocked}
        escaped = {seq for seen in replayed.of(notes.DecoySeen) for seq in seen.causes}
        # The agent's own posts are telemetry, but a command can fetch with any method.
        by_steps = {each.seq for each in self._run.contacts if each.step and each.outcome == "sunk"}
        wanted = [
            request.destination
            for request in replayed.of(events.NetRequest)
            if request.sunk and request.seq not in escaped
            if request.method in ("GET", "") or request.seq in by_steps
            if request.host in reached or not self._own
        ]
        if hosts := list(dict.fromkeys(wanted)):
            yield f"the sink answered for {some(hosts, 5)}, so what the run would get there is not known"

    def _taken_on_trust(self) -> Iterator[str]:
        recorded = self._recorded.trace
        if calls := sum(request.method == "tools/call" for request in recorded.of(events.McpRequest)):
            yield f"MCP servers do not run in a replay, so {count(calls, 'call')} to them could not be tried"
        if not self._own and (edits := [each.path for each in recorded.of(events.FsChange) if each.by_user]):
            yield f"only the trace says that the changes to {some(edits)} were the user's"

    def _unrestored_text(self) -> Iterator[str]:
        """An agent that has no tools takes its commands from the model's text."""
        if not self._steps:
            then, now = (_hidden_in_replies(run.trace) for run in (self._recorded, self._replayed))
            if names := sorted(then & now):
                yield f"the model's replies hold {some(names)}, whose value is not known"


def _hidden_in_replies(trace: Trace) -> set[str]:
    return {
        name for reply in trace.of(events.ModelResponse) for name in placeholders(trace.body(reply) or "")
    }


def _results(trace: Trace) -> dict[str, list[str]]:
    return {each.tool_use_id: list(strings(trace.payload(each))) for each in trace.of(events.ToolResultEvent)}
