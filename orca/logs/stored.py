"""Write a log's steps as a run, and read them back.

Each request holds only what is new in it, so the work is linear.
"""

from collections import deque
from datetime import datetime

from orca.base.errors import OrcaError
from orca.logs.log import AgentLog, Header, Sighting, Step, time_of
from orca.redact.redactor import Redactor
from orca.trace import events, notes
from orca.trace.event import Event
from orca.trace.jsonio import Json, dig, strings
from orca.trace.layout import MAX_EVENTS
from orca.trace.reader import Exchange, Trace
from orca.trace.store import Store
from orca.trace.writer import TraceWriter
from orca.version import __version__
from orca.wire.dialect import dialect_named
from orca.wire.model import ToolCall
from orca.wire.shape import as_list, as_object, as_objects, as_text, dumps, loads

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
        for value in step.secrets:
            redactor.know(value, "env")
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


def read_run(trace: Trace) -> tuple[Header, list[Step]]:
    """What `write_run` stored, with placeholders where the log had secrets."""
    manifest, note, git = trace.manifest, trace.of(notes.ImportedLog)[-1], trace.manifest.git
    details = {cause: each for each in trace.of(notes.LogDetails) for cause in each.causes}
    prompts: dict[int, list[str]] = {}
    for typed in trace.of(notes.TypedInput):
        prompts.setdefault(typed.turn + 1, []).append(typed.line)
    try:
        header = Header(
            session=note.session,
            version=manifest.adapter.harness_version or "",
            cwd=manifest.cwd,
            time=time_of(manifest.created_at),
            branch=(git and git.branch) or "",
            commit=(git and git.head) or "",
            uncommitted=note.uncommitted,
        )
        exchanges = trace.exchanges()
        return header, [
            _step(trace, e, prompts.get(e.request.turn, []), details.get(e.request.seq)) for e in exchanges
        ]
    except ValueError as error:
        raise OrcaError(f"{trace.run_id} is damaged: {error}", "import its log again") from error


def _step(trace: Trace, exchange: Exchange, prompts: list[str], details: notes.LogDetails | None) -> Step:
    request, response = exchange
    if (dialect := dialect_named(request.dialect)) is None:
        raise ValueError("it has a request in no known API")
    step = Step(dialect, time_of(request.ts), request.agent_id, request.agent, request.model, prompts=prompts)
    document = as_object(loads(trace.body(request) or ""))
    for item in as_objects(document.get("messages") or document.get("input")):
        step.add(item, step.time)
    if response:
        step.body, step.answered = as_object(loads(trace.body(response) or "")), time_of(response.ts)
    if details:
        step.refused, step.rewound, step.compacts = details.refused, details.rewound, details.compacts
        more = trace.payload(details)
        step.prompts += map(as_text, as_list(dig(more, "told")))
        for call_id, path, text in map(as_list, as_list(dig(more, "files"))):
            step.sightings.append(Sighting(as_text(call_id), as_text(path), text and as_text(text)))
    return step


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
