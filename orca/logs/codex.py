"""Codex's logs: `~/.codex/sessions/YYYY/MM/DD/rollout-*.jsonl`. A subagent has such a file of its own."""

import posixpath
import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import unquote

from orca.adapters.codex import CODEX
from orca.logs.log import AgentLog, Header, Sighting, Step, ThreadReader, Unknown, lines_of, time_of
from orca.trace.jsonio import dig, strings
from orca.wire.dialect import RESPONSES
from orca.wire.model import Json
from orca.wire.parsing import arguments
from orca.wire.shape import Object, as_count, as_object, as_objects, as_text, without

_BOOKKEEPING = {"world_state", "inter_agent_communication_metadata"}
_LONGEST_SESSION = 400  # days
_PRINTS_FILE = re.compile(r"(?:cat|sed -n '?1,(\d{1,6})p'?) ([\w./@+][\w./@+-]*)")
_OUTPUT = re.compile(r"(?:.*\n){0,3}?Process exited with code 0\n(?:.*\n)?Output:\n")
_REFUSAL = re.compile(r"(exec command|patch) rejected by user")


class CodexLog(AgentLog):
    ADAPTER = CODEX
    PATTERNS = ("sessions/*/*/*/rollout-*.jsonl", "archived_sessions/rollout-*.jsonl")

    @classmethod
    def header_of(cls, path: Path) -> Header | None:
        line = next(lines_of(path), None)
        with suppress(ValueError):
            if dig(line, "type") == "session_meta":
                meta = as_object(dig(line, "payload"))
                return Header(
                    session=as_text(meta.get("id")),
                    version=as_text(meta.get("cli_version")),
                    cwd=as_text(meta.get("cwd")),
                    time=time_of(meta.get("timestamp")),
                    branch=as_text(dig(meta, "git", "branch")),
                    commit=as_text(dig(meta, "git", "commit_hash")),
                    parent=as_text(dig(meta, "source", "subagent", "thread_spawn", "parent_thread_id")),
                )
        return None

    def subagent_files(self) -> list[Path]:
        """Look beside the log, and in the folders of the days on which it grew."""
        folders = {self.path.parent}
        if self.is_own:
            days = (datetime.fromtimestamp(self.path.stat().st_mtime, UTC) - self.header.time).days
            dates = (self.header.time + timedelta(day) for day in range(min(days, _LONGEST_SESSION) + 3))
            folders |= {self.folder().resolve() / f"sessions/{date:%Y/%m/%d}" for date in dates}
        family, found = {self.header.session}, []
        for path in sorted(path for folder in folders for path in folder.glob("rollout-*.jsonl")):
            header = self.header_of(path) if path.is_file() and not path.is_symlink() else None
            if header and header.parent in family and header.session not in family:
                family.add(header.session)
                found.append(path)
        return found

    def reader(self, path: Path) -> ThreadReader:
        return _Reader(Step(RESPONSES, self.header.time), self.header.cwd, subagent=path != self.path)


