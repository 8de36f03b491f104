"""Read from a trace what the audit's rules judge."""

import os
import posixpath
import re
import stat
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress

from orca.audit.activity import Activity, Change, Contact, Passage, Step
from orca.base.errors import OrcaError
from orca.base.words import count, some
from orca.net.addresses import is_loopback
from orca.report import content
from orca.report.files import Snapshots, paths_of
from orca.report.suspects import ToolStep, steps_of, summary, suspects, windows
from orca.trace import events, notes
from orca.trace.processes import Connect, TracedProcess, process_tree, tracing_gap
from orca.trace.reader import Event, Trace
from orca.workspace.ignored.keeping import DEPENDENCIES, IGNORED
from orca.workspace.kept.sets import KeptFiles

MAX_FILE = 4 << 20
MAX_RECEIVED = 1 << 20
_SETTING = re.compile(r"(?<= )(\w+\.[^\s=]{1,200})=")


def activity_of(trace: Trace, *, own: bool = False) -> Activity:
    """Gather what a run was told, ran, changed and contacted. Only an `own` run may read the shared store."""
    snapshots = Snapshots(trace)
    run = Activity(trace.manifest.cwd or "/", _Files(snapshots, KeptFiles(trace.dir, own=own)))
    run.gaps += _gaps(trace, snapshots)
    run.prompts += sorted(_prompts(trace))
    run.steps += (_step(trace, step) for step in steps_of(trace))
    run.pushes += (use for use in trace.of(notes.GitRemoteUse) if use.action == "push")
    for refused in trace.of(notes.GitCommitsRefused):
        run.git_settings += ((refused.seq, key) for key in _SETTING.findall(refused.reason))
    run.decoys += (run.place(path) for note in trace.of(notes.Decoys) for path in note.files)
    calls = {call.tool_use_id: run.step_at(call.seq) for call in trace.of(events.ToolCallEvent)}
    run.escapes += ((seen, calls.get(seen.where)) for seen in trace.of(notes.DecoySeen))
    try:
        run.processes += process_tree(trace)
    except OrcaError as error:
        run.gaps.append(error.message)
    if any(process.id > 0 and not process.program for process in run.processes):
        run.gaps.append("a process kept its arguments from being read")
    run.changes += (*_snapshot_changes(snapshots, run), *_other_changes(trace, run))
    run.contacts += sorted(_contacts(trace, run), key=lambda contact: contact.seq)
    return run


class _Files:
    """Files from the snapshots, or else from the kept copy of the dependencies and ignored files."""

    def __init__(self, snapshots: Snapshots, kept: KeptFiles) -> None:
        self._snapshots, self._kept = snapshots, kept
        self._seqs = [event.seq for event in snapshots.events]
        self._names: dict[str, list[str]] = {}
        self._from_kept: dict[str, bytes | None] = {}

    def read(self, path: str, seq: int) -> bytes | None:
        if path.startswith(("/", "~")):
            return None
        with suppress(OrcaError, OSError, UnicodeEncodeError):
            tree = self._tree(seq)
            if (data := self._snapshots.shadow.read(tree, path) if tree else None) is not None:
                return data[:MAX_FILE]
            if path not in self._from_kept:
                self._from_kept[path] = None
                self._from_kept[path] = self._read_kept(os.fsencode(path))
        return self._from_kept.get(path)

    def names(self, seq: int) -> Sequence[str]:
        if (tree := self._tree(seq)) and tree not in self._names:
            self._names[tree] = []
            with suppress(OrcaError):
                self._names[tree] += (path for path, _, _ in self._snapshots.shadow.files(tree))
        return self._names.get(tree or "", ())

    def after(self, seq: int) -> int:
        later = bisect_right(self._seqs, seq)
        return self._seqs[later] if later < len(self._seqs) else seq

    def _tree(self, seq: int) -> str | None:
        events = self._snapshots.events
        return self._snapshots.held(events[max(bisect_right(self._seqs, seq) - 1, 0)]) if events else None

    def _read_kept(self, path: bytes) -> bytes | None:
        for name in self._kept.sets().keys() & {DEPENDENCIES, IGNORED}:
            for top, item in self._kept.paths(name).items():
                if (path + b"/").startswith(top + b"/"):
                    with self._kept.opened() as folders:
                        for part in path[len(top) :].split(b"/")[1:]:
                            inside = folders.items(item.chunks[0]) if stat.S_ISDIR(item.mode) else {}
                            if part not in inside:
                                return None
                            item = inside[part]
                        is_small = stat.S_ISREG(item.mode) and item.size <= MAX_FILE
                        return b"".join(folders.content(item)) if is_small else None
        return None


