"""List what an export reveals to its recipient. The list is shown before the export is written."""

import shlex
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

from orca.base.words import count, some
from orca.share.contents import MCP_FRAMES, has_snapshots, run_files
from orca.trace import events, notes
from orca.trace.layout import SNAPSHOTS
from orca.trace.reader import Trace
from orca.workspace.snapshot_store import SnapshotStore

_LISTED = 5
_COUNTED = {
    events.ModelRequest: ("model call", " in full: system prompts, messages, tool definitions and replies"),
    events.ToolCallEvent: ("tool call", ", with input and results"),
    events.ShellExec: ("shell command", ", with output"),
    events.McpRequest: ("MCP message", ""),
    events.SessionSnapshot: ("agent transcript", ""),
    events.AgentStart: ("agent's start", ", with its name and handoffs"),
    events.GraphNodeStart: ("graph step", ", by name"),
    events.FsChange: ("changed file", ", by name"),
}
_NOTED = {
    notes.TypedInput: "what was typed, less hidden input",
    notes.PipedInput: "what was piped in",
    notes.PromptGiven: "the prompt that a fork was given",
    notes.FileGiven: "the files that a fork was given, in full",
    notes.SessionFile: "the earlier conversation that it resumed, in full",
    notes.McpInstrumented: "the names, commands and hosts of its MCP servers",
    notes.GitRemoteUse: "the names of the git remotes that it used, and the refs that it pushed",
    notes.Verified: "a comparison's check, with its output",
}


def disclosure(trace: Trace, *, snapshots: bool) -> list[str]:
    """One line for each kind of content. The lines quote the trace, so escape them to print them."""
    lines = [*_setting(trace), *_events(trace)]
    if snapshots and has_snapshots(trace):
        lines += _snapshots(trace)
    if snapshots and MCP_FRAMES in run_files(trace):
        lines.append("the recorded answers of MCP servers")
    kinds = Counter(str(record.get("rule")) for record in trace.redactions())
    taken = some([f"{number} {kind}" for kind, number in kinds.most_common()], _LISTED) or "nothing"
    return [*lines, f"whatever redaction missed; it took out {taken}"]


def _setting(trace: Trace) -> Iterator[str]:
    manifest = trace.manifest
    yield f"the command line: {shlex.join(manifest.argv)[:200]}"
    yield f"the folder's path, {manifest.cwd}, and the sandbox's settings"
    if manifest.env_allowlisted:
        yield f"the variables {', '.join(manifest.env_allowlisted)}"
    if passed := trace.run_start.agent_env:
        yield f"the variables passed to the agent: {_excerpt(passed)}"
    if facts := trace.run_start.adapter_facts:
        yield f"the agent's settings, and the providers and plan that you use: {_excerpt(facts)}"
    if manifest.git:
        yield f"the git branch and commit: {manifest.git.branch or '-'} {(manifest.git.head or '')[:12]}"


def _excerpt(table: dict[str, str]) -> str:
    return ", ".join(f"{name}={value[:200]}" for name, value in table.items())[:1000]


def _events(trace: Trace) -> Iterator[str]:
    counts = Counter(map(type, trace.events))
    yield from (count(counts[kind], noun) + more for kind, (noun, more) in _COUNTED.items() if counts[kind])
    yield from (what for kind, what in _NOTED.items() if counts[kind])
    if requests := trace.of(events.NetRequest):
        hosts = some(sorted({request.host or "the model API" for request in requests}), _LISTED)
        yield f"{count(len(requests), 'other request')}, with bodies where those were read: {hosts}"


def _snapshots(trace: Trace) -> Iterator[str]:
    shadow = SnapshotStore(trace.dir / SNAPSHOTS)
    trees = [tree for tree in trace.trees() if shadow.has(tree)]
    if not trees:
        return
    paths = {path for path, _, _ in shadow.files(trees[0])}
    for before, after in pairwise(trees):
        paths.update(shadow.differing(after, shadow, before))
    yield f"{count(len(paths), 'file')} in {count(len(trees), 'snapshot')}, with their contents NOT redacted"
    if held := len(trace.noted_secrets(shadow.blob)):
        yield f"{count(held, 'secret')} in those files; see `orca scrub {trace.run_id} --rewrite-fs`"
