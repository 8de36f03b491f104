"""Point the agent at orca in place of its MCP servers, for as long as it runs."""

import asyncio
import os
import secrets
import shlex
import socket
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from orca.base.log import Log
from orca.capture.capture import Capture, CaptureContext
from orca.capture.file_history import FileCapture, differing_paths
from orca.capture.mcp.clients import client_of
from orca.capture.mcp.http_transport import McpHttpServer
from orca.capture.mcp.mcp_session import McpServerState
from orca.capture.mcp.stdio_transport import serve_shim
from orca.capture.mcp_configs import MAX_SERVERS, TRANSPORTS, ServerConfig, Table, settings_of
from orca.net.addresses import AddressError, parse_url
from orca.net.egress import EgressRules
from orca.net.upstream import Upstream
from orca.record.flow import ModelFlow
from orca.trace.events import Divergence, FsSnapshot, McpRequest, McpResponse, ModelRequest, RunEnd
from orca.trace.notes import McpInstrumented
from orca.trace.reader import Trace, tree_of
from orca.workspace.snapshot_store import SnapshotStore

PORT = 61080
"""The HTTP port: the same in every container, and above the ports that Linux hands out."""
MAX_CONNECTIONS = 256


class McpCapture(Capture):
    """A recording has the servers that the configs name. A replay or a fork has those of its parent."""

    def __init__(self, context: CaptureContext) -> None:
        super().__init__(context)
        self._rules = EgressRules(context.permissions.network, context.permissions.hosts)
        self._servers: list[McpServerState] = []
        self._changing_turns: dict[int, tuple[str, str]] = {}

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Listen in the sandbox for each server, and give the agent a config with those addresses."""
        context, parent, offline = self.context, self.context.parent, self._rules.offline
        # An agent quotes a failing server's URL to the model. In a container nobody else can reach it.
        token, port = ("mcp", PORT) if context.options.sandbox else (secrets.token_hex(16), 0)
        if parent and not context.fresh:
            entries, named = _recorded_entries(parent.trace)
        else:
            entries = {name: self._entry(config) for name, config in context.mcp_configs.servers.items()}
            named = context.options.mcp_config
        self.recorder.write(McpInstrumented(servers=list(entries), entries=entries, source=named or ""))
        servers = self._servers = [self._server(name, entry) for name, entry in entries.items()]
        for warning in () if offline else self._warnings():
            context.log(warning)
        if parent and not context.in_place:
            local = {server.name for server in servers if server.transport == "stdio"}
            self._changing_turns = _changing_turns(parent.trace, local)
        async with AsyncExitStack() as stack:
            upstream = None if offline else await stack.enter_async_context(Upstream(self._rules))
            http_server = McpHttpServer(servers, token, upstream)
            stack.push_async_callback(http_server.close)
            http = await stack.enter_async_context(self._listening(http_server.serve, port))
            stdio = await stack.enter_async_context(self._listening(lambda s: serve_shim(s, servers, token)))
            for_agent = {
                server.name: entries[server.name]["settings"]
                | self._address(server, f"{token}/{n}", stdio, http)
                for n, server in enumerate(servers)
            }
            client_of(context.adapter).wire(context.launch, for_agent, named)
            yield
        await self._finish()

    async def before_request(self, flow: ModelFlow) -> None:
        """Restore the files that a server wrote in the turn before this request."""
        if flow.source_seq in self._changing_turns:
            await self._restore_files(flow.source_seq)

    async def _finish(self) -> None:
        context, parent, servers = self.context, self.context.parent, self._servers
        context.mcp_due = {
            call.seq: server.describe(call.message)
            for server in servers
            for call in (server.matcher.due() if server.matcher else ())
        }
        if parent and context.exit and not context.live:
            end = parent.trace.events[-1].seq
            if end in self._changing_turns and (files := context.find(FileCapture)):
                await files.take()
                await self._restore_files(end)
        if not parent and servers and all(server.last_seq is None for server in servers):
            message = "the agent spoke to none of its MCP servers through orca"
            hint = (
                "a program must read the config that $MCP_CONFIG_PATH names, or take its path as an argument"
            )
            context.log(Log("warn", "mcp.not_wired", message, hint))

    def _entry(self, config: ServerConfig) -> Table:
        """What the trace keeps of a server's config."""
        runs = shlex.join(self.recorder.redactor.argv(config.argv))
        if config.transport != "stdio":
            runs = self.recorder.redactor.url("/".join(config.url.partition("?")[0].split("/")[:3]))
        return {
            "transport": config.transport,
            "source": config.source,
            "runs": runs,
            "settings": config.settings,
        }

    def _server(self, name: str, entry: Table) -> McpServerState:
        replayer, transport = self.context.replayer, entry["transport"]
        config = self.context.mcp_configs.servers.get(name)
        matcher = replayer.mcp(name).matcher if replayer else None
        if reason := _why_unreachable(config, transport, self._rules):
            config, reason = None, f"the MCP server {name} cannot be reached: {reason}"
        return McpServerState(self.context, name, transport, config, reason, matcher)

    def _warnings(self) -> Iterator[Log]:
        for name, config in ((server.name, server.config) for server in self._servers):
            if config and config.unset:
                names = list(dict.fromkeys(config.unset))
                hint = f"pass --env {names[0]}; a project's config gets only the variables that the agent has"
                yield Log("warn", "mcp.unset", f"the MCP server {name} lacks {', '.join(names)}", hint)
            if config and config.logs_in:
                message = f"the MCP server {name} logs in by OAuth or a helper, which orca does not do"
                yield Log("warn", "mcp.login", message, "give it a token in its headers")
        exposed, files = self.context.mcp_configs.exposed, self.context.find(FileCapture)
        if exposed and files and self.context.parent is None:
            kept = {path for path, _, _ in SnapshotStore(self.recorder.writer.dir / "fs").files(files.tree)}
            for source in sorted(kept.intersection(exposed)):
                message = f"{source} holds a secret, and snapshots keep the project's files as they are"
                hint = "name a variable there and pass --env, or ignore the file in git"
                yield Log("warn", "mcp.exposed", message, hint)

    def _address(self, server: McpServerState, path: str, stdio_port: int, http_port: int) -> Table:
        """The fields of a config entry that lead the agent to orca."""
        if server.transport != "stdio":
            return {"type": server.transport, "url": f"http://127.0.0.1:{http_port}/{path}"}
        python = os.path.join(os.path.dirname(self.context.sandbox.report_socket), "python")
        shim = os.path.join(self.context.sandbox.assets, "mcp_shim.py")
        return {"type": "stdio", "command": python, "args": ["-I", "-S", shim, str(stdio_port), path]}

    @asynccontextmanager
    async def _listening(
        self, serve: Callable[[socket.socket], Coroutine[Any, Any, None]], port: int = 0
    ) -> AsyncIterator[int]:
        """Listen on a port in the sandbox, and serve each connection in a task that ends with the block."""
        tasks: set[asyncio.Task[None]] = set()

        def accept(sock: socket.socket, _: object) -> None:
            if len(tasks) >= MAX_CONNECTIONS:
                return sock.close()
            sock.setblocking(False)
            tasks.add(task := asyncio.create_task(serve(sock)))
            task.add_done_callback(tasks.discard)

        port = await self.context.sandbox.listen(port)
        self.context.dispatcher.ports[port] = accept
        try:
            yield port
        finally:
            del self.context.dispatcher.ports[port]
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _restore_files(self, seq: int) -> None:
        """Take a turn's changes from the parent's snapshots, since a replayed server writes no files.

        Nothing is restored if this run has changed one of those files itself.
        """
        parent, files = self.context.parent, self.context.find(FileCapture)
        before, after = self._changing_turns[seq]
        if not (parent and files and (store := parent.shadow).has(before) and store.has(after)):
            return
        paths = await files.differences(store, after)
        touched = await files.differences(store, before)
        if paths and set(paths) <= set(differing_paths(store, before, store, after)) - set(touched):
            await files.correct(store, after)
            detail = f"restored what changed while an MCP server worked: {', '.join(paths[:5])}"
            self.recorder.write(Divergence(level="minor", rung=2, detail=detail, source_seq=seq))