def _gaps(trace: Trace, snapshots: Snapshots) -> Iterator[str]:
    if trace.integrity() == "mismatch":
        yield "the events have changed since the run was sealed"
    if trace.problems:
        yield f"{count(len(trace.problems), 'line')} of the trace could not be read"
    if trace.exit_code is None:
        yield "the run was cut off, or is still going"
    if reason := tracing_gap(trace):
        yield f"processes were not traced: {reason}"
    if not snapshots.events:
        yield "the run has no snapshots of its files"
    elif not (snapshots.held(snapshots.events[0]) and snapshots.held(snapshots.events[-1])):
        yield "the files of its snapshots were dropped or never shared"
    if unwatched := [path for note in trace.of(notes.PrivateChanged) for path in note.unwatched]:
        yield f"changes in {some(unwatched)} are not known"
    yield from (f"{note.what} could not be searched whole" for note in trace.of(notes.NotSearched))
    for request in trace.of(events.NetRequest) if trace.of(notes.Decoys) else ():
        if request.failed:
            yield f"what was sent to {request.destination} could not be read: {request.reason}"
    if trace.of(notes.RefusalsNotWritten):
        yield "some refused connections went unwritten"


def _prompts(trace: Trace) -> Iterator[Passage]:
    for request, _ in content.main_exchanges(trace):
        if not trace.cause(request, events.ToolResultEvent) and (text := content.asked(trace, request)):
            yield Passage(request.seq, text)
    for note in trace.of(notes.PromptGiven):
        yield Passage(note.seq, note.line)


def _step(trace: Trace, step: ToolStep) -> Step:
    call = step.event
    return Step(
        seq=call.seq,
        tool=(call.name or "tool") if isinstance(call, events.ToolCallEvent) else "",
        summary=summary(trace, step),
        given="\n".join(step.given),
        script=step.script,
        cwd=step.commands[0].exec.cwd if step.commands else "",
        path=content.call_field(call, content.PATH_KEYS),
        result=Passage(step.result.seq, content.output(trace, step.result)) if step.result else None,
    )


def _snapshot_changes(snapshots: Snapshots, run: Activity) -> Iterator[Change]:
    for window in windows(snapshots.trace):
        if window.before and not (window.snapshot.corrected or window.snapshot.by_user):
            for event, change in snapshots.changes(window):
                likeliest = next(iter(suspects(snapshots.trace, window, *paths_of(change))), None)
                yield Change(
                    seq=event.seq,
                    path=change["path"],
                    status=change["status"],
                    step=run.step_at(likeliest.step.event.seq) if likeliest else None,
                    since=window.before.seq,
                    named=bool(likeliest and likeliest.evidence),
                    old_path=change.get("oldPath", ""),
                )


