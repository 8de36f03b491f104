"""One class for each event type. event.py says how fields are stored, and notes.py has the notes."""

from orca.trace.event import Event
from orca.trace.jsonio import Json


class RunStart(Event, type="run.start"):
    """The first event. The fields from `sandbox` on are what the runtime enforced, added by `including`."""

    adapter: str
    cwd: str
    proxy: str
    mode: str  # record, replay, fork, attach, import, or files for a task with no recording
    trusted: bool
    shell: bool | None  # False with --no-shell
    agent_env: dict[str, str]
    adapter_facts: dict[str, str]
    given_env: list[str]  # names only
    allow_host: list[str]
    parent_run: str = ""
    forked_from: str = ""
    format: int | None = None  # None in a trace that orca did not write
    sandbox: str = ""
    image: str = ""
    image_id: str = ""


class RunEnd(Event, type="run.end"):
    """The last event. A run that was cut off has an `error` and no `exit_code`."""

    exit_code: int | None = None
    signal: str = ""
    cause: str = ""
    error: str = ""


class ModelRequest(Event, type="model.request", actor="agent"):
    """A call to a model API. The payload is its body."""

    model: str
    dialect: str
    path: str
    messages: int
    tools: int
    model_blocks: int | None = None  # how many of the model's texts and tool calls the messages hold
    origin: str = ""
    side: bool = False  # outside the conversation, such as a request for a title
    agent: str = ""  # a subagent's name
    agent_id: str = ""


class ModelResponse(Event, type="model.response", actor="model"):
    """The reply to the request in `causes`. The payload is the body that the agent got."""

    model: str
    stop_reason: str
    status: int
    duration_ms: int | None
    streamed: bool
    headers: dict[str, str]
    error: str = ""
    source: str = ""  # live, trace, log or orca
    source_seq: int | None = None
    upstream: str = ""
    decoded_from: str = ""
    retries: int = 0
    withheld_tools: list[str] | None = None
    input_tokens: int | None = None  # without the cached ones
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    billing: dict[str, Json] | None = None  # what else the cost depends on; see record/billing.py
    aborted: bool = False  # by the origin
    abandoned: bool = False  # by the agent


class ToolCallEvent(Event, type="tool.call", actor="model"):
    """A tool call in the response in `causes`."""

    tool_use_id: str
    name: str
    input: Json

    @property
    def arguments(self) -> Json:
        """`input`, or in an early trace that has none, the keys beside the tool's name."""
        beside = {key: value for key, value in self.attrs.items() if key not in ("name", "tool_use_id")}
        return beside.get("input", beside)


class ToolResultEvent(Event, type="tool.result", actor="harness"):
    """What the agent sent back for the call in `causes`. The payload is its text."""

    tool_use_id: str
    name: str
    is_error: bool
    bytes: int | None


class FsSnapshot(Event, type="fs.snapshot"):
    """The workdir's files, as a git tree."""

    tree: str
    changes: int | None
    initial: bool = False
    final: bool = False
    corrected: bool = False  # orca, not the agent, changed the files to match a recording
    unsettled: bool = False  # a command or another exchange was running
    by_user: bool = False  # the changes came from outside the sandbox, and a replay makes them again


class FsChange(Event, type="fs.change"):
    """A file that differs between the latest snapshot and the one before."""

    path: str
    status: str  # added, modified, deleted or renamed
    insertions: int
    deletions: int
    old_path: str | None = None
    eol_only: bool = False
    by_user: bool = False


class ShellExec(Event, type="shell.exec", actor="harness", reported=True):
    """The start of a shell."""

    argv: list[str]
    cwd: str
    command: str = ""  # without the agent's wrapper
    helper: bool = False  # the agent's own housekeeping, and not a command of the model's
    process: int | None = None  # the shell's id among the traced processes

    @property
    def script(self) -> str:
        """The text that the shell ran."""
        return self.command or (
            self.argv[2] if self.argv[1:2] == ["-c"] and self.argv[2:] else " ".join(self.argv)
        )


class ShellResult(Event, type="shell.result", actor="harness", reported=True):
    """The end of the shell in `causes`. The payload is `{stdout, stderr}`."""

    signal: str | None
    exit_code: int | None = None
    duration_ms: int | None = None
    stdout_bytes: int | None = None
    stderr_bytes: int | None = None
    merged: bool | None = None
    truncated: bool | None = None
    unseen: list[str] | None = None
    outlived_agent: bool = False


