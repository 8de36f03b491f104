"""What the logs of all agents are read into: a `Header`, and a `Step` for each model call."""

import heapq
import os
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import ClassVar, NamedTuple

from orca.adapters import Adapter
from orca.base.words import excerpt
from orca.trace import jsonio
from orca.trace.layout import MIB
from orca.wire.dialect import Dialect
from orca.wire.model import Json, Reply, Request, ToolCall, ToolResult
from orca.wire.shape import Object, as_text, dumps
from orca.workspace.ignored.secrets import is_env_file, secrets_in

MAX_LINE = 32 * MIB
MAX_SUBAGENTS = 500
"""Their files are all open at once."""
_MAX_KINDS = 50


@dataclass(frozen=True)
class Header:
    """Where and when a conversation began."""

    session: str
    version: str
    cwd: str
    time: datetime
    branch: str = ""
    commit: str = ""
    """Possibly shortened."""
    uncommitted: dict[str, str] | None = None
    """The two letters of `git status --short` for each path. None if the log does not say."""
    parent: str = ""
    """In a subagent's log, the session that started it."""

    def __post_init__(self) -> None:
        path = PurePosixPath(self.cwd)
        if not path.is_absolute() or ".." in path.parts or not self.cwd.isprintable():
            raise ValueError("the working folder is no absolute path")


class Sighting(NamedTuple):
    """A whole file as a tool call found it. `text` is None if there was no such file."""

    call_id: str
    path: str
    text: str | None


@dataclass(eq=False)
class Step:
    """One model call: what the agent added to the conversation since the last reply, and the next reply."""

    dialect: Dialect
    time: datetime
    thread: str = ""
    """A subagent's id. Empty in the main conversation."""
    thread_name: str = ""
    model: str = ""
    added: list[Object] = field(default_factory=list)
    """Messages or items, in the API's own form."""
    prompts: list[str] = field(default_factory=list)
    """What the user typed, or what a subagent was told."""
    sightings: list[Sighting] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)
    """The ids of calls that were not run, because the user or a rule said no."""
    rewound: bool = False
    """Whether the user went back to an earlier point of the conversation first."""
    compacts: bool = False
    """Whether the reply is a summary that replaces the conversation."""
    body: Object | None = None
    """The reply, in the API's own form. None where the log ends without one."""
    answered: datetime | None = None

    @property
    def document(self) -> Object:
        """A request that holds only what is new."""
        return {"model": self.model, "messages" if self.dialect.name == "anthropic" else "input": self.added}

    @cached_property
    def request(self) -> Request:
        return self.dialect.parse_request(self.dialect.path, self.document)

    @cached_property
    def reply(self) -> Reply | None:
        return self.dialect.parse_reply(200, dumps(self.body)) if self.body else None

    @property
    def results(self) -> list[ToolResult]:
        """The results of the calls in the reply before."""
        return results_in(self.request)

    @property
    def calls(self) -> list[ToolCall]:
        return [block for block in self.reply.blocks if isinstance(block, ToolCall)] if self.reply else []

    @property
    def secrets(self) -> list[str]:
        """The secrets in the `.env` files that it shows. The project's may have changed since."""
        shown = (text for _, path, text in self.sightings if is_env_file(path.encode(errors="replace")))
        return [value for text in shown for value in secrets_in((text or "")[:MIB])]

    def add(self, item: Object, time: datetime) -> None:
        """Take in a message. Raises WireError for one that the API would refuse."""
        Step(self.dialect, time, added=[item]).request  # noqa: B018
        self.added.append(item)
        self.time = max(self.time, time)

    def next(self, time: datetime) -> "Step":
        """An empty step of the same thread."""
        return Step(self.dialect, time, self.thread, self.thread_name, self.model)


def results_in(request: Request) -> list[ToolResult]:
    return [
        block for message in request.messages for block in message.blocks if isinstance(block, ToolResult)
    ]


class Unknown(ValueError):
    """A line of a kind that orca does not know. The message names the kind."""


