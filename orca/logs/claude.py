"""Claude Code's logs: `~/.claude/projects/FOLDER/SESSION.jsonl`, with subagents in `SESSION/subagents`."""

import re
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from itertools import islice
from pathlib import Path

from orca.adapters.claude import CLAUDE
from orca.logs.log import AgentLog, Header, Sighting, Step, ThreadReader, Unknown, lines_of, time_of
from orca.trace.jsonio import dig
from orca.wire.dialect import ANTHROPIC
from orca.wire.model import Json
from orca.wire.shape import Object, as_object, as_objects, as_text

_BOOKKEEPING = {
    *("api-request", "api-request-shape", "api-request-blob", "api-request-route", "atis-latch"),
    *("call-started", "cost-state", "last-prompt", "mode", "permission-mode", "queue-operation"),
    *("tools-used", "summary", "progress", "file-history-snapshot", "custom-title", "ai-title"),
}
_HEADER_LINES = 200
_NOT_TYPED = re.compile(
    r"\s*(<(local-command-\w+|bash-\w+|task-notification|system-reminder|ide_\w+)>"
    r"|\[Request interrupted by user|\[SYSTEM NOTIFICATION)"
)
_COMMAND = re.compile(r"<command-(name|args)>([^<]*)</command-")
_REFUSAL = re.compile(
    r"The user doesn't want to (proceed|take this action)|Claude requested permissions? to "
    r"|Permission (to use|for this) .{0,2000}? denied|This command requires approval",
    re.DOTALL,
)
_SUMMARY = re.compile(r"Summary:\n(.*?)(?:\n\nIf you need specific details |\Z)", re.DOTALL)
_STATUS_LINE = re.compile(r'^([ MTADRCU?]?[ MTADRCU?]) (?:"?(.+?)"? -> )?"?(.+?)"?$', re.MULTILINE)


class ClaudeLog(AgentLog):
    ADAPTER = CLAUDE
    PATTERNS = ("projects/*/*.jsonl",)

    @classmethod
    def header_of(cls, path: Path) -> Header | None:
        header = None
        for line in islice(lines_of(path), _HEADER_LINES):
            if isinstance(line, str):
                continue
            with suppress(ValueError):
                if header is None and line.get("type") == "user" and line.get("sessionId"):
                    session, version, cwd, branch = (
                        as_text(line.get(key)) for key in ("sessionId", "version", "cwd", "gitBranch")
                    )
                    parent = session if line.get("isSidechain") else ""
                    header = Header(
                        session, version, cwd, time_of(line.get("timestamp")), branch, parent=parent
                    )
                if header and (status := as_text(dig(line, "attachment", "context", "gitStatus"))):
                    return _with_status(header, status)
            if header and line.get("type") == "assistant":
                break
        return header

    def subagent_files(self) -> list[Path]:
        found = self.path.with_suffix("").glob("subagents/agent-*.jsonl")
        return sorted(path for path in found if path.is_file() and path.resolve() == path)

    def reader(self, path: Path) -> ThreadReader:
        first = Step(ANTHROPIC, self.header.time)
        if path != self.path:
            first.thread, first.thread_name = path.stem.removeprefix("agent-"), "subagent"
            if (meta := path.with_suffix(".meta.json")).is_file():
                name = dig(next(lines_of(meta), None), "agentType")
                first.thread_name = name if isinstance(name, str) else first.thread_name
        return _Reader(first, sidechain=bool(first.thread or self.header.parent))


def _with_status(header: Header, status: str) -> Header:
    """Add what the text of `git status` and `git log` in the first prompt tells."""
    changes, _, commits = status.partition("\nStatus:\n")[2].partition("\nRecent commits:\n")
    uncommitted: dict[str, str] = {}
    for letters, old, path in _STATUS_LINE.findall(changes):
        uncommitted |= {old: "D ", path: "A "} if old else {path: letters.rjust(2)}
    commit = re.match("[0-9a-f]{7,40}", commits)
    whole = "(truncated" not in changes
    return replace(header, commit=commit[0] if commit else "", uncommitted=uncommitted if whole else None)


