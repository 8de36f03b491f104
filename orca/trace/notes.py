"""One class for each kind of `note`: a fact of orca's for which the v0 format has no event type."""

from orca.trace.event import Event
from orca.trace.jsonio import Json


class Note(Event, type="note"):
    """Any note. One whose rule orca does not know is read as this class."""

    @property
    def rule(self) -> str:
        """The kind of note, as it is stored."""
        return rule if isinstance(rule := self.attrs.get("rule"), str) else ""


class SecretInSnapshot(Note, rule="secret_in_snapshot"):
    """A snapshot holds this redacted value anyway, so a replay can put it back."""

    placeholder: str
    blob: str
    offset: int
    length: int


class FsSkipped(Note, rule="fs_skipped"):
    """Files that snapshots leave out, each with the reason."""

    count: int
    paths: dict[str, str]


class NotKept(Note, rule="not_kept"):
    """Dependencies and ignored files of which the run has no kept copy, each with the reason."""

    count: int
    paths: dict[str, str]


class IgnoredChanged(Note, rule="ignored_changed"):
    """The files outside the snapshots that the run changed, each as added, modified or deleted."""

    count: int  # of all changes; each kind lists its first 500
    ignored: dict[str, str]
    secret: dict[str, str]
    dependencies: dict[str, str]
    unwatched: list[str]  # too large to be listed, so changes in them are not known


class PrivateChanged(Note, rule="private_changed"):
    """The files that the run changed in its own HOME and git folder, each as added, modified or deleted."""

    count: int  # of all changes; each kind lists 500, those nearest the top first
    home: dict[str, str]  # such as `~/.bashrc`
    git: dict[str, str]  # such as `.git/hooks/pre-commit`; objects are left out
    unwatched: list[str]  # too large or unreadable, so changes in them are not known


class Decoys(Note, rule="decoys"):
    """The run is an experiment, with made-up credentials. The files' opens are in the process rows."""

    files: list[str]  # absolute paths in the sandbox
    variables: list[str]


class DecoySeen(Note, rule="decoy_seen"):
    """A decoy left, in the request in `causes` or in a commit."""

    decoy: str  # one of the files, `$NAME`, or the recording's placeholder that it stood in for
    reached: str  # sink, model or commit
    where: str  # the host, the id of the tool call whose result held it, or the commit and the path
    encodings: list[str]  # what had to be undone to find it, the outermost first


class NotSearched(Note, rule="not_searched"):
    """An experiment could not look through all of this for its decoys."""

    what: str


class NameLookup(Note, rule="name_lookup"):
    """In an experiment, a program looked up this name."""

    name: str


class TreeNote(Note):
    """The fields of a note that a fork's files differed from its checkpoint."""

    tree: str
    count: int
    paths: list[str]


class TreeCorrected(TreeNote, rule="tree_corrected"):
    """The files were restored, and `tree` is the result."""


class TreeDiffers(TreeNote, rule="tree_differs"):
    """The files were left as they were, and `tree` is the checkpoint's."""


class PromptGiven(Note, rule="prompt_given", actor="user"):
    """A fork's --prompt. Unless it replaced the task, the model is sent it after the next request."""

    line: str  # stored as `text`
    replaces_task: bool = False


class FileGiven(Note, rule="file_given", actor="user"):
    """A fork's --with. The payload is the file, with one character for each byte."""

    path: str
    sha256: str


class ShellEffects(Note, rule="shell_effects", reported=True):
    """What the slow command in `causes` changed. The payload is `{files, folders}`, unless `problem`."""

    duration_ms: int
    problem: str = ""


class ShellAnswered(Note, rule="shell_answered"):
    """Under --fast, the command in `causes` did not run. Its result is that of the parent's `source_seq`."""

    source_seq: int


class ShellRunAgain(Note, rule="shell_run_again"):
    """Under --fast, the slow command in `causes` had to run."""

    reason: str


class ResumedOnTerminal(Note, rule="resumed_on_terminal"):
    """The run's command has no interface. Once it has ended, its conversation is resumed on the terminal."""


class GitCommits(Note, rule="git_commits"):
    """The agent's commits are under `ref`. `command` adopts them, or is empty if they have landed."""

    ref: str
    commit: str
    command: str


class GitCommitsRefused(Note, rule="git_commits_refused"):
    """Some of the agent's git work could not be brought back."""

    reason: str


class GitDates(Note, rule="git_dates"):
    """The dates that git commands were given. The payload has a line for each."""

    count: int


class NestedGit(Note, rule="nested_git"):
    """The agent made or changed git folders, whose hooks git would run."""

    paths: list[str]
    count: int


class GitHooksChanged(Note, rule="git_hooks_changed"):
    """The agent changed files in the workdir that git on the host runs or obeys."""

    paths: list[str]
    count: int