class ThreadReader(ABC):
    """Turns the lines of one file into steps. A reply is whole only once the next one begins."""

    def __init__(self, first: Step) -> None:
        self.coming = first
        """The step that has no reply yet."""
        self.latest: Step | None = None
        self.finished: list[Step] = []

    @abstractmethod
    def take(self, line: Object) -> None:
        """Read one line. Raises `Unknown`, or another ValueError for a line of the wrong shape."""

    def begin_reply(self, body: Object, time: datetime) -> Step:
        """Give the coming step its reply, to which later lines may add."""
        self.finished += filter(None, [self.latest])
        step = self.latest = self.coming
        step.body, step.answered, self.coming = body, time, step.next(time)
        return step

    def end(self) -> list[Step]:
        """The steps that are left at the end of the file."""
        unanswered = self.coming.prompts or self.coming.results
        return [step for step in (self.latest, self.coming if unanswered else None) if step]


class AgentLog(ABC):
    """One conversation's log, with those of its subagents. All of it is untrusted."""

    ADAPTER: ClassVar[Adapter]
    PATTERNS: ClassVar[tuple[str, ...]]
    """Where the logs are in the agent's folder."""

    def __init__(self, path: Path, header: Header) -> None:
        self.path, self.header = path, header
        self.skipped: Counter[str] = Counter()
        """How many lines `steps` could not use, by the reason."""

    @classmethod
    @abstractmethod
    def header_of(cls, path: Path) -> Header | None:
        """Read the start of a file. None if it is not this agent's log."""

    @abstractmethod
    def subagent_files(self) -> list[Path]: ...

    @abstractmethod
    def reader(self, path: Path) -> ThreadReader:
        """A reader for the log's own file, or for a subagent's."""

    @classmethod
    def folder(cls) -> Path:
        """The user's folder for this agent."""
        default, variable = cls.ADAPTER.settings_folder
        return Path(os.environ.get(variable) or Path.home() / default).expanduser()

    @property
    def is_own(self) -> bool:
        """Whether the log is in the user's folder for this agent. Any other is a stranger's."""
        return self.path.is_relative_to(self.folder().resolve())

    @cached_property
    def files(self) -> list[Path]:
        return [self.path, *self.subagent_files()]

    def steps(self) -> Iterator[Step]:
        """The model calls of all threads, in the order of their requests. Only a few are held at a time."""
        if left_out := self.files[1 + MAX_SUBAGENTS :]:
            self.skipped[f"subagent files past the first {MAX_SUBAGENTS}"] = len(left_out)
        return heapq.merge(*map(self._thread, self.files[: 1 + MAX_SUBAGENTS]), key=lambda step: step.time)

    def _thread(self, path: Path) -> Iterator[Step]:
        reader = self.reader(path)
        for line in lines_of(path):
            try:
                if isinstance(line, str):
                    raise Unknown(line)
                reader.take(line)
            except Unknown as kind:
                self._skip(str(kind))
            except ValueError:
                self._skip(f"malformed {line.get('type') if isinstance(line, dict) else ''}")
            yield from reader.finished
            reader.finished.clear()
        yield from reader.end()

    def _skip(self, reason: str) -> None:
        reason = excerpt(reason, 60)
        self.skipped[reason if reason in self.skipped or len(self.skipped) < _MAX_KINDS else "other"] += 1


def lines_of(path: Path) -> Iterator[Object | str]:
    """Each line's object, or in its place the reason why it has none."""
    with path.open("rb") as file:
        while line := file.readline(MAX_LINE):
            if len(line) == MAX_LINE and not line.endswith(b"\n"):
                while (rest := file.readline(MIB)) and not rest.endswith(b"\n"):
                    pass
                yield f"over {MAX_LINE // MIB} MiB"
            elif not line.isspace():
                try:
                    value = jsonio.loads(line)
                except ValueError:
                    value = None
                yield value if isinstance(value, dict) else "not JSON" if line.endswith(b"\n") else "cut off"


def time_of(value: Json) -> datetime:
    """Read a line's time. Raises ValueError."""
    time = datetime.fromisoformat(as_text(value))
    if not 2000 <= time.year < 2200:
        raise ValueError("the time is out of range")
    return time.astimezone(UTC)
