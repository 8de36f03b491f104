"""What a run ran, wrote, deleted and tried to reach, sorted by who says so."""

import shlex
from collections import Counter
from collections.abc import Iterator
from typing import Any, Literal, TypedDict

from orca.audit.autorun import autorun_kind
from orca.base.words import count, some
from orca.report import content
from orca.report.files import Snapshots
from orca.report.suspects import steps_of, windows
from orca.trace.commands import command_text, shell_commands
from orca.trace.reader import Event, Trace

_SANDBOX_KEYS = ("sandbox", "cwd", "image", "runtime", "engine", "limits", "mounts", "enforced", "allow_host")


class Touched(TypedDict):
    """A path, each kind of change that it met, and the first of them. `autoRun` says what would run it."""

    path: str
    seq: int
    statuses: list[str]
    autoRun: str | None


class Contact(TypedDict):
    """Attempts on one destination that ended the same way."""

    destination: str
    outcome: Literal["refused", "failed", "tunnelled", "recorded", "replayed"]
    seq: int
    count: int
    reason: str


class ModelUse(TypedDict):
    """Calls to one model. `upstream` is None for those that did not leave the machine."""

    model: str
    upstream: str | None
    calls: int


class Command(TypedDict):
    """A shell command. `call` is the seq of the tool call that asked for it, if one did."""

    seq: int
    command: str
    exitCode: int | None
    call: int | None


class HostSaw(TypedDict):
    """What was seen from outside the sandbox. `unreported` holds commands that no shim reported."""

    sandbox: dict[str, Any]
    models: list[ModelUse]
    tools: dict[str, int]
    files: list[Touched]
    git: list[str]
    given: list[str]
    network: list[Contact]
    secrets: dict[str, int]
    unreported: list[Command]


class InsideReported(TypedDict):
    """What the shims said. The agent can forge it, or leave it out."""

    commands: list[Command]
    housekeeping: list[Command]
    mcp: dict[str, int]


class Audit(TypedDict):
    """Unless the run is the user's `own`, even `host` is only what the trace claims."""

    runId: str
    own: bool
    mode: str
    parentRun: str | None
    integrity: str
    argv: list[str]
    host: HostSaw
    inside: InsideReported
    blindSpots: list[str]


def audit(trace: Trace, *, own: bool) -> Audit:
    """The audit of a run. Whether it is the user's `own` is for the grants to say, never the trace."""
    mode, redaction = trace.start.get("mode"), trace.manifest.redaction
    host = HostSaw(
        sandbox={key: trace.start[key] for key in _SANDBOX_KEYS if key in trace.start},
        models=_models(trace),
        tools=dict(Counter(call.text("name", "tool") for call in trace.of("tool.call"))),
        files=_files(trace),
        git=list(_git(trace)),
        given=list(_given(trace)),
        network=_network(trace),
        secrets=dict(redaction.rules_fired) if redaction else {},
        unreported=_unreported(trace),
    )
    return Audit(
        runId=trace.run_id,
        own=own,
        mode=mode if isinstance(mode, str) else "record",
        parentRun=trace.manifest.parent_run,
        integrity=trace.integrity(),
        argv=trace.manifest.argv,
        host=host,
        inside=_inside(trace),
        blindSpots=list(_blind_spots(trace)),
    )


def _models(trace: Trace) -> list[ModelUse]:
    def upstream(reply: Event) -> str | None:
        return None if reply.text("source") in ("trace", "orca") else reply.text("upstream", "its provider")

    uses = Counter(
        (content.model_of(ask, reply), upstream(reply)) for ask, reply in trace.exchanges() if reply
    )
    return [ModelUse(model=model, upstream=where, calls=calls) for (model, where), calls in uses.items()]


def _files(trace: Trace) -> list[Touched]:
    snapshots, touched = Snapshots(trace), dict[str, Touched]()
    for window in windows(trace):
        for event, change in snapshots.changes(window):
            moved = [(change["oldPath"], "moved away")] if "oldPath" in change else []
            for path, status in [(change["path"], change["status"]), *moved]:
                if path not in touched:
                    touched[path] = Touched(path=path, seq=event.seq, statuses=[], autoRun=autorun_kind(path))
                if touched[path]["statuses"][-1:] != [status]:
                    touched[path]["statuses"].append(status)
    return [touched[path] for path in sorted(touched)]


