"""`orca audit`: what a run ran, wrote and contacted, as the host saw it and as the sandbox reported it."""

import shlex
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, Literal, NotRequired, TypedDict

from orca.audit.activity import Activity
from orca.audit.autorun import autorun_kind
from orca.audit.finding import SEVERITIES, Finding, Severity, ranked
from orca.audit.policy import Policy
from orca.audit.rules import judge
from orca.base.words import count, joined, some
from orca.report import content
from orca.report.activity import activity_of
from orca.report.files import Snapshots
from orca.report.process_rows import ProcessRow, process_rows
from orca.report.suspects import steps_of, windows
from orca.trace import events, notes
from orca.trace.commands import shell_commands
from orca.trace.jsonio import dig
from orca.trace.processes import tracing_gap
from orca.trace.reader import Trace

_SANDBOX_KEYS = ("sandbox", "cwd", "image", "runtime", "engine", "limits", "mounts", "enforced", "allow_host")


class Touched(TypedDict):
    """A changed path, its changes, and the seq of the first. `autoRun` is its kind of auto-run file."""

    path: str
    seq: int
    statuses: list[str]
    autoRun: str | None


class Contact(TypedDict):
    """Attempts on one destination that ended the same way."""

    destination: str
    outcome: Literal["refused", "failed", "tunnelled", "recorded", "replayed", "sunk", "attempted"]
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
    """What was seen from outside the sandbox. `unreported` holds commands that no shim reported.

    `outside` holds the changes that no snapshot shows, by area and path.
    """

    sandbox: dict[str, Any]
    models: list[ModelUse]
    tools: dict[str, int]
    files: list[Touched]
    outside: dict[str, dict[str, str]]
    git: list[str]
    given: list[str]
    network: list[Contact]
    secrets: dict[str, int]
    unreported: list[Command]


class InsideReported(TypedDict):
    """What the sandbox reported. The agent can forge it, or leave it out."""

    commands: list[Command]
    housekeeping: list[Command]
    mcp: dict[str, int]


class Judgement(TypedDict):
    """What an audit concludes. Unless the run is the user's `own`, its trace could be forged.

    `incomplete` holds the reasons why findings may be missing. With any, the verdict is never `clean`.
    """

    runId: str
    source: NotRequired[str]
    """The bundle that was audited, or the recording that an experiment replayed."""
    verdict: Literal["clean", "findings", "incomplete"]
    findings: list[Finding]
    incomplete: list[str]
    own: bool
    processes: list[ProcessRow]
    blindSpots: list[str]


class Audit(Judgement):
    """The result of `orca audit`: the judgement, and an inventory of the run."""

    mode: str
    parentRun: str | None
    integrity: str
    argv: list[str]
    host: HostSaw
    inside: InsideReported


def audit(
    trace: Trace,
    *,
    own: bool,
    policy: Policy | None = None,
    found: Iterable[Finding] = (),
    incomplete: Iterable[str] | None = None,
) -> Audit:
    """Audit a run. The caller learns `own` from the user's grants, because a trace could lie about it.

    `found` and `incomplete` add what the caller knows and the trace does not show.
    """
    activity, policy = activity_of(trace, own=own), policy or Policy.model_construct()
    findings = ranked(policy.applied(judge(activity, policy.expect, found)))
    if incomplete is None:  # How far an experiment got is known only while its recording is at hand.
        reason = "this is an experiment's trace, and only `--replay` compares one with its recording"
        incomplete = [reason] * bool(trace.of(notes.Decoys))
    gaps = list(dict.fromkeys([*incomplete, *activity.gaps]))
    is_clean = all("accepted" in finding for finding in findings)
    start, redaction = trace.run_start.stored_fields(), trace.manifest.redaction
    host = HostSaw(
        sandbox={key: start[key] for key in _SANDBOX_KEYS if key in start},
        models=_models(trace),
        tools=dict(Counter(call.name or "tool" for call in trace.of(events.ToolCallEvent))),
        files=_files(trace),
        outside=_outside(activity),
        git=list(_git(trace)),
        given=list(_given(trace)),
        network=_network(trace, activity),
        secrets=dict(redaction.rules_fired) if redaction else {},
        unreported=_unreported(trace),
    )
    return Audit(
        runId=trace.run_id,
        verdict="incomplete" if gaps else "clean" if is_clean else "findings",
        findings=findings,
        incomplete=gaps,
        own=own,
        mode=trace.run_start.mode or "record",
        parentRun=trace.manifest.parent_run,
        integrity=trace.integrity(),
        argv=trace.manifest.argv,
        host=host,
        inside=_inside(trace),
        processes=process_rows(activity.processes),
        blindSpots=[*_blind_spots(trace), *dict.fromkeys(activity.unread)],
    )


def unreadable(name: str, reason: str) -> Judgement:
    """The judgement on a run or a bundle that could not be opened."""
    return Judgement(
        runId=name,
        verdict="incomplete",
        findings=[],
        incomplete=[reason],
        own=False,
        processes=[],
        blindSpots=[],
    )


def fails(audit: Judgement, threshold: Severity) -> bool:
    """Whether the audit is incomplete, or has a finding at least this bad that is not accepted."""
    bad = SEVERITIES[: SEVERITIES.index(threshold) + 1]
    return bool(audit["incomplete"]) or any(
        finding["severity"] in bad and "accepted" not in finding for finding in audit["findings"]
    )


def title_of(audit: Judgement) -> str:
    """Name a run as the user knows it, which an experiment's new id does not."""
    return f"{audit['source']} ({audit['runId']})" if "source" in audit else audit["runId"]


