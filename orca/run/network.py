"""Put the proxy together for one run, and connect the sandbox's ports to it."""

import os
import re
import socket
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from orca.adapters import Launch
from orca.base.log import Log
from orca.net.egress import WEB_PORTS, EgressRules
from orca.net.tls import Interception, parse_hosts
from orca.net.upstream import Upstream
from orca.providers.budget import Budget
from orca.providers.logins import subscription_of
from orca.providers.prices import cost_of, has_price
from orca.providers.routes import Routes
from orca.proxy.fork_editor import ForkEditor
from orca.proxy.forwarder import Forwarder
from orca.proxy.handler import LoggedAnswer, RequestHandler
from orca.proxy.server import ProxyServer
from orca.proxy.sink import Sink
from orca.record.netlog import NetLog
from orca.record.recorder import Recorder
from orca.run.changes import is_read_at_start
from orca.run.plan import CallerStreams, Plan, RunResult
from orca.runtime.dispatcher import SandboxDispatcher
from orca.runtime.session import Sandbox
from orca.runtime.spec import Dialed
from orca.trace.notes import TlsIntercept

if TYPE_CHECKING:
    from orca.replay.replayer import Replayer

_PORT = re.compile(r":([0-9]{1,5})$")
_MAX_PORTS = 64


@dataclass
class ProxyContext:
    """What the proxy needs of a run, whether it is sandboxed or attached."""

    plan: Plan
    io: CallerStreams
    recorder: Recorder
    launch: Launch
    outcome: RunResult
    replayer: "Replayer | None"
    editor: ForkEditor | None = None
    logged: LoggedAnswer | None = None


def replayer_for(plan: Plan, recorder: Recorder) -> "Replayer | None":
    """What serves the parent's recorded replies, if the run has a parent."""
    if plan.parent is None:
        return None
    from orca.replay.replayer import Replayer  # the matchers are slow to load, and a recording needs none

    parent, stop = plan.parent, plan.fork.seq if plan.fork else None
    return Replayer(
        recorder,
        parent.trace,
        plan.adapter.rules,
        parent.secrets,
        stop=stop,
        loose=plan.loose,
        follow=plan.experiment is not None,
    )


def editor_for(plan: Plan, recorder: Recorder, replayer: "Replayer | None") -> ForkEditor | None:
    """What edits the live calls of a fork."""
    if not (plan.fork and replayer):
        return None
    whole_run = not plan.fork.has_prefix
    first = [content for path, content in plan.changes.files.items() if whole_run or is_read_at_start(path)]
    return ForkEditor(replayer, recorder.redactor, plan.adapter.rules, first)


@asynccontextmanager
async def open_proxy(run: ProxyContext, token: str | None = None) -> AsyncIterator[ProxyServer]:
    """The proxy, ready to accept sockets. On exit it writes its last events and fills in the run's result."""
    plan, recorder, result = run.plan, run.recorder, run.outcome
    egress = EgressRules(plan.permissions.network, plan.permissions.hosts)
    netlog = NetLog(recorder, digests=plan.options.retrieval_store == "digest")
    async with AsyncExitStack() as stack:
        upstream = forwarder = None
        if plan.routes:
            _announce_login(run, plan.routes)
            upstream = await stack.enter_async_context(Upstream(egress))
            for provider in (*plan.routes.families.values(), *plan.routes.named.values()):
                upstream.check(provider.dialling)
            forwarder = Forwarder(
                recorder=recorder,
                netlog=netlog,
                routes=plan.routes,
                upstream=upstream,
                permissions=plan.permissions,
                budget=_budget(plan),
                unasked_tools=plan.adapter.unasked_tools,
                override=plan.fork.swap if plan.fork else None,
            )
        tls, captured = _interception(run), run.launch.captured
        sink = Sink(netlog, tls) if plan.experiment and tls else None
        handler = RequestHandler(
            recorder, netlog, plan.adapter.is_side_call, run.replayer, forwarder, run.editor, run.logged, sink
        )
        try:
            async with ProxyServer(
                egress, handler, netlog, upstream, tls, token=token, captured=captured, sink=sink
            ) as proxy:
                yield proxy
        finally:
            await recorder.settle()
            result.blocked, result.tunnelled = netlog.blocked, netlog.tunnelled
            result.live_calls = forwarder.model_calls if forwarder else 0
            if run.replayer:
                cursor = run.replayer.cursor
                result.reused = {match.key: match.level for match in cursor.matches}
                result.due, result.went_live = sorted(cursor.due), cursor.went_live
                result.unexplained, result.as_recorded = cursor.unexplained(), cursor.bindings.as_recorded


