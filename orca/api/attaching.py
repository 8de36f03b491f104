"""Record or replay an agent on another machine."""

import threading
from collections.abc import Callable

from orca.api.base import Base
from orca.base.log import Log
from orca.base.options import Options
from orca.run.results import Recorded


class Attached(Recorded):
    """A finished `attach`. `exitCode` is 1 if a replay had to refuse a request."""

    proxyUrl: str
    reused: int
    unmatched: int


class Attaching(Base):
    """`attach`."""

    def attach(
        self,
        on_ready: Callable[[str], None],
        agent: str | None = None,
        options: Options | None = None,
        *,
        replay: str | None = None,
        loose: bool = False,
        bind: str = "127.0.0.1",
        advertise: str | None = None,
        port: int = 0,
        remote_ca_path: str = "/tmp/orca-ca.crt",
        until: threading.Event | None = None,
    ) -> Attached:
        """Hold the proxy open until Ctrl-C, `until` or the time-out. This is no sandbox.

        `on_ready` gets the lines to run in the agent's shell. They hold the run's token.
        """
        import asyncio

        from orca.run.attach import hold_open, listen_for_agent, plan_attach
        from orca.run.plan import CallerStreams
        from orca.run.record import warnings_about
        from orca.trace.events import ErrorEvent
        from orca.trace.reader import Trace

        plan = plan_attach(self._store, agent, replay, loose, options or Options(), self._log)
        listening, io = listen_for_agent(bind, advertise, port), CallerStreams(self._log, self._output)
        with listening.listener:
            outcome = asyncio.run(
                hold_open(plan, io, listening, remote_ca_path, on_ready, until or threading.Event())
            )
        if outcome.error:
            raise outcome.error
        warnings = [] if replay else list(warnings_about(plan, outcome))
        if outcome.due and not outcome.went_live:
            message = f"the agent never made {len(outcome.due)} of the recording's requests"
            warnings.append(Log("warn", "replay.incomplete", message))
        if replay and outcome.blocked:
            warnings.append(Log("warn", "net.blocked", f"refused: {', '.join(outcome.blocked[:10])}"))
        for warning in warnings:
            self._log(warning)
        unmatched = sum(event.rule == "replay_unmatched" for event in Trace(outcome.dir).of(ErrorEvent))
        return Attached(
            runId=outcome.run_id,
            runDir=str(outcome.dir),
            events=outcome.events,
            modelExchanges=outcome.exchanges,
            exitCode=int(bool(replay and outcome.halt)),
            warnings=[warning.event for warning in warnings],
            proxyUrl=f"http://{listening.endpoint}",
            reused=len(outcome.reused),
            unmatched=unmatched,
        )