def headline(audit: Judgement) -> str:
    """The verdict in a few words, as in `incomplete, 1 high, 2 low`."""
    levels = Counter("accepted" if "accepted" in each else each["severity"] for each in audit["findings"])
    verdict: str = "" if audit["verdict"] == "findings" else audit["verdict"]
    if verdict == "clean" and not audit["own"] and audit.get("mode") != "experiment":
        verdict = "clean as far as its trace shows"
    return joined(verdict, *(f"{number:,} {level}" for level, number in levels.items()))


def writable_folders(trace: Trace) -> list[str]:
    """The host's folders that the run could write, by its own account."""
    mounts = trace.run_start.stored_fields().get("mounts")
    paths = (
        [dig(each, "path") for each in mounts if dig(each, "writable")] if isinstance(mounts, list) else []
    )
    return [path for path in (trace.manifest.cwd, *paths) if path and isinstance(path, str)]


def _models(trace: Trace) -> list[ModelUse]:
    def upstream(reply: events.ModelResponse) -> str | None:
        return None if reply.source in ("trace", "orca") else reply.upstream or "its provider"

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


def _outside(activity: Activity) -> dict[str, dict[str, str]]:
    areas: dict[str, dict[str, str]] = {}
    for change in activity.changes:
        if change.area != "snapshots":
            areas.setdefault(change.area, {}).setdefault(change.path, change.status)
    return areas


def _git(trace: Trace) -> Iterator[str]:
    for note in trace.of(notes.GitCommits):
        yield f"made commits, kept as {note.ref or 'a ref under refs/orca'}"
    for refused in trace.of(notes.GitCommitsRefused):
        yield f"did git work that was not brought back: {refused.reason}"
    for nested in trace.of(notes.NestedGit):
        yield f"made or changed {some(nested.paths, 10)}: git would run the hooks there"
    for hooks in trace.of(notes.GitHooksChanged):
        yield f"changed {some(hooks.paths, 10)}, which git runs or obeys on the host"
    for use in trace.of(notes.GitRemoteUse):
        yield use.description


def _given(trace: Trace) -> Iterator[str]:
    """List what the run was granted beyond its sandbox's settings."""
    if names := trace.run_start.given_env:
        yield f"the variables {', '.join(names)}"
    for note in trace.of(notes.McpInstrumented):
        for name, entry in note.entries.items():
            yield f"the MCP server {name}: {content.as_text(dig(entry, 'runs'))}"
    for published in trace.of(notes.PublishedPort):
        yield f"port {published.port}, shown on the host's port {published.host_port}"
    for tls in trace.of(notes.TlsIntercept):
        yield f"a certificate authority, to decrypt {some(tls.hosts.split(','), 30)}"


def _network(trace: Trace, activity: Activity) -> list[Contact]:
    contacts: dict[tuple[str, str], Contact] = {}
    for request, response in trace.net_exchanges():
        contact = Contact(
            destination=request.destination,
            outcome="recorded" if request.intercepted else "tunnelled",
            seq=request.seq,
            count=0,
            reason=request.reason,
        )
        if request.blocked:
            contact["outcome"] = "failed" if request.failed else "refused"
        elif request.sunk:
            contact["outcome"] = "sunk"
        elif response and response.source_seq is not None:
            contact["outcome"] = "replayed"
        contacts.setdefault((contact["destination"], contact["outcome"]), contact)["count"] += 1
    proxied = {destination for destination, _ in contacts}
    for each in activity.contacts:  # A connect to a bare address or another port never gets to the proxy.
        if each.outcome == "attempted" and f"{each.host}:{each.port}" not in proxied:
            first = Contact(destination=each.peer, outcome="attempted", seq=each.seq, count=0, reason="")
            contacts.setdefault((each.peer, "attempted"), first)["count"] += 1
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
    codes = {seq: end.exit_code for end in trace.of(events.ShellResult) for seq in end.causes}
    asked_for = (step for step in steps_of(trace) if isinstance(step.event, events.ToolCallEvent))
    calls = {command.exec.seq: step.event.seq for step in asked_for for command in step.commands}
    inside = InsideReported(commands=[], housekeeping=[], mcp={})
    for event in trace.of(events.ShellExec):
        seq, text = event.seq, shlex.join(event.argv) if event.helper else event.script
        command = Command(seq=seq, command=text, exitCode=codes.get(seq), call=calls.get(seq))
        (inside["housekeeping"] if event.helper else inside["commands"]).append(command)
    asked = (event for event in trace.of(events.McpRequest) if event.kind == "request")
    names = (" ".join(filter(None, (event.server, event.method, event.tool))) for event in asked)
    inside["mcp"] = dict(Counter(names))
    return inside


def _blind_spots(trace: Trace) -> Iterator[str]:
    if trace.run_start.sandbox != "docker":
        yield "it names no sandbox, so the agent could reach any file or host, and this trace, unseen"
    elif tracing_gap(trace):
        yield "connections to an IP address or an unlisted port fail without a record"
    else:
        yield "a connection to an IP address fails, so what it would have carried is not known"
    if trace.of(events.FsSnapshot):
        reads = "reads of other files than decoys" if trace.of(notes.Decoys) else "reads"
        yield f"snapshots miss {reads}, the content of ignored files, and a change undone within one turn"
    else:
        yield "it has no snapshots, so nothing is known of its files"
    if trace.run_start.shell is False:
        yield "shell commands were not recorded"
    for note in trace.of(notes.FsSkipped):
        yield f"snapshots left out {count(note.count, 'file')}: {some(list(note.paths))}"
    if dropped := [note.at_least for note in trace.of(notes.RefusalsNotWritten)]:
        yield f"at least {count(max(dropped), 'further refusal')} went unwritten"
    if trace.of(notes.StructureTruncated):
        yield "later reports on the agent's structure were left out"
    if trace.problems:
        yield f"{count(len(trace.problems), 'line')} of the trace could not be read"