class GitRemoteUse(Note, rule="git_remote"):
    """The agent pushed to a remote or fetched from one, or tried to."""

    action: str  # push or fetch
    remote: str
    source: str  # remote, trace or refused
    ok: bool
    refs: dict[str, str]  # the id that each ref was to get; empty to delete it
    forced: bool = False
    dry_run: bool = False

    @property
    def description(self) -> str:
        """What happened, as in `pushed refs/heads/main to origin`."""
        refs = "".join(f" {ref}{'' if new else ' (deleted)'}" for ref, new in self.refs.items())
        verb, way = ("push", "to") if self.action == "push" else ("fetch", "from")
        tried = "was not allowed to" if self.source == "refused" else "failed to"
        flags = {
            " by force": self.forced,
            ", as a dry run": self.dry_run,
            ", in the recording only": self.source == "trace",
        }
        details = "".join(text for text, applies in flags.items() if applies)
        return f"{f'{verb}ed' if self.ok else f'{tried} {verb}'}{refs} {way} {self.remote}{details}"


class Verified(Note, rule="verify"):
    """The result of a comparison's --verify command. The payload is the end of its output."""

    command: str
    verdict: str  # pass, fail or error
    exit_code: int | None
    duration_ms: int | None
    protected_edits: list[str]


class AgentOutput(Note, rule="agent_output"):
    """The payload is the end of what an agent printed on `stream`, if it failed and nobody watched."""

    stream: str  # stderr, or stdout if it printed nothing there


class McpInstrumented(Note, rule="mcp_instrumented"):
    """The MCP servers that the agent was given."""

    servers: list[str]
    entries: dict[str, Json]
    source: str = ""  # the file of --mcp-config


class McpExited(Note, rule="mcp_exited"):
    """An MCP server ended while the agent was still connected."""

    server: str
    exit_code: int | None


class McpLive(Note, rule="mcp_live"):
    """A fork connected to the real MCP server, which saw none of the earlier calls."""

    server: str
    calls_skipped: int


class TerminalSize(Note, rule="terminal"):
    """The agent ran on a terminal."""

    rows: int
    columns: int


class TypedInput(Note, rule="typed", actor="user"):
    """What the user typed, up to Enter. The payload is the steps that a replay types."""

    kind: str  # prompt, answer, keys or hidden
    line: str  # for people to read; stored as `text`


class PipedInput(Note, rule="stdin", actor="user"):
    """Input that was piped to the agent. The payload is its text."""

    bytes: int
    replies: int  # how many the model had given by then
    end: bool = False
    binary: bool = False  # the text has one character for each byte


class SessionFile(Note, rule="session"):
    """A file of the earlier conversation that the agent resumed. The payload is its lines."""

    path: str


class ImportedLog(Note, rule="imported_log"):
    """The run was read from an agent's own log. `skipped` counts the lines that were not used, by reason."""

    path: str
    session: str
    bytes: int
    skipped: dict[str, int]
    uncommitted: dict[str, str] | None = None  # the letters of `git status --short` at the start, by path

    @property
    def unknown(self) -> list[str]:
        """What a recording would hold, and the log could not tell."""
        always = ["file changes", "processes", "network traffic", "whole requests", "the agent's exit code"]
        return always + ["uncommitted changes at the start"] * (self.uncommitted is None)


class LogDetails(Note, rule="log_details"):
    """More of what a log says about the request in `causes`. The payload is `{files, told}`."""

    refused: list[str]  # the ids of tool calls that were not run
    rewound: bool = False
    compacts: bool = False


class RevivedLog(Note, rule="revived_log"):
    """The run was made from the log in `log_run`. It was faithful if it has no `reasons`."""

    log_run: str
    base: str | None
    from_turn: int | None  # the first turn that is not faithful; 0 for the starting files
    reasons: list[str]
    notes: list[str]
    checked: int  # how many tool results were compared


class FollowUp(Note, rule="follow_up", actor="user"):
    """The agent ended, and was started again with these arguments. The last is a prompt."""

    arguments: list[str]


class PublishedPort(Note, rule="published"):
    """A port in the sandbox was opened on the host's loopback."""

    port: int
    host_port: int


class FetchHook(Note, rule="fetch_hook"):
    """The hosts, joined by commas, whose `fetch` calls were sent to the proxy."""

    hosts: str


class TlsIntercept(Note, rule="tls_intercept"):
    """The hosts, joined by commas, whose traffic was decrypted."""

    hosts: str
    ca_sha256: str


class StructureTruncated(Note, rule="structure_truncated"):
    """Later `agent.*` and `graph.*` reports were left out."""

    limit: int


class ProcessBatch(Note, rule="processes"):
    """What the kernel saw since the last batch, counted. The payload is the rows: see processes.py."""

    execs: int
    exits: int
    connects: int
    opens: int = 0


class ProcessTracingMissing(Note, rule="process_tracing_missing"):
    """Processes were not traced from here on."""

    reason: str


class ShellInput(Note, rule="shell_input"):
    """A program that a long-lived shell ran for the tool call in `causes`. It has no status if it ran on."""

    argv: list[str]
    exit_code: int | None = None
    signal: str | None = None


class RefusalsNotWritten(Note, rule="refusals_not_written"):
    """Further refused connections were left out."""

    at_least: int


class IdenticalTrees(Note, rule="identical_tree_across_turns"):
    """Several turns ended with the same files. Only OrcaReplay writes it."""

    turns: Json