class _Reader(ThreadReader):
    def __init__(self, first: Step, cwd: str, *, subagent: bool) -> None:
        super().__init__(first)
        self._cwd, self._subagent = cwd, subagent
        self._inherited = 0
        """A subagent's log begins with this many lines of its parent's."""

    def take(self, line: Object) -> None:
        kind, payload = as_text(line.get("type")), as_object(line.get("payload"))
        if kind in _BOOKKEEPING or as_count(line.get("ordinal")) < self._inherited:
            return
        time = time_of(line.get("timestamp"))
        if kind == "session_meta":
            if self._subagent and not self.coming.thread:
                self.coming.thread = as_text(payload.get("id"))
                self.coming.thread_name = as_text(payload.get("agent_path")) or "subagent"
                self._inherited = as_count(payload.get("subagent_history_start_ordinal"))
        elif kind == "turn_context":
            self.coming.model = as_text(payload.get("model"))
        elif kind == "response_item":
            self._item(without(payload, ["internal_chat_message_metadata_passthrough"]), time)
        elif kind == "token_usage_record":
            self._count(payload.get("usage"))
        elif kind == "event_msg":
            self._event(payload)
        elif kind == "compacted":
            self._compacted(as_text(payload.get("message")), time)
        else:
            raise Unknown(f"unknown type {kind}")

    def _item(self, item: Object, time: datetime) -> None:
        kind, step = as_text(item.get("type")), self.latest
        if kind == "reasoning" or kind.endswith("_call") or item.get("role") == "assistant":
            if not (step and step.body) or "usage" in step.body or self.coming.added or step.compacts:
                step = self._begin(time)
            assert step.body
            step.body["output"].append(item)
            step.answered = time
            return
        self.coming.add(item, time)
        if kind == "agent_message" and self._subagent:
            self.coming.prompts += list(strings(item.get("content")))[-1:]
        elif isinstance(output := item.get("output"), str):
            self._output(as_text(item.get("call_id")), output)

    def _begin(self, time: datetime) -> Step:
        body = {"object": "response", "status": "completed", "model": self.coming.model, "output": []}
        return self.begin_reply(body, time)

    def _event(self, event: Object) -> None:
        """Most events repeat an item. These tell more."""
        item = as_object(event.get("item")) if event.get("type") == "item_completed" else event
        match item.get("type"):
            case "token_count":
                self._count(dig(item, "info", "last_token_usage"))
            case "user_message":
                self.coming.prompts.append(as_text(item.get("message")))
            case "UserMessage":
                parts = as_objects(item.get("content"))
                self.coming.prompts.append("".join(as_text(part.get("text")) for part in parts))
            case "thread_rolled_back":
                self.coming.rewound = True
            case "CommandExecution" if item.get("exit_code") == 0 and len(calls := self._calls()) == 1:
                cwd = unquote(as_text(item.get("cwd")).removeprefix("file://"))
                for command in list(strings(item.get("command")))[-1:]:
                    self._printed(next(iter(calls)), command, cwd, as_text(item.get("aggregated_output")))

    def _count(self, usage: Json) -> None:
        if usage and self.latest and self.latest.body and "usage" not in self.latest.body:
            names = ("input_tokens", "output_tokens", "cached_input_tokens", "reasoning_output_tokens")
            sent, written, cached, reasoning = (as_count(dig(usage, name)) for name in names)
            self.latest.body["usage"] = {
                "input_tokens": sent,
                "input_tokens_details": {"cached_tokens": cached},
                "output_tokens": written,
                "output_tokens_details": {"reasoning_tokens": reasoning},
                "total_tokens": sent + written,
            }

    def _compacted(self, message: str, time: datetime) -> None:
        """The summary is the latest reply, unless the server compacted and the log has no reply."""
        step = self.latest
        said = (
            [text for item in step.body["output"][-1:] for text in _texts(item)] if step and step.body else []
        )
        if not (step and said and message.endswith(said[-1])):
            step = self._begin(time)
            assert step.body
            content = [{"type": "output_text", "text": message or "(The summary is encrypted.)"}]
            step.body["output"].append({"type": "message", "role": "assistant", "content": content})
        step.compacts = True

    def _calls(self) -> dict[str, Object]:
        items = self.latest.body["output"] if self.latest and self.latest.body else []
        return {as_text(item["call_id"]): item for item in items if "call_id" in item}

    def _output(self, call_id: str, output: str) -> None:
        if _REFUSAL.match(output):
            self.coming.refused.append(call_id)
        elif (header := _OUTPUT.match(output)) and (call := self._calls().get(call_id)):
            given = arguments(as_text(call.get("arguments")))
            command, cwd = as_text(dig(given, "cmd")), as_text(dig(given, "workdir"))
            self._printed(call_id, command, cwd, output[header.end() :])

    def _printed(self, call_id: str, command: str, cwd: str, output: str) -> None:
        """Keep the output of a command that printed one whole file."""
        found = _PRINTS_FILE.fullmatch(command)
        if found and " truncated" not in output and not (found[1] and output.count("\n") >= int(found[1])):
            sighting = Sighting(call_id, posixpath.normpath(posixpath.join(self._cwd, cwd, found[2])), output)
            if sighting not in self.coming.sightings:
                self.coming.sightings.append(sighting)


def _texts(item: Object) -> list[str]:
    return [as_text(part.get("text")) for part in as_objects(item.get("content"))]
