"""Put the proxy together for one run, and connect the sandbox's ports to it."""

import os
import re
import socket
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import TYPE_CHECKING

from orca.base.log import Log
from orca.net.egress import WEB_PORTS, EgressRules
from orca.net.upstream import Upstream
from orca.providers.budget import Budget
from orca.proxy.handler import ModelProxy
from orca.proxy.live import Live
from orca.proxy.server import ProxyServer
from orca.proxy.traffic import Traffic
from orca.run.context import ProxyContext, Run
from orca.run.plan import Plan
from orca.runtime.spec import Dialed

if TYPE_CHECKING:
    from orca.net.tls import Interception
    from orca.replay.playback import Playback

_PORT = re.compile(r":([0-9]{1,5})$")
_MAX_PORTS = 64


@asynccontextmanager
async def open_gateway(run: ProxyContext, token: str | None = None) -> AsyncIterator[ProxyServer]:
    """The proxy, ready to accept sockets. On exit it writes its last events and fills in the outcome."""
    plan, recorder = run.plan, run.recorder
    policy = EgressRules(plan.permissions.network, plan.permissions.hosts)
    traffic = Traffic(
        recorder, plan.parent.trace if plan.parent else None, recorder.redactor, plan.adapter.rules
    )
    traffic.digests = plan.options.retrieval_store == "digest"
    playback = _playback(run)
    if playback:
        traffic.values = playback.values
    async with AsyncExitStack() as stack:
        upstream = live = None
        if plan.routes:
            upstream = await stack.enter_async_context(Upstream(policy))
            live = Live(
                recorder,
                plan.routes,
                upstream,
                plan.permissions,
                _budget(plan),
                plan.adapter.unasked_tools,
                plan.fork.swap if plan.fork else None,
            )
        run.proxy = ModelProxy(recorder, traffic, plan.adapter.is_side_call, playback, live)
        gateway = ProxyServer(
            policy,
            run.proxy,
            recorder,
            upstream,
            _interception(run),
            token=token,
            captured=run.launch.captured,
        )
        try:
            async with gateway:
                yield gateway
        finally:
            await recorder.settle()
            run.outcome.blocked = list(dict.fromkeys([*gateway.blocked, *traffic.blocked]))
            run.outcome.tunnelled = list(gateway.tunnelled)
            run.outcome.live_calls = live.calls if live else 0
            if playback:
                run.outcome.reused = {hit.match.key: hit.match.level for hit in playback.cursor.hits}
                run.outcome.due = sorted(playback.cursor.due)
                run.outcome.went_live = playback.cursor.crossed


@asynccontextmanager
async def open_network(run: Run) -> AsyncIterator[None]:
    """The sandbox's only way out. Once this exits, it has none."""
    async with open_gateway(run) as gateway:

        def accept(sock: socket.socket, dialed: Dialed) -> None:
            gateway.accept(sock, port=dialed.port, host=dialed.host, proxy=dialed.port == run.port)

        # Without a container these ports are the host's own, and no DNS stub leads anyone to them.
        ports = {*WEB_PORTS, *gateway.ports, *_once_granted(run.plan)}
        by_name = ports if run.plan.options.sandbox else set()
        for port in by_name:
            await run.sandbox.listen(port)
        run.dispatcher.ports |= dict.fromkeys((run.port, *by_name), accept)
        try:
            yield
        finally:
            for port in (run.port, *by_name):
                del run.dispatcher.ports[port]


def _once_granted(plan: Plan) -> set[int]:
    """The ports of the recording's grants. Listening grants nothing, but makes each refusal an event."""
    hosts = plan.parent.trace.start.get("allow_host") if plan.parent else None
    found = (_PORT.search(str(host)) for host in hosts[:_MAX_PORTS]) if isinstance(hosts, list) else ()
    return {int(port[1]) for port in found if port and 0 < int(port[1]) < 1 << 16}


def _playback(run: ProxyContext) -> "Playback | None":
    plan = run.plan
    if plan.parent is None:
        return None
    from orca.replay.cursor import Cursor
    from orca.replay.pace import Pace
    from orca.replay.playback import Playback

    trace, rules, stop = plan.parent.trace, plan.adapter.rules, plan.fork.seq if plan.fork else None
    pace = Pace(trace, rules.mask, stop)
    if isinstance(run, Run):
        run.shells.on_end = pace.shell_ended
    values = dict(plan.parent.secrets)
    return Playback(
        run.recorder, Cursor(trace, rules, stop=stop, loose=plan.loose), pace, run.recorder.redactor, values
    )


def _budget(plan: Plan) -> Budget:
    permissions = plan.permissions
    if permissions.max_cost is None:
        return Budget(permissions.max_turns)
    from orca.base.config import load_config
    from orca.providers.prices import cost_of, has_price

    prices = load_config().prices
    return Budget(
        permissions.max_turns,
        permissions.max_cost,
        lambda model, usage: cost_of(model, usage, prices),
        # Even then the priced calls are capped, so naming an unpriced model lifts no cap.
        lenient=permissions.unpriced_model and not has_price(plan.live_model, prices),
    )


def _interception(run: ProxyContext) -> "Interception | None":
    """A replay decrypts what its recording did. That grants nothing: the policy still decides what leaves."""
    options, parent = run.plan.options, run.plan.parent
    noted = [note.text("hosts") for note in parent.trace.notes("tls_intercept")] if parent else []
    if not (options.tls_intercept or noted):
        return None
    from orca.net.tls import Interception, parse_hosts

    specs = [*noted[:1], *([options.tls_hosts] if options.tls_intercept else [])]
    interception = Interception(list(dict.fromkeys(host for spec in specs for host in parse_hosts(spec))))
    folder = os.path.join(run.launch.home, ".orca-tls")
    run.launch.files |= interception.files(folder)
    run.launch.env |= interception.env(folder)
    run.recorder.note("tls_intercept", hosts=",".join(interception.hosts), ca_sha256=interception.ca_sha256)
    run.io.log(
        Log("info", "tls.intercept", f"decrypting, for this run only: {', '.join(interception.hosts)}")
    )
    return interception