def _other_changes(trace: Trace, run: Activity) -> Iterator[Change]:
    """These are noted once, at the end, so no step is known."""
    for note in trace.of(notes.IgnoredChanged):
        yield from (Change(note.seq, path, how, "ignored") for path, how in note.ignored.items())
        yield from (Change(note.seq, path, how, "secret") for path, how in note.secret.items())
        yield from (Change(note.seq, path, how, "dependencies") for path, how in note.dependencies.items())
    for private in trace.of(notes.PrivateChanged):
        yield from (Change(private.seq, path, how, "home") for path, how in private.home.items())
        yield from (Change(private.seq, path, how, "git") for path, how in private.git.items())
    for nested in trace.of(notes.NestedGit):
        yield from (Change(nested.seq, posixpath.normpath(path), "changed", "git") for path in nested.paths)
    for hooks in trace.of(notes.GitHooksChanged):
        yield from (Change(hooks.seq, path, "changed", "git") for path in hooks.paths)


def _contacts(trace: Trace, run: Activity) -> Iterator[Contact]:
    """The kernel knows who connected, and the proxy what was sent."""
    callers = _Callers(trace, run)
    for process in run.processes:
        for connect in process.connects:
            if connect.port and not _is_local(host := _host_of(connect)):
                yield Contact(connect.seq, host, connect.port, "attempted", process, run.step_of(process))
    for request, response in trace.net_exchanges():
        if request.host:  # The others went to the model's API.
            contact = Contact(request.seq, request.host, request.port, "sunk" if request.sunk else "passed")
            if request.blocked:
                contact.outcome = "failed" if request.failed else "refused"
            contact.process = callers.of(request)
            contact.step = run.step_of(contact.process) if contact.process else None
            headers = "\n".join(f"{name}: {value}" for name, value in (request.headers or {}).items())
            texts = (text.encode(errors="replace") for text in (request.path, headers))
            contact.sent = [*filter(None, (*texts, _body(trace, request, run)))]
            if response and (response.bytes or 0) <= MAX_RECEIVED:
                contact.received = _body(trace, response, run)
            yield contact
    hosts = {connect.host for process in run.processes for connect in process.connects}
    for lookup in trace.of(notes.NameLookup):
        if lookup.name not in hosts and not _is_local(lookup.name):
            yield Contact(lookup.seq, lookup.name, None, "looked up", step=run.step_at(lookup.seq))


class _Callers:
    """Pairs requests with connects. A connect is noted after its request, in the next batch of processes."""

    def __init__(self, trace: Trace, run: Activity) -> None:
        self._batches = [batch.seq for batch in trace.of(notes.ProcessBatch)]
        self._waiting: dict[tuple[int, str], list[TracedProcess]] = defaultdict(list)
        self._latest: dict[str, TracedProcess] = {}
        self._proxy = ":" + trace.run_start.proxy.rpartition(":")[2]
        for process in run.processes:
            for connect in process.connects:
                key = _key(_host_of(connect), connect.port)
                if key != self._proxy or not run.is_agent(process):
                    self._waiting[connect.seq, key].append(process)

    def of(self, request: events.NetRequest) -> TracedProcess | None:
        """The process that made a request: one that dialled its host, or else one that used the proxy."""
        batch = next(iter(self._batches[bisect_right(self._batches, request.seq) :]), 0)
        key = _key(request.host, request.port)
        if waiting := self._waiting[batch, key] or self._waiting[batch, self._proxy]:
            naming = (process for process in waiting[:100] if request.host in " ".join(process.argv))
            self._latest[key] = process = next(naming, waiting[0])
            if waiting[1:]:  # The last one stays, since a connect is noted once however often it is made.
                waiting.remove(process)
        return self._latest.get(key)


def _key(host: str, port: int | None) -> str:
    return f":{port}" if _is_local(host) else host


def _host_of(connect: Connect) -> str:
    return connect.host or connect.address.removeprefix("::ffff:")


def _is_local(host: str) -> bool:
    return host in ("", "0.0.0.0", "::") or is_loopback(host)


def _body(trace: Trace, event: Event, run: Activity) -> bytes:
    try:
        return trace.body_bytes(event) or b""
    except OrcaError as error:
        run.gaps.append(error.message)
        return b""
