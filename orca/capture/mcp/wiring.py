"""Put orca's stand-ins between the agent and its servers, for as long as it runs."""

import asyncio
import os
import secrets
import shlex
import socket
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import TYPE_CHECKING, Any

from orca.base.log import Log
from orca.capture.mcp.clients import client_of
from orca.capture.mcp.configs import MAX_SERVERS, McpConfigs, Table
from orca.capture.mcp.effects import Effects
from orca.capture.mcp.http_transport import McpHttpServer
from orca.capture.mcp.line import McpServerState
from orca.capture.mcp.servers import TRANSPORTS, ServerConfig, settings_of
from orca.capture.mcp.stdio_transport import serve_shim
from orca.net.addresses import AddressError, parse_url
from orca.net.egress import EgressRules
from orca.net.upstream import Upstream
from orca.run.context import Run
from orca.workspace.snapshot_store import SnapshotStore

if TYPE_CHECKING:
    from orca.trace.reader import Trace

NOTE = "mcp_instrumented"
PORT = 61080
"""The same in every container, and above the ports that Linux hands out."""
MAX_CONNECTIONS = 256


@asynccontextmanager
async def stand_in(run: Run, sources: McpConfigs) -> AsyncIterator[None]:
    """A recording has the servers that the configs name. A replay or a fork has those of its recording."""
    plan = run.plan
    # An agent quotes a failing server's URL to the model. In a container nobody else can reach it.
    token, port = ("mcp", PORT) if plan.options.sandbox else (secrets.token_hex(16), 0)
    policy = EgressRules(plan.permissions.network, plan.permissions.hosts)
    if plan.parent:
        entries, named = _recorded_entries(plan.parent.trace)
    else:
        entries = {name: _entry(run, server) for name, server in sources.servers.items()}
        named = plan.options.mcp_config
    run.recorder.note(NOTE, servers=list(entries), entries=entries, **({"source": named} if named else {}))
    lines = [_line(run, name, entry, sources.servers.get(name), policy) for name, entry in entries.items()]
    if plan.mode != "replay":
        for warning in _warnings(run, sources, lines):
            run.io.log(warning)
    effects = _effects(run, lines)
    async with AsyncExitStack() as stack:
        upstream = None if plan.mode == "replay" else await stack.enter_async_context(Upstream(policy))
        front = McpHttpServer(lines, token, upstream)
        stack.push_async_callback(front.close)
        http = await stack.enter_async_context(_listening(run, front.serve, port))
        stdio = await stack.enter_async_context(_listening(run, lambda sock: serve_shim(sock, lines, token)))
        stand_ins = {
            line.name: entries[line.name]["settings"] | _address(run, line, f"{token}/{number}", stdio, http)
            for number, line in enumerate(lines)
        }
        client_of(plan).wire(run.launch, stand_ins, named)
        yield
    run.outcome.mcp_due = {
        call.seq: line.named(call.message) for line in lines if line.player for call in line.player.due()
    }
    if effects:
        await effects.at_end()
    if not plan.parent and lines and all(line.last is None for line in lines):
        hint = "a program must read the config that $MCP_CONFIG_PATH names, or take its path as an argument"
        run.io.log(
            Log("warn", "mcp.not_wired", "the agent spoke to none of its MCP servers through orca", hint)
        )


def _entry(run: Run, server: ServerConfig) -> Table:
    """What the trace says of a server."""
    runs = shlex.join(run.recorder.redactor.argv(server.argv))
    if server.transport != "stdio":
        runs = run.recorder.redactor.url("/".join(server.url.partition("?")[0].split("/")[:3]))
    return {"transport": server.transport, "source": server.source, "runs": runs, "settings": server.settings}