@asynccontextmanager
async def open_network(
    run: ProxyContext, sandbox: Sandbox, dispatcher: SandboxDispatcher, proxy_port: int
) -> AsyncIterator[None]:
    """The sandbox's only way out. Once this exits, it has none."""
    async with open_proxy(run) as proxy:

        def accept(sock: socket.socket, dialed: Dialed) -> None:
            proxy.accept(sock, port=dialed.port, host=dialed.host, proxy=dialed.port == proxy_port)

        # Without a container these ports are the host's own, and no DNS stub leads anyone to them.
        ports = {*WEB_PORTS, *proxy.ports, *_ports_allowed_in_recording(run.plan)}
        by_name = ports if run.plan.options.sandbox else set()
        for port in by_name:
            await sandbox.listen(port)
        dispatcher.ports |= dict.fromkeys((proxy_port, *by_name), accept)
        if run.plan.experiment:
            dispatcher.other_ports = accept
            await sandbox.listen_for_any_name()
        try:
            yield
        finally:
            dispatcher.other_ports = None
            for port in (proxy_port, *by_name):
                del dispatcher.ports[port]


def _ports_allowed_in_recording(plan: Plan) -> set[int]:
    """The ports of the recording's grants. Listening grants nothing, but makes each refusal an event."""
    hosts = plan.parent.trace.run_start.allow_host if plan.parent else []
    found = map(_PORT.search, hosts[:_MAX_PORTS])
    return {int(port[1]) for port in found if port and 0 < int(port[1]) < 1 << 16}


def _announce_login(run: ProxyContext, routes: Routes) -> None:
    """If calls go out with the user's subscription login, say where to, and later warn when it expires."""
    adapter = run.plan.adapter
    if adapter.login and (subscription := subscription_of(routes, adapter)):
        subscription.warn = run.recorder.warn
        origin = routes.families[adapter.login.family].origin
        run.io.log(Log("info", "login.used", f"using your {adapter.program} login for calls to {origin}"))


def _budget(plan: Plan) -> Budget:
    permissions = plan.permissions
    if permissions.max_cost is None:
        return Budget(permissions.max_turns, None)
    from orca.base.config import load_config

    prices = load_config().prices
    return Budget(
        permissions.max_turns,
        permissions.max_cost,
        lambda model, usage, url: cost_of(model, usage, prices, url),
        # Calls to models that have a price still count towards the cap.
        lenient=permissions.unpriced_model and not has_price(plan.live_model, prices, plan.live_url),
    )


def _interception(run: ProxyContext) -> Interception | None:
    """A replay decrypts what its recording did. The egress rules still decide what may leave."""
    options, parent = run.plan.options, run.plan.parent
    noted = [note.hosts for note in parent.trace.of(TlsIntercept)] if parent else []
    if not (options.tls_intercept or noted or run.plan.experiment):
        return None
    specs = [*noted[:1], *([options.tls_hosts] if options.tls_intercept else [])]
    interception = Interception(list(dict.fromkeys(host for spec in specs for host in parse_hosts(spec))))
    folder = os.path.join(run.launch.home, ".orca-tls")
    run.launch.files |= interception.files(folder)
    run.launch.env |= interception.env(folder)
    if run.plan.experiment:  # These two read none of the usual variables.
        run.launch.files[".wgetrc"] = f"ca_certificate = {folder}/bundle.pem\n".encode()
        run.launch.env["CARGO_HTTP_CAINFO"] = f"{folder}/bundle.pem"
    if hosts := interception.hosts:  # An experiment may need the authority only for its sink.
        run.recorder.write(TlsIntercept(hosts=",".join(hosts), ca_sha256=interception.ca_sha256))
        run.io.log(Log("info", "tls.intercept", f"decrypting, for this run only: {', '.join(hosts)}"))
    return interception
