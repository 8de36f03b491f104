"""Write a log's steps as a run. Each request holds only what is new in it, so the work is linear."""

from collections import deque
from datetime import datetime

from orca.base.errors import OrcaError
from orca.logs.log import AgentLog, Step
from orca.redact.redactor import Redactor
from orca.trace import events, notes
from orca.trace.event import Event
from orca.trace.jsonio import Json, strings
from orca.trace.layout import MAX_EVENTS
from orca.trace.store import Store
from orca.trace.writer import TraceWriter
from orca.version import __version__
from orca.wire.model import ToolCall
from orca.wire.shape import dumps

_RECENT_CALLS = 200


def size_of(log: AgentLog) -> int:
    """A log is only ever appended to, so its size tells whether it has changed."""
    return sum(path.stat().st_size for path in log.files)


def write_run(log: AgentLog, store: Store, run_id: str, redactor: Redactor) -> None:
    """Make a sealed run of a log."""
    header, size = log.header, size_of(log)
    run = _Run(log, store, run_id, redactor)
    run.write(
        events.RunStart(
            adapter=log.ADAPTER.id,
            cwd=header.cwd,
            proxy="",
            mode="import",
            trusted=log.is_own,
            shell=False,
            agent_env={},
            adapter_facts={},
            given_env=[],
            allow_host=[],
        )
    )
    for step in log.steps():
        run.add(step)
    run.write(
        notes.ImportedLog(
            path=str(log.path),
            session=header.session,
            bytes=size,
            skipped=dict(log.skipped),
            uncommitted=header.uncommitted,
        )
    )
    run.write(events.RunEnd())
    run.writer.seal(None)


class _Run:
    """A trace whose clock follows the log's."""

    def __init__(self, log: AgentLog, store: Store, run_id: str, redactor: Redactor) -> None:
        header = log.header
        self._now, self._turn = header.time, 0
        self._waiting: dict[str, tuple[int, str]] = {}
        """The seq and the name of each call that has no result yet."""
        self._recent: deque[tuple[ToolCall, int]] = deque(maxlen=_RECENT_CALLS)
        self._threads = {""}
        dirty = None if header.uncommitted is None else bool(header.uncommitted)
        git = {"head": header.commit or None, "branch": header.branch or None, "dirty": dirty}
        self.writer = TraceWriter(
            store,
            redactor,
            run_id=run_id,
            adapter={"id": log.ADAPTER.id, "version": __version__},
            argv=[str(log.ADAPTER.program)],
            cwd=header.cwd,
            env={},
            git=git if header.commit or header.branch else None,
            clock=lambda: self._now,
        )
        self.writer.saw_version(header.version[:100])

    def write(self, event: Event, *causes: int, payload: Json = None, body: Json = None) -> int:
        if self.writer.count >= MAX_EVENTS:
            raise OrcaError(f"the log has more than the {MAX_EVENTS:,} events that a run can hold")
        text = None if body is None else dumps(body, escaped=True)
        return self.writer.write(event, turn=self._turn, causes=causes, payload=payload, body=text)

    def add(self, step: Step) -> None:
        self._advance(step.time)
        if step.thread not in self._threads:
            self._start_thread(step)
        for prompt in () if step.thread else step.prompts:
            self.write(notes.TypedInput(kind="prompt", line=prompt))
        self._turn += 1
        causes = []
        for result in step.results:
            call, name = self._waiting.pop(result.id, (None, "unknown"))
            size = len(result.text.encode(errors="replace"))
            event = events.ToolResultEvent(
                tool_use_id=result.id, name=name, is_error=result.is_error, bytes=size
            )
            causes.append(self.write(event, *filter(None, [call]), payload=result.text))
        request = events.ModelRequest(
            model=step.model,
            dialect=step.dialect.name,
            path=step.dialect.path,
            messages=len(step.request.messages),
            tools=0,
            agent=step.thread_name,
            agent_id=step.thread,
        )
        seq = self.write(request, *causes, body=step.document)
        if step.sightings or step.refused or step.rewound or step.compacts or (step.thread and step.prompts):
            details = notes.LogDetails(refused=step.refused, rewound=step.rewound, compacts=step.compacts)
            told = step.prompts if step.thread else []
            self.write(details, seq, payload={"files": list(map(list, step.sightings)), "told": told})
        self._answer(step, seq)

    def _answer(self, step: Step, request: int) -> None:
        if not (step.answered and (reply := step.reply)):
            return
        self._advance(step.answered)
        event = events.ModelResponse(
            model=step.model,
            stop_reason=reply.stop_reason,
            status=200,
            duration_ms=max(0, round((step.answered - step.time).total_seconds() * 1000)),
            streamed=False,
            headers={},
            error=reply.error or "",
            source="log",
        )
        if usage := reply.usage:
            event.input_tokens, event.output_tokens = usage.input, usage.output
            event.cache_read_tokens, event.cache_write_tokens = usage.cache_read, usage.cache_write
        response = self.write(event, request, body=step.body)
        for call in step.calls:
            seq = self.write(
                events.ToolCallEvent(tool_use_id=call.id, name=call.name, input=call.input), response
            )
            self._waiting[call.id] = seq, call.name
            self._recent.appendleft((call, seq))

    def _start_thread(self, step: Step) -> None:
        """A subagent was started by the latest call that holds its first prompt."""
        self._threads.add(step.thread)
        event = events.AgentStart(name=step.thread_name, agent_id=step.thread)
        for call, seq in self._recent:
            if step.prompts and step.prompts[0] in strings(call.input):
                event.tool_use_id = call.id
                self.write(event, seq)
                return
        self.write(event)

    def _advance(self, time: datetime) -> None:
        self._now = max(self._now, time)
