"""The manifest and the event envelope, as they are checked on reading. `schemas/` says the same in JSON."""

from datetime import UTC, datetime
from typing import Annotated, Literal, NamedTuple

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from orca.trace.jsonio import Json
from orca.trace.layout import RUN_ID

EventType = Literal[
    "run.start", "run.end",
    "model.request", "model.response", "tool.call", "tool.result",
    "fs.snapshot", "fs.change", "shell.exec", "shell.result",
    "mcp.request", "mcp.response", "net.request", "net.response", "retrieval.context",
    "agent.start", "agent.handoff", "agent.guardrail", "graph.node.start", "graph.node.end",
    "session.snapshot", "divergence", "error", "fork", "route.decision", "note", "checkpoint",
]  # fmt: skip
Actor = Literal["agent", "harness", "model", "orca", "gateway", "tool", "user"]
_EXACT = 1 << 53  # the integers that every JSON reader keeps


def _real_time(text: str) -> str:
    try:
        datetime.fromisoformat(text).astimezone(UTC)
    except OverflowError as error:
        raise ValueError("the time is out of range") from error
    return text


Count = Annotated[int, Field(ge=0, lt=_EXACT)]
RunId = Annotated[str, Field(pattern=f"^{RUN_ID.pattern}$")]
Time = Annotated[
    str,
    Field(pattern=r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)$"),
    AfterValidator(_real_time),
]


class _Model(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, defer_build=True)


class Adapter(_Model):
    """What launched the agent. `harness_version` is the agent's own version."""

    id: str
    version: str | None = None
    harness_version: str | None = None


class Git(_Model):
    """The project's repository when the run began."""

    head: str | None = None
    branch: str | None = None
    dirty: bool | None = None


class Platform(_Model):
    """The recording machine, in Node's spelling."""

    os: str
    arch: str
    node: str


class Counts(_Model):
    """Totals at the seal."""

    events: Count | None = None
    blobs: Count | None = None


class Redaction(_Model):
    """How many secrets of each kind were taken out."""

    policy_version: Count
    rules_fired: dict[str, Count] = Field(default_factory=dict)


class Integrity(_Model):
    """The seal."""

    events_sha256: Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
    blob_count: Count


class Manifest(_Model):
    """`manifest.json`."""

    schema_version: str
    run_id: RunId
    created_at: Time
    orca_version: str
    adapter: Adapter
    argv: list[str]
    cwd: str
    env_allowlisted: dict[str, str] = Field(default_factory=dict)
    git: Git | None = None
    platform: Platform | None = None
    parent_run: RunId | None = None
    fork_point: Count | None = None
    fork_model: str | None = None
    ended_at: Time | None = None
    counts: Counts | None = None
    redaction: Redaction | None = None
    exit_code: Annotated[int, Field(gt=-_EXACT, lt=_EXACT)] | None = None
    integrity: Integrity | None = None


class Event(_Model):
    """A line of `events.jsonl`. `attrs` may hold anything, so read it through the typed accessors."""

    seq: Count
    ts: Time
    mono_us: Count
    turn: Count
    type: EventType
    actor: Actor
    causes: list[Count] = Field(default_factory=list)
    attrs: dict[str, Json] = Field(default_factory=dict)
    payload: Json = None
    redacted: list[str] = Field(default_factory=list)

    def raw(self) -> dict[str, Json]:
        """The envelope as it is stored, with references unresolved."""
        return {name: value for name, value in self if name in self.model_fields_set}

    def text(self, key: str, default: str = "") -> str:
        """An attribute that should be a string."""
        value = self.attrs.get(key)
        return value if isinstance(value, str) else default

    def number(self, key: str, default: int = 0) -> int:
        """An attribute that should be a number, rounded."""
        value = self.optional_number(key)
        return default if value is None else value

    def optional_number(self, key: str) -> int | None:
        """The same, where absence has a meaning of its own."""
        value = self.attrs.get(key)
        if isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < _EXACT:
            return round(value)
        return None

    def flag(self, key: str) -> bool:
        """Whether an attribute is `true`."""
        return self.attrs.get(key) is True

    def texts(self, key: str) -> list[str]:
        """The strings in an attribute that should be a list of them."""
        value = self.attrs.get(key)
        return [item for item in value if isinstance(item, str)] if isinstance(value, list) else []

    def mapping(self, key: str) -> dict[str, Json]:
        """An attribute that should be an object."""
        value = self.attrs.get(key)
        return value if isinstance(value, dict) else {}


class Exchange(NamedTuple):
    """A request, and its response if one was recorded."""

    request: Event
    response: Event | None


class Checkpoint(NamedTuple):
    """An event at which the files are known, so that a fork can start there."""

    seq: int
    turn: int
    tree: str | None
