"""Search a run's snapshots for the first at which a command's result changes. No model is called."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from orca.base.errors import OrcaError, UsageError
from orca.base.log import Log, OnLog
from orca.base.options import Options
from orca.replay.stored_run import StoredRun
from orca.run.plan import Plan
from orca.run.replay import plan_rerun
from orca.run.sandbox import open_sandbox
from orca.runtime.command import CommandResult, run_command
from orca.runtime.dispatcher import SandboxDispatcher
from orca.trace.events import FsSnapshot
from orca.trace.store import Store, new_run_id

PROBE_TIMEOUT = 600.0
SHORT_RUN = 12


async def first_change(count: int, passes: Callable[[int], Awaitable[bool]], *, linear: bool) -> int | None:
    """Find a state whose result differs from that of state 0, while the state before it does not.

    It is the first such state if the result changes only once, or with `linear`, which tries each in turn.
    """
    start, low, high = await passes(0), 0, count - 1
    if linear or not high or await passes(high) == start:
        # If the first and last results agree, halving finds nothing, so try each state of a short run.
        for index in range(1, count if linear else high if count <= SHORT_RUN else 0):
            if await passes(index) != start:
                return index
        return None
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if await passes(middle) == start else (low, middle)
    return high


class Prober:
    """Runs one command on a recording's snapshots, each in a fresh sandbox with no network."""

    def __init__(self, store: Store, parent: StoredRun, command: str, options: Options, log: OnLog) -> None:
        if not command.strip():
            raise UsageError("--verify is empty", "give a command, as in --verify 'pytest -q'")
        if not options.sandbox:
            raise UsageError("bisect runs only in a sandbox", "use `orca checkout` to try a step by hand")
        self.results: dict[int, CommandResult] = {}
        """By the snapshot's seq."""
        self._command = command
        self._on_log = log
        self._said: set[Log] = set()
        self._plan = plan_rerun(
            store, parent, replace(options, timeout=options.timeout or PROBE_TIMEOUT), log
        )

    async def search(self, states: Sequence[FsSnapshot], *, linear: bool) -> int | None:
        """`first_change` over these snapshots, whose files the recording must hold."""

        async def passes(index: int) -> bool:
            snapshot = states[index]
            ran = await self._probe(replace(self._plan, run_id=new_run_id()), snapshot.tree)
            # If the command cannot start on a later state, the run broke it, which counts as a failure.
            if index == 0 and not ran.started:
                raise _cannot_start(ran, snapshot)
            self.results[snapshot.seq] = ran
            ending = "timed out" if ran.exit_code is None else f"exit {ran.exit_code}"
            self._log(Log("info", "bisect.probe", f"turn {snapshot.turn} (seq {snapshot.seq}): {ending}"))
            return ran.exit_code == 0

        return await first_change(len(states), passes, linear=linear)

    async def _probe(self, plan: Plan, tree: str) -> CommandResult:
        async with open_sandbox(plan, tree, SandboxDispatcher(self._log), self._log) as (_, sandbox):
            variables = {"PWD": plan.workdir, **plan.permissions.variables}
            return await run_command(
                sandbox, self._command, plan.workdir, plan.permissions.timeout, variables
            )

    def _log(self, log: Log) -> None:
        """Pass on each message once, since every probe gives the same warnings."""
        if log not in self._said:
            self._said.add(log)
            self._on_log(log)


def _cannot_start(ran: CommandResult, snapshot: FsSnapshot) -> OrcaError:
    reason = ran.output.strip().rpartition("\n")[2][-300:] or f"exit {ran.exit_code}"
    hint = "check the command; add what it needs with --setup or --image, or start later with --from"
    return OrcaError(f"--verify cannot start on the files of seq {snapshot.seq}: {reason}", hint)