class _Reader(ThreadReader):
    """Reads in the file's order, which is that of events. Parents only tell where the user went back."""

    def __init__(self, first: Step, *, sidechain: bool) -> None:
        super().__init__(first)
        self._sidechain = sidechain
        self._replies = 0
        self._replies_at: dict[str, int] = {}
        """For each line's id, how many replies had begun by then."""
        self._command = ""
        """A slash command, which is a prompt only if the agent does not answer it by itself."""

    def take(self, line: Object) -> None:
        kind, uuid = as_text(line.get("type")), as_text(line.get("uuid"))
        if kind in _BOOKKEEPING or uuid in self._replies_at:  # a resumed session may repeat lines
            return
        if kind not in ("user", "assistant", "attachment", "system"):
            raise Unknown(f"unknown type {kind}")
        if line.get("isSidechain") and not self._sidechain:
            raise Unknown("a subagent's line in the main file")
        time = time_of(line.get("timestamp"))
        if kind == "assistant":
            self._reply(as_object(line.get("message")), time)
        elif kind == "user":
            self._user(line, time)
        elif kind == "attachment":
            self._attachment(line, time)
        elif dig(line, "compactMetadata", "trigger") == "manual":
            self.coming.prompts.append("/compact")
        if uuid:
            self._replies_at[uuid] = self._replies

    def _reply(self, message: Object, time: datetime) -> None:
        blocks, model = as_objects(message.get("content")), as_text(message.get("model"))
        if model == "<synthetic>":  # the agent's own words, such as an error message
            return
        step = self.latest
        if not (step and step.body and message.get("id") and step.body.get("id") == message["id"]):
            if self._command:
                self.coming.prompts.append(self._command)
            step, self._command = self.begin_reply({"content": []}, time), ""
            self._replies += 1
        assert step.body
        step.body = message | {"content": step.body["content"] + blocks}
        step.model = self.coming.model = model
        step.answered = time

    def _user(self, line: Object, time: datetime) -> None:
        content, step = dig(line, "message", "content"), self.coming
        blocks = _blocks(content)
        texts = [as_text(block.get("text")) for block in blocks if block.get("type") == "text"]
        if line.get("isCompactSummary"):
            self._summary("\n".join(texts), time)
        self.coming.add({"role": "user", "content": blocks}, time)
        results = [block for block in blocks if block.get("type") == "tool_result"]
        for result in results:
            call_id = as_text(result.get("tool_use_id"))
            step.sightings += _sightings(call_id, line.get("toolUseResult"))
            if result.get("is_error") and _REFUSAL.match(str(result.get("content"))):
                step.refused.append(call_id)
        if results or line.get("isMeta") or line.get("isCompactSummary"):
            return
        typed = "\n".join(text for text in texts if not _NOT_TYPED.match(text))
        if typed.startswith("<command-"):
            self._command = " ".join(text for _, text in _COMMAND.findall(typed)).strip()
        elif typed:
            step.prompts.append(typed)
            step.rewound |= (
                self._replies_at.get(as_text(line.get("parentUuid")), self._replies) < self._replies
            )
        if not typed.startswith("<command-"):
            self._command = ""

    def _summary(self, text: str, time: datetime) -> None:
        """The log has no reply to the call that compacts, but quotes it in the next message."""
        found = _SUMMARY.search(text)
        content = [{"type": "text", "text": f"<summary>\n{found[1] if found else text}\n</summary>"}]
        body = {"type": "message", "role": "assistant", "model": self.coming.model, "content": content}
        self.coming.time = time
        self.begin_reply(body | {"stop_reason": "end_turn"}, time).compacts = True

    def _attachment(self, line: Object, time: datetime) -> None:
        for part in as_objects(line.get("rendered")):
            self.coming.add({"role": "system", "content": _blocks(part.get("content"))}, time)
        attachment = as_object(line.get("attachment"))
        if attachment.get("type") == "queued_command" and attachment.get("commandMode") == "prompt":
            typed = _blocks(attachment.get("prompt"))  # while the agent was at work
            self.coming.add({"role": "user", "content": typed}, time)
            self.coming.prompts.append("\n".join(as_text(block.get("text")) for block in typed))


def _blocks(content: Json) -> list[Object]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else as_objects(content)


def _sightings(call_id: str, result: Json) -> list[Sighting]:
    """The file that a Read showed whole, or that an Edit or a Write found."""
    path, text = dig(result, "filePath"), dig(result, "originalFile")
    if dig(result, "type") == "create" and isinstance(path, str):
        return [Sighting(call_id, path, None)]
    read = dig(result, "file")
    if dig(read, "startLine") == 1 and dig(read, "numLines") == dig(read, "totalLines"):
        path, text = dig(read, "filePath"), dig(read, "content")
    return [Sighting(call_id, path, text)] if isinstance(path, str) and isinstance(text, str) else []