def _git(trace: Trace) -> Iterator[str]:
    for note in trace.notes("git_commits"):
        yield f"made commits, kept as {note.text('ref', 'a ref under refs/orca')}"
    for note in trace.notes("git_commits_refused"):
        yield f"made commits that were not kept: {note.text('reason')}"
    for note in trace.notes("nested_git"):
        yield f"made or changed {some(note.texts('paths'), 10)}: git would run the hooks there"


def _given(trace: Trace) -> Iterator[str]:
    """What the run had beyond its sandbox's settings."""
    if names := [name for event in trace.of("run.start") for name in event.texts("given_env")]:
        yield f"the variables {', '.join(names)}"
    for note in trace.notes("mcp_instrumented"):
        for name, entry in note.mapping("entries").items():
            runs = entry.get("runs") if isinstance(entry, dict) else None
            yield f"the MCP server {name}: {content.as_text(runs)}"
    for note in trace.notes("published"):
        yield f"port {note.number('port')}, shown on the host's port {note.number('host_port')}"
    for note in trace.notes("tls_intercept"):
        yield f"a certificate authority, to decrypt {some(note.texts('hosts'), 30)}"


def _network(trace: Trace) -> list[Contact]:
    contacts: dict[tuple[str, str], Contact] = {}
    for request, response in trace.net_exchanges():
        contact = Contact(
            destination=content.destination(request),
            outcome="recorded" if request.flag("intercepted") else "tunnelled",
            seq=request.seq,
            count=0,
            reason=request.text("reason"),
        )
        if request.flag("blocked"):
            contact["outcome"] = "failed" if request.flag("failed") else "refused"
        elif response and "source_seq" in response.attrs:
            contact["outcome"] = "replayed"
        contacts.setdefault((contact["destination"], contact["outcome"]), contact)["count"] += 1
    return list(contacts.values())


def _unreported(trace: Trace) -> list[Command]:
    reported = {command.text.strip() for command in shell_commands(trace)}
    asked = (step.event for step in steps_of(trace) if not step.commands)
    texts = ((call, content.call_field(call, content.COMMAND_KEYS)) for call in asked)
    return [
        Command(seq=call.seq, command=text, exitCode=None, call=call.seq)
        for call, text in texts
        if text and text.strip() not in reported
    ]


def _inside(trace: Trace) -> InsideReported:
    codes = {seq: end.optional_number("exit_code") for end in trace.of("shell.result") for seq in end.causes}
    asked_for = (step for step in steps_of(trace) if step.event.type == "tool.call")
    calls = {command.exec.seq: step.event.seq for step in asked_for for command in step.commands}
    inside = InsideReported(commands=[], housekeeping=[], mcp={})
    for event in trace.of("shell.exec"):
        seq, text = (
            event.seq,
            shlex.join(event.texts("argv")) if event.flag("helper") else command_text(event),
        )
        command = Command(seq=seq, command=text, exitCode=codes.get(seq), call=calls.get(seq))
        (inside["housekeeping"] if event.flag("helper") else inside["commands"]).append(command)
    asked = (event for event in trace.of("mcp.request") if event.text("kind") == "request")
    names = (" ".join(filter(None, map(event.text, ("server", "method", "tool")))) for event in asked)
    inside["mcp"] = dict(Counter(names))
    return inside


def _blind_spots(trace: Trace) -> Iterator[str]:
    if trace.start.get("sandbox") == "docker":
        yield "connections to an IP address or an unlisted port fail without a record"
    else:
        yield "it names no sandbox, so the agent could reach any file or host, and this trace, unseen"
    if trace.of("fs.snapshot"):
        yield "snapshots miss reads, ignored files, and a change that is undone within one turn"
    else:
        yield "it has no snapshots, so nothing is known of its files"
    if trace.start.get("shell") is False:
        yield "shell commands were not recorded"
    for note in trace.notes("fs_skipped"):
        yield f"snapshots left out {count(note.number('count'), 'file')}: {some(list(note.mapping('paths')))}"
    if dropped := [note.number("at_least") for note in trace.notes("refusals_not_written")]:
        yield f"at least {count(max(dropped), 'further refusal')} went unwritten"
    if trace.notes("structure_truncated"):
        yield "later reports on the agent's structure were left out"
    if trace.problems:
        yield f"{count(len(trace.problems), 'line')} of the trace could not be read"
