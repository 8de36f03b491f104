"""Check an adapter against the agent that is installed."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from orca.api.adapter_check.results import AdapterCheck
from orca.api.base import Base
from orca.api.running import Running
from orca.base.log import Log
from orca.base.options import Options
from orca.trace.store import Store


class Adapters(Base):
    """`adapter check`."""

    def check_adapter(
        self, agent: str, args: Sequence[str] = (), options: Options | None = None
    ) -> AdapterCheck:
        """Record the agent against a scripted model, replay that, and say what works and what drifts."""
        from orca.adapters import adapter_named
        from orca.api.adapter_check.layers import drift_in, recorded_layers, replay_layer
        from orca.api.adapter_check.trial import command_for, discard, record_task
        from orca.run.plan import CallerStreams
        from orca.trace.reader import Trace

        def aside(log: Log) -> None:  # the result says it better
            self._log(log._replace(level="debug"))

        adapter, options = adapter_named(agent), options or Options()
        arguments = command_for(adapter, args)
        store, kept = Store(Path(tempfile.mkdtemp(prefix="orca-adapter-")).resolve()), False
        try:
            self._log(Log("info", "adapter.step", f"recording {adapter.id} against a scripted model"))
            outcome = record_task(store, adapter, arguments, options, CallerStreams(aside, self._output))
            trace = Trace(outcome.dir)
            layers, drift = list(recorded_layers(trace, outcome)), []
            if outcome.exchanges and not outcome.error:
                self._log(Log("info", "adapter.step", "replaying it"))
                replay = Running(store.project, on_log=aside).replay(outcome.run_id, options)
                layers.append(replay_layer(replay))
                drift = drift_in(Trace(store.resolve(replay["traceRunId"])))
            kept = any(layer["status"] == "fail" for layer in layers)
        finally:
            if not kept:
                discard(store)
        return AdapterCheck(
            ok=not kept,
            adapter=adapter.id,
            version=trace.manifest.adapter.harness_version,
            layers=layers,
            drift=drift,
            dir=str(store.project) if kept else None,
        )
