"""What a recording of the task shows of each capture layer, and what its replay shows of drift."""

import re
from collections.abc import Iterator

from orca.api.adapter_check.results import Drifted, Layer
from orca.api.adapter_check.script import FILE, MARK, PROGRAM
from orca.base.words import count
from orca.run.plan import RunResult
from orca.run.results import Replayed
from orca.run.summary import differences_of
from orca.trace.commands import shell_commands
from orca.trace.events import Divergence, ErrorEvent, FsChange, ToolCallEvent, ToolResultEvent
from orca.trace.jsonio import strings
from orca.trace.processes import name_of, process_tree, tracing_gap
from orca.trace.reader import Trace

_DIFFERENCE = re.compile(r"(?P<field>\S+)(?: \((?P<cause>[^()]*)\))?: (?P<example>.*)", re.DOTALL)


def recorded_layers(trace: Trace, outcome: RunResult) -> Iterator[Layer]:
    """Judge each layer by whether the trace holds what the script is known to have done."""
    answered, code = outcome.exchanges - outcome.failed_exchanges, outcome.exit and outcome.exit.code
    stopped = outcome.halt or outcome.error
    ending = "did not end by itself" if stopped or code is None else f"exited with {code}"
    yield _layer("agent", code == 0 and not stopped, f"it {ending}")
    apis = ", ".join(sorted({exchange.request.dialect for exchange in trace.exchanges()}))
    yield _layer("model", answered > 0, f"{count(answered, 'call')} answered", apis and f"in {apis}")
    if outcome.blocked:
        yield Layer(name="network", status="warn", detail=f"it also tried {', '.join(outcome.blocked)}")
    else:
        yield _layer("network", True, "it tried no other host")
    if calls := trace.of(ToolCallEvent):
        yield from _tool_layers(trace, calls)
    else:
        why = "it offered no shell tool that the script knows" if answered else "no model call was answered"
        for name in ("tools", "shells", "processes", "files"):
            yield Layer(name=name, status="unchecked", detail=why)


def _tool_layers(trace: Trace, calls: list[ToolCallEvent]) -> Iterator[Layer]:
    results, names = len(trace.of(ToolResultEvent)), ", ".join(dict.fromkeys(call.name for call in calls))
    yield _layer("tools", results == len(calls), f"{results} of {len(calls)} calls have a result: {names}")

    asked = [call for call in calls if any(MARK in text for text in strings(call.input))]
    seen = [command for command in shell_commands(trace) if MARK in command.text and command.result]
    if len(seen) >= len(asked) and not all(command.call for command in seen):
        detail = "its commands are recorded inside the agent's wrapper, which `unwrap` can remove"
        yield Layer(name="shells", status="warn", detail=detail)
    else:
        yield _layer("shells", len(seen) >= len(asked), f"{len(seen)} of {len(asked)} commands were recorded")

    if gap := tracing_gap(trace):
        yield Layer(name="processes", status="unchecked", detail=gap)
    else:
        traced = any(name_of(process.argv) == PROGRAM for process in process_tree(trace) if process.argv)
        yield _layer("processes", traced, f"the programs of its commands were {'' if traced else 'not '}seen")

    changed = sorted({change.path for change in trace.of(FsChange)})
    yield _layer("files", FILE in changed, f"it changed {', '.join(changed) or 'no file'}")


def replay_layer(replay: Replayed) -> Layer:
    """The verdict."""
    served = f"reproduced, with {replay['reused']} of {replay['recorded']} calls from the trace"
    return _layer("replay", replay["reproduced"], "; ".join(replay["reasons"]) or served)


def drift_in(replay: Trace) -> list[Drifted]:
    """Each field that differed, once for each cause."""
    found: dict[tuple[str, str | None], str] = {}
    differences = [text for event in replay.of(Divergence) for text in differences_of(event)]
    differences += [text for miss in replay.of(ErrorEvent) for text in miss.differences or ()]
    for parts in filter(None, map(_DIFFERENCE.fullmatch, differences)):
        found.setdefault((parts["field"], parts["cause"]), parts["example"])
    return [Drifted(field=field, cause=cause, example=example) for (field, cause), example in found.items()]


def _layer(name: str, works: bool, *detail: str) -> Layer:
    return Layer(name=name, status="ok" if works else "fail", detail=" ".join(filter(None, detail)))
