"""Hold the proxy open for an agent that orca does not start. Only its model traffic is seen."""

import asyncio
import secrets
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from orca.adapters import adapter_named
from orca.base.errors import OrcaError, UsageError
from orca.base.log import Log, OnLog
from orca.base.options import Options
from orca.net.addresses import AddressError, HostPort, is_loopback, literal, parse_host
from orca.permissions import defaults
from orca.permissions.grants import filled_in
from orca.proxy.server import ProxyServer
from orca.replay.stored_run import StoredRun
from orca.run.fork import going_live
from orca.run.invitation import invitation, launch_for
from orca.run.network import ProxyContext, open_proxy, replayer_for
from orca.run.new_trace import open_trace
from orca.run.option_checks import check_options
from orca.run.plan import CallerStreams, Plan, RunResult
from orca.run.record import routes_for
from orca.run.replay import check_replayable
from orca.runtime.spec import Exit
from orca.trace.store import Store

_FACTS = {"mode": "attach", "sandbox": "none"}
_PAUSE = 0.1


@dataclass(frozen=True)
class AttachListener:
    """Where the proxy listens, and the name by which the agent's machine knows it."""

    listener: socket.socket
    endpoint: HostPort
    exposed: bool
    """Other machines can connect."""


def plan_attach(
    store: Store, agent: str | None, replay: str | None, loose: bool, options: Options, log: OnLog
) -> Plan:
    """A recording, or with `replay` the answers of a stored run."""
    if loose and not replay:
        raise UsageError("--loose goes live on a replay's miss", "add --replay RUN, or drop --loose")
    options = replace(options, sandbox=False, fs=False, shell=False)
    parent = StoredRun.open(store.resolve(replay)) if replay else None
    if parent:
        check_replayable(parent.trace, log, attached=True)
        options = filled_in(options, {k: v for k, v in (parent.granted or {}).items() if k != "env"})
    options = filled_in(options, defaults.for_rerun(store.project, options, None))
    adapter = parent.adapter if parent and not agent else adapter_named(agent or "exec")
    plan = Plan(
        store=store,
        adapter=adapter,
        argv=(agent or adapter.id,),
        workdir=str(store.project),
        options=check_options(options, store.project),
        routes=None if parent else routes_for(options),
        parent=parent,
    )
    if not plan.permissions.unconfined:
        message = f"{parent and parent.trace.run_id} is a stranger's run, and "
        message += "its tool calls would run in no sandbox"
        raise OrcaError(message, "a run is yours only in the folder that you recorded it in, unchanged")
    if loose:
        return going_live(plan, log, loose=True, fork=False, from_seq=None, model=None, login=False)
    return plan


def listen_for_agent(bind: str, advertise: str | None, port: int) -> AttachListener:
    """Start listening. The caller closes the listener."""
    host, name = _host("--bind", bind), _host("--advertise", advertise) if advertise else None
    if name is None and (address := literal(host)) and address.is_unspecified:
        hint = "add --advertise HOST, the name or address by which the agent's machine reaches this one"
        raise UsageError(f"--bind {bind} is every address, and a URL needs one", hint)
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        reason = str(error.strerror).partition(" (while")[0].lower()
        hint = "--bind takes an address of this machine, and --port a free port"
        raise OrcaError(f"cannot listen on {HostPort(host, port)}: {reason}", hint) from None
    listener.setblocking(False)
    bound, port = listener.getsockname()[:2]
    return AttachListener(listener, HostPort(name or host, port), not is_loopback(bound))


async def hold_open(
    plan: Plan,
    io: CallerStreams,
    listening: AttachListener,
    ca_path: str,
    on_ready: Callable[[str], None],
    until: threading.Event,
) -> RunResult:
    """Serve until `until` is set, the time is up or the task is cancelled. Each is a regular end."""
    token = secrets.token_hex(16)
    launch = launch_for(plan, listening.endpoint, token)
    with open_trace(plan, io, _FACTS, launch, None) as (recorder, outcome):
        replayer = replayer_for(plan, recorder)
        run = ProxyContext(
            plan=plan, io=io, recorder=recorder, launch=launch, outcome=outcome, replayer=replayer
        )
        async with open_proxy(run, token) as server:
            message = "this is no sandbox: the agent's tools really run, and orca sees only its model traffic"
            io.log(Log("warn", "sandbox.none", message))
            if listening.exposed:
                message = "other machines can reach this port, and the token and prompts travel unencrypted"
                io.log(
                    Log("warn", "attach.exposed", message, "on an open network, bind loopback and use ssh -R")
                )
            on_ready(invitation(launch, plan.adapter, listening.endpoint, token, ca_path))
            accepting = asyncio.create_task(_accept(listening, server))
            try:
                with suppress(asyncio.CancelledError, TimeoutError):
                    async with asyncio.timeout(plan.permissions.timeout):
                        await _wait(run, until)
            finally:
                accepting.cancel()
        outcome.exit = Exit(0)
    return outcome


def _host(flag: str, text: str) -> str:
    try:
        return parse_host(text)
    except AddressError:
        raise UsageError(
            f"{flag} {text}: that is no host name or address", "leave out scheme and port"
        ) from None


async def _accept(listening: AttachListener, server: ProxyServer) -> None:
    while True:
        try:
            sock, _ = await asyncio.get_running_loop().sock_accept(listening.listener)
        except OSError:  # no descriptor is free, or the client has gone already
            await asyncio.sleep(_PAUSE)
        else:
            server.accept(sock, port=listening.endpoint.port, host=None, proxy=True)


async def _wait(run: ProxyContext, until: threading.Event) -> None:
    """Wait for `until`. orca cannot end this agent, so a miss is only refused and reported."""
    stopped, told = run.recorder.stopped, False
    while not until.is_set():
        await asyncio.sleep(_PAUSE)
        if stopped.done() and not told:
            told, halt = True, stopped.result()
            if isinstance(halt, OrcaError):
                return
            for line in (halt.reason, *(f"  {detail}" for detail in halt.details)):
                run.io.log(Log("error" if line is halt.reason else "info", "attach.refused", line))
