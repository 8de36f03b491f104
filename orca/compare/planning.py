"""Turn runs, a suite file and flags into a grid of jobs. Bad input is refused before any model is called."""

from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

from orca.base.config import load_config
from orca.base.errors import OrcaError, UsageError
from orca.base.globs import typed_globs
from orca.base.log import Log, OnLog
from orca.base.options import Options
from orca.compare.jobs import VERIFY_TIMEOUT, Grid, Task
from orca.compare.suite import MAX_REPEAT, Suite, SuiteTask, TaskSettings, load_suite
from orca.providers.prices import require_price
from orca.replay.stored_run import StoredRun
from orca.run.fork import fork_point
from orca.run.replay import check_replayable
from orca.trace.store import Store


class Planner:
    """Builds the grid. Flags override a task's settings, which override the suite's. Protect globs add up."""

    def __init__(
        self,
        store: Store,
        options: Options,
        flags: TaskSettings,
        loose: bool,
        log: OnLog,
        import_bundle: Callable[[Path], str],
    ) -> None:
        self._store = store
        self._options = options
        self._flags = flags
        self._loose = loose
        self._log = log
        self._import_bundle = import_bundle

    def grid(self, names: Sequence[str], models: Sequence[str], repeat: int | None) -> Grid:
        """Build the grid for `names`, which are runs and bundles, or one suite file."""
        suite, folder = self._suite(names)
        lists = [models] if isinstance(models, str) else models or suite.models or load_config().models
        chosen = [model.strip() for listed in lists for model in listed.split(",")]
        if not any(chosen):
            raise UsageError("there are no models to compare", "pass --models a,b")
        if repeat is not None and not 1 <= repeat <= MAX_REPEAT:
            raise UsageError(f"--repeat must be from 1 to {MAX_REPEAT}")
        tasks = [self._task(entry, suite, folder) for entry in suite.task]
        name, uses = Counter(task.name for task in tasks).most_common(1)[0]
        if uses > 1:
            raise UsageError(f"{uses} tasks are called {name}", "name each run once, or each task apart")
        return Grid(tasks, list(dict.fromkeys(filter(None, chosen))), repeat or suite.repeat)

    def _suite(self, names: Sequence[str]) -> tuple[Suite, Path]:
        if not any(name.lower().endswith(".toml") for name in names):
            entries = [SuiteTask.model_construct(run=name) for name in names or ["last"]]
            return Suite(task=entries), self._store.project
        if len(names) > 1:
            raise UsageError("a suite file stands alone", "add the other runs to it as [[task]] tables")
        path = self._store.project / names[0]
        return load_suite(path), path.parent

    def _task(self, entry: SuiteTask, suite: Suite, folder: Path) -> Task:
        layers = (suite, entry, self._flags)
        given = {name: value for layer in layers for name, value in layer if value is not None}
        protect = tuple(glob for layer in layers for glob in typed_globs(layer.protect, "--protect"))
        try:
            trace = StoredRun.open(self._resolve(entry.run, folder)).trace
            check_replayable(trace, self._log)
            point = fork_point(trace, given.get("from_seq"), self._log)
        except OrcaError as error:
            if entry.name:
                raise type(error)(f"{entry.name}: {error.message}", error.hint) from error
            raise
        name = entry.name or trace.run_id
        if protect and not given.get("verify"):
            raise UsageError(f"{name}: --protect guards a check, and there is none", "add --verify CMD")
        if not given.get("verify"):
            message = f"{name}: there is no check, so `pass` means only that the agent exited with 0"
            self._log(Log("warn", "verify.none", message, "add --verify CMD"))
        return Task(
            name=name,
            run=trace.run_id,
            from_seq=point.seq,
            setup=given.get("setup"),
            verify=given.get("verify"),
            verify_timeout=float(given.get("verify_timeout", VERIFY_TIMEOUT)),
            protect=protect,
            loose=self._loose,
            max_turns=self._options.max_turns,
            max_cost=self._options.max_cost,
        )

    def _resolve(self, name: str, folder: Path) -> Path:
        if name != "last":
            bundle = folder / name
            if bundle.is_file():
                name = self._import_bundle(bundle)
            elif bundle.suffix.lower() == ".zip":
                raise OrcaError(f"there is no bundle {bundle}", "a suite's paths start from its own folder")
            return self._store.resolve(name)
        # Skip forks when resolving `last`, or a second comparison would start from a fork made by the first.
        runs = self._store.runs()
        here = {run.run_id for run in runs}
        found = next((run.dir for run in runs if run.parent_run not in here), None)
        found = found or self._store.resolve(name)
        self._log(Log("info", "compare.last", f"`last` is {found.name}"))
        return found


def check_prices(models: Sequence[str], max_cost: float | None, budget: float | None) -> None:
    """Refuse --max-cost or --budget if a model has no known price, since the cap could not be enforced."""
    if max_cost is not None or budget is not None:
        prices = load_config().prices
        for model in models:
            require_price(model, prices, "--budget" if max_cost is None else "--max-cost")
