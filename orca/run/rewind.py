"""Plan a rewind: a fork at which the user, and not the recording, says what comes next."""

from dataclasses import replace

from orca.base.errors import OrcaError, UsageError
from orca.run.plan import Fork, Handover, Plan
from orca.run.results import RewindPrompt
from orca.trace.commands import shell_commands
from orca.trace.events import FsSnapshot, ToolCallEvent
from orca.trace.notes import PipedInput, TerminalSize, TypedInput
from orca.trace.reader import Exchange, Trace, tree_of


def prompts_of(trace: Trace) -> list[RewindPrompt]:
    """The prompts to choose from. A task in the agent's arguments counts as the first."""
    requests = [exchange.request.seq for exchange in _conversation(trace)]
    heard = (note for note in _typed_prompts(trace) if note.seq < max(requests, default=0))  # not `/exit`
    prompts = [RewindPrompt(seq=note.seq, text=note.line) for note in heard]
    if requests and not (prompts and prompts[0]["seq"] < requests[0]):
        prompts.insert(0, RewindPrompt(seq=0, text=" ".join(trace.manifest.argv)))
    return prompts


def rewind_point(trace: Trace, seq: int) -> Fork:
    """The state of a run just before the prompt at `seq`, or else at the last quiet moment up to `seq`."""
    if not 0 <= seq <= trace.events[-1].seq:
        hint = f"`orca show {trace.run_id}` lists its events"
        raise UsageError(f"--to {seq}: the last event of {trace.run_id} is {trace.events[-1].seq}", hint)
    talk, prompts = _conversation(trace), [note.seq for note in _typed_prompts(trace)]
    begun = [exchange for exchange in talk if exchange.request.seq <= seq]
    if seq not in prompts and begun and not _ended_turn(trace, begun[-1], seq):
        seq = max((point.seq for point in trace.checkpoints() if point.seq <= seq), default=0)
    asked = max((e.request.seq for e in talk if e.request.seq <= seq), default=0)
    seq = max((prompt for prompt in prompts if asked < prompt <= seq), default=seq)

    following = next((e.request.seq for e in talk if e.request.seq > seq), None)
    snapshots = [event for event in trace.of(FsSnapshot) if following is None or event.seq < following]
    # That snapshot has the user's own edits between two prompts, but also what a later `!command` did.
    usable = snapshots and not any(seq < c.exec.seq < snapshots[-1].seq for c in shell_commands(trace))
    handover = Handover(
        entries=sum(note.seq < seq for note in trace.of(TypedInput)),
        mid_turn=following is not None and not any(seq <= prompt < following for prompt in prompts),
    )
    tree, settled = (tree_of(snapshots[-1]), not snapshots[-1].unsettled) if usable else (None, False)
    return Fork(seq, tree, settled, has_prefix=bool(asked), handover=handover)


def for_the_user(plan: Plan) -> Plan:
    """Refuse a rerun that the user cannot take over. One without a terminal is resumed on one."""
    assert plan.parent
    trace = plan.parent.trace
    fork = f"fork it instead: `orca replay {trace.run_id} --from SEQ --prompt TEXT`"
    if not plan.permissions.terminal:
        raise OrcaError(f"{trace.run_id} is a stranger's run, so it may not have your terminal", fork)
    if not (plan.options.sandbox and plan.options.fs):
        raise UsageError("a rewind needs the sandbox and its snapshots", "drop --no-sandbox and --no-fs")
    if not (plan.parent.trees and plan.parent.shadow.has(plan.parent.trees[0])):
        raise OrcaError(f"{trace.run_id} holds no snapshot of its files, so it cannot be rewound")
    if trace.of(TerminalSize):
        return plan
    if not plan.adapter.sessions or any(note.bytes for note in trace.of(PipedInput)):
        why = "its input was piped" if plan.adapter.sessions else "orca cannot resume its agent on one"
        raise OrcaError(f"{trace.run_id} was not recorded on a terminal, and {why}", fork)
    return replace(plan, resumes=True)


def _conversation(trace: Trace) -> list[Exchange]:
    return [exchange for exchange in trace.exchanges() if not exchange.request.side]


def _typed_prompts(trace: Trace) -> list[TypedInput]:
    return [note for note in trace.of(TypedInput) if note.kind == "prompt"]


def _ended_turn(trace: Trace, exchange: Exchange, seq: int) -> bool:
    """Whether the model had answered by `seq`, and asked for no tool."""
    reply = exchange.response
    return bool(
        reply and reply.seq <= seq and all(reply.seq not in c.causes for c in trace.of(ToolCallEvent))
    )