def _recorded_entries(trace: "Trace") -> tuple[dict[str, Table], str | None]:
    """OrcaReplay's note has no entries: its servers are those that its events name."""
    note = trace.notes(NOTE)[0]
    found = note.mapping("entries") or {event.text("server"): {} for event in trace.of("mcp.request")}
    entries = {}
    for name, entry in list(found.items())[:MAX_SERVERS]:
        entry = entry if isinstance(entry, dict) else {}
        settings = entry.get("settings")
        entries[name] = entry | {
            "transport": TRANSPORTS.get(str(entry.get("transport")), "stdio"),
            "settings": settings_of(settings) if isinstance(settings, dict) else {},
        }
    return entries, note.text("source") or None


def _line(
    run: Run, name: str, entry: Table, server: ServerConfig | None, policy: EgressRules
) -> McpServerState:
    obstacle = _obstacle(server, entry["transport"], policy)
    player = run.replayer.mcp(name).matcher if run.replayer else None
    obstacle = obstacle and f"the MCP server {name} cannot be reached: {obstacle}"
    return McpServerState(run, name, entry["transport"], None if obstacle else server, obstacle, player)


def _obstacle(server: ServerConfig | None, transport: str, policy: EgressRules) -> str:
    if policy.offline:
        return "a replay starts no server"
    if server is None or server.transport != transport or server.is_redacted:
        return f"no config here has it as a {transport} server; --mcp-config names one"
    if transport == "stdio":
        return ""
    try:
        return policy.refusal(parse_url(server.url)[0].host_port) or ""
    except AddressError as error:
        return str(error)


def _warnings(run: Run, sources: McpConfigs, lines: list[McpServerState]) -> Iterator[Log]:
    for line in lines:
        if line.server and line.server.unset:
            names = list(dict.fromkeys(line.server.unset))
            hint = f"pass --env {names[0]}; a project's config gets only the variables that the agent has"
            yield Log("warn", "mcp.unset", f"the MCP server {line.name} lacks {', '.join(names)}", hint)
        if line.server and line.server.logs_in:
            message = f"the MCP server {line.name} logs in by OAuth or a helper, which orca does not do"
            yield Log("warn", "mcp.login", message, "give it a token in its headers")
    files = run.files
    if sources.exposed and run.plan.parent is None and files and files.tree:
        kept = {path for path, _, _ in SnapshotStore(run.recorder.writer.dir / "fs").files(files.tree)}
        for source in sorted(kept.intersection(sources.exposed)):
            message = f"{source} holds a secret, and snapshots keep the project's files as they are"
            yield Log(
                "warn",
                "mcp.exposed",
                message,
                "name a variable there and pass --env, or ignore the file in git",
            )


def _effects(run: Run, lines: list[McpServerState]) -> Effects | None:
    parent, files = run.plan.parent, run.files
    if parent is None or files is None or run.plan.in_place:
        return None
    effects = Effects(run, parent, files, {line.name for line in lines if line.transport == "stdio"})
    run.at_request.append(effects.at_request)
    return effects


def _address(run: Run, line: McpServerState, path: str, stdio_port: int, http_port: int) -> Table:
    if line.transport != "stdio":
        return {"type": line.transport, "url": f"http://127.0.0.1:{http_port}/{path}"}
    python = os.path.join(os.path.dirname(run.sandbox.report_socket), "python")
    shim = os.path.join(run.sandbox.assets, "mcp_shim.py")
    return {"type": "stdio", "command": python, "args": ["-I", "-S", shim, str(stdio_port), path]}


@asynccontextmanager
async def _listening(
    run: Run, serve: Callable[[socket.socket], Coroutine[Any, Any, None]], port: int = 0
) -> AsyncIterator[int]:
    """A port inside, each of whose connections is served by a task that ends with the block."""
    tasks: set[asyncio.Task[None]] = set()

    def accept(sock: socket.socket, _: object) -> None:
        if len(tasks) >= MAX_CONNECTIONS:
            return sock.close()
        sock.setblocking(False)
        tasks.add(task := asyncio.create_task(serve(sock)))
        task.add_done_callback(tasks.discard)

    port = await run.sandbox.listen(port)
    run.dispatcher.ports[port] = accept
    try:
        yield port
    finally:
        del run.dispatcher.ports[port]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