class NetEvent(Event):
    """The fields that both ends of an HTTP call or a tunnel have. No `host` means the model API."""

    host: str = ""
    port: int | None = None
    intercepted: bool  # False for a tunnel or a refusal
    headers: dict[str, str] | None = None
    truncated: bool | None = None

    @property
    def destination(self) -> str:
        """`host:port`, for people to read."""
        return (
            f"{self.host}:{self.port}"
            if self.host and self.port is not None
            else self.host or "the model API"
        )


class NetRequest(NetEvent, type="net.request", actor="agent"):
    """An HTTP call that is not a model call, a tunnel, or a refused attempt. The payload is the body."""

    method: str = ""
    path: str = ""
    scheme: str = ""
    reason: str = ""
    rule: str = ""  # tls_h2_only or tls_handshake_failed
    blocked: bool = False
    failed: bool = False  # blocked because it was malformed or unreachable, and not by a rule
    sunk: bool = False  # taken by an experiment's sink, so it went nowhere and has no `net.response`


class NetResponse(NetEvent, type="net.response"):
    """The end of the call or tunnel in `causes`. The payload is the body."""

    status: int | None = None
    bytes: int | None = None
    length: int | None = None
    duration_ms: int | None = None
    error: str = ""
    abandoned: bool = False
    decoded_from: str = ""
    source_seq: int | None = None
    headers_dropped: list[str] | None = None
    verbatim: bool = False  # a download, stored as bytes
    altered: bool = False  # a download from which a secret was redacted
    stored: str = ""  # "digest" if only `response_sha256` is kept
    response_sha256: str = ""
    bytes_to_origin: int | None = None
    bytes_to_client: int | None = None


class McpEvent(Event, actor="agent", reported=True):
    """The fields of a JSON-RPC message in either direction. The payload is the message."""

    server: str
    kind: str  # request, notification or response
    method: str = ""
    id: Json = None
    tool: str | None = None
    is_error: bool = False
    source: str = ""  # live, trace or orca
    source_seq: int | None = None
    duration_ms: int | None = None


class McpRequest(McpEvent, type="mcp.request"):
    """Any message from the agent to an MCP server."""


class McpResponse(McpEvent, type="mcp.response"):
    """Any message from an MCP server to the agent."""


class AgentStart(Event, type="agent.start", actor="harness", reported=True):
    """The start of a framework's agent, or of a subagent."""

    name: str
    parent: str | None = None
    handoffs: str | None = None  # names, joined by commas
    tools: int | None = None
    output_type: str | None = None
    agent_id: str = ""
    tool_use_id: str = ""


class AgentHandoff(Event, type="agent.handoff", actor="harness", reported=True):
    """One agent passes the conversation to another."""

    to: str
    from_: str | None = None


class AgentGuardrail(Event, type="agent.guardrail", actor="harness", reported=True):
    name: str
    triggered: bool | None = None
    undecided: bool | None = None


class GraphNodeStart(Event, type="graph.node.start", actor="harness", reported=True):
    """The start of a LangGraph node. The run ids are LangGraph's."""

    node: str
    step: int | None = None
    parent: str | None = None
    run_id: str | None = None
    parent_run_id: str | None = None


class GraphNodeEnd(Event, type="graph.node.end", actor="harness", reported=True):
    """The end of the node in `causes`."""

    node: str
    step: int | None = None
    run_id: str
    error: str | None = None  # the exception's class
    interrupted: bool | None = None


class Divergence(Event, type="divergence"):
    """A replayed request differed from its recording, and the run went on."""

    level: str  # minor or major
    rung: int
    detail: str
    source_seq: int | None  # the recorded request, or -1


class ErrorEvent(Event, type="error"):
    """A request that orca could not answer, or input that it could not type."""

    rule: str
    reason: str
    rung: int | None = None
    source_seq: int | None = None
    differences: list[str] | None = None
    path: str = ""
    kind: str = ""  # OrcaReplay's name for `rule`
    message: str = ""  # and for `reason`


class ForkEvent(Event, type="fork"):
    """Where a fork leaves its parent."""

    parent_run: str
    fork_point: int
    model: str


class RouteDecision(Event, type="route.decision", actor="gateway"):
    """A live call went to another model than the one that the agent asked for."""

    model: str
    target: str  # the dialect that was sent
    recorded: str  # the dialect that the agent spoke
    origin: str
    cross_provider: bool
    reason: str
    dropped: list[str]  # what translation could not carry


class RetrievalContext(Event, type="retrieval.context", actor="harness"):
    """Passages that were found in a prompt. Only OrcaReplay writes it."""

    query: str
    passages: int


class SessionSnapshot(Event, type="session.snapshot", actor="harness"):
    """The agent's own session file. Only OrcaReplay writes it."""


class CheckpointEvent(Event, type="checkpoint"):
    """Reserved by the format, and never written."""