def _why_unreachable(config: ServerConfig | None, transport: str, rules: EgressRules) -> str:
    if rules.offline:
        return "a replay starts no server"
    if config is None or config.transport != transport or config.is_redacted:
        return f"no config here has it as a {transport} server; --mcp-config names one"
    if transport == "stdio":
        return ""
    try:
        return rules.refusal(parse_url(config.url)[0].host_port) or ""
    except AddressError as error:
        return str(error)


def _recorded_entries(trace: Trace) -> tuple[dict[str, Table], str | None]:
    """A trace's servers, and its --mcp-config. OrcaReplay notes no entries, so its events are used."""
    note = trace.of(McpInstrumented)[0]
    found = note.entries or {event.server: {} for event in trace.of(McpRequest)}
    entries = {}
    for name, entry in list(found.items())[:MAX_SERVERS]:
        entry = entry if isinstance(entry, dict) else {}
        settings = entry.get("settings")
        entries[name] = entry | {
            "transport": TRANSPORTS.get(str(entry.get("transport")), "stdio"),
            "settings": settings_of(settings) if isinstance(settings, dict) else {},
        }
    return entries, note.source or None


def _changing_turns(trace: Trace, local: set[str]) -> dict[int, tuple[str, str]]:
    """The trees before and after each turn in which a `local` server replied and files changed.

    The key is the seq of the request, or of the run's end, that follows the turn.
    """
    turns = {}
    before, after, replied = None, None, False
    for event in trace.events:
        if isinstance(event, McpResponse):
            replied |= event.server in local
        elif isinstance(event, FsSnapshot):
            after = tree_of(event)
            before = before or after
        elif isinstance(event, RunEnd) or (isinstance(event, ModelRequest) and not event.side):
            if replied and before and after and before != after:
                turns[event.seq] = (before, after)
            before, replied = after, False
    return turns
