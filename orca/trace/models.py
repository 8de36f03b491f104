"""The pydantic models that validate a manifest and an event's envelope. `schemas/` has the JSON Schemas."""

from datetime import UTC, datetime
from typing import Annotated, Literal, NotRequired

from pydantic import AfterValidator, BaseModel, ConfigDict, Field
from typing_extensions import TypedDict  # pydantic cannot check typing.TypedDict before Python 3.12

from orca.trace.jsonio import Json
from orca.trace.layout import MAX_INTEGER, RUN_ID

EventType = Literal[
    "run.start", "run.end",
    "model.request", "model.response", "tool.call", "tool.result",
    "fs.snapshot", "fs.change", "shell.exec", "shell.result",
    "mcp.request", "mcp.response", "net.request", "net.response", "retrieval.context",
    "agent.start", "agent.handoff", "agent.guardrail", "graph.node.start", "graph.node.end",
    "session.snapshot", "divergence", "error", "fork", "route.decision", "note", "checkpoint",
]  # fmt: skip
Actor = Literal["agent", "harness", "model", "orca", "gateway", "tool", "user"]


def _real_time(text: str) -> str:
    try:
        datetime.fromisoformat(text).astimezone(UTC)
    except OverflowError as error:
        raise ValueError("the time is out of range") from error
    return text


Count = Annotated[int, Field(ge=0, lt=MAX_INTEGER)]
RunId = Annotated[str, Field(pattern=f"^{RUN_ID.pattern}$")]
Time = Annotated[
    str,
    Field(pattern=r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)$"),
    AfterValidator(_real_time),
]


class _Model(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, defer_build=True)


class AdapterInfo(_Model):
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
    """The recording machine, with the names that Node uses, such as `x64`."""

    os: str
    arch: str
    node: str


class Counts(_Model):
    """How many events and blobs the run had when it ended."""

    events: Count | None = None
    blobs: Count | None = None


class Redaction(_Model):
    """How many secrets of each kind were taken out."""

    policy_version: Count
    rules_fired: dict[str, Count] = Field(default_factory=dict)


class Integrity(_Model):
    """The hash that seals a finished run, so that later changes can be detected."""

    events_sha256: Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
    blob_count: Count


class Manifest(_Model):
    """`manifest.json`."""

    schema_version: str
    run_id: RunId
    created_at: Time
    orca_version: str
    adapter: AdapterInfo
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
    exit_code: Annotated[int, Field(gt=-MAX_INTEGER, lt=MAX_INTEGER)] | None = None
    integrity: Integrity | None = None


class Envelope(TypedDict):
    """A line of `events.jsonl`."""

    __pydantic_config__ = ConfigDict(extra="forbid", strict=True)  # type: ignore[misc]

    seq: Count
    ts: Time
    mono_us: Count
    turn: Count
    type: EventType
    actor: Actor
    causes: NotRequired[list[Count]]
    attrs: NotRequired[dict[str, Json]]
    payload: NotRequired[Json]
    redacted: NotRequired[list[str]]
