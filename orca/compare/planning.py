"""Turn runs, a suite file and flags into a grid of jobs. Bad input is refused before any model is called."""

import tomllib
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints, ValidationError

from orca.base.config import load_config
from orca.base.errors import OrcaError, UsageError
from orca.base.globs import typed_globs
from orca.base.log import Log, OnLog
from orca.base.options import Options
from orca.compare.jobs import VERIFY_TIMEOUT, Grid, Task
from orca.providers.prices import require_price
from orca.replay.stored_run import StoredRun
from orca.run.fork import fork_point
from orca.run.replay import check_replayable
from orca.trace.store import Store

MAX_SUITE = 1 << 20
MAX_REPEAT = 1000
_HINT = "each [[task]] needs `run`, and may have name, from, setup, verify, verify_timeout and protect"
_PLAINLY = {
    "extra_forbidden": "there is no such key",
    "missing": "it is missing",
    "string_too_short": "it is empty",
    "string_pattern_mismatch": "it holds a NUL character",
}

Words = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, pattern=r"^[^\x00]*$")]
Several = Annotated[list[Words], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]


class TaskSettings(BaseModel):
    """What a task may set, and what the top of the file may set for every task."""

    model_config = ConfigDict(extra="forbid", strict=True)

    from_seq: int | None = Field(default=None, alias="from", ge=0)
    setup: Words | None = None
    verify: Words | None = None
    verify_timeout: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    protect: Several = []


class SuiteTask(TaskSettings):
    """A `[[task]]`. `run` is a run id, `last`, or the path of a bundle from the suite's folder."""

    run: Words
    name: Words | None = None


class Suite(TaskSettings):
    """A suite file: TOML that gives each run its fork point and its commands."""

    models: Several = []
    repeat: int = Field(default=1, ge=1, le=MAX_REPEAT)
    task: list[SuiteTask] = Field(min_length=1)


def settings_from(flags: Mapping[str, object], protect: Sequence[str]) -> TaskSettings:
    """Validate command-line flags by the same rules as a suite's settings."""
    try:
        return TaskSettings.model_validate(
            {**flags, "protect": protect if isinstance(protect, str) else [*protect]}
        )
    except ValidationError as error:
        raise UsageError(f"--{_explain(error).replace('_', '-')}", "see `orca help compare`") from None


def load_suite(path: Path) -> Suite:
    try:
        if path.stat().st_size > MAX_SUITE:
            raise OrcaError(f"{path} is over {MAX_SUITE >> 20} MiB", "split the suite")
        return Suite.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except OSError as error:
        raise OrcaError(f"cannot read {path}: {error.strerror}", "check the path") from error
    except UnicodeDecodeError as error:
        raise OrcaError(f"{path} is not UTF-8", "save it as UTF-8") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise OrcaError(f"{path} is not TOML: {error}", "mend it there") from error
    except ValidationError as error:
        raise OrcaError(f"{path}: {_explain(error)}", _HINT) from None


def _explain(error: ValidationError) -> str:
    """Describe one validation error. Prefer an unknown key, since a typo also makes a key go missing."""
    first = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
    where = " ".join(str(part + 1) if isinstance(part, int) else part for part in first["loc"])
    if first["loc"] == ("task",) and first["type"] != "extra_forbidden":
        return "it has no [[task]] table"
    return f"{where}: {_PLAINLY.get(first['type'], first['msg'])}"


@dataclass(frozen=True)
class Planner:
    """Builds the grid. Flags override a task's settings, which override the suite's. Protect globs add up."""

    store: Store
    options: Options
    flags: TaskSettings
    loose: bool
    log: OnLog
    import_bundle: Callable[[Path], str]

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
            return Suite(task=entries), self.store.project
        if len(names) > 1:
            raise UsageError("a suite file stands alone", "add the other runs to it as [[task]] tables")
        path = self.store.project / names[0]
        return load_suite(path), path.parent

    def _task(self, entry: SuiteTask, suite: Suite, folder: Path) -> Task:
        layers = (suite, entry, self.flags)
        given = {name: value for layer in layers for name, value in layer if value is not None}
        protect = tuple(glob for layer in layers for glob in typed_globs(layer.protect, "--protect"))
        try:
            trace = StoredRun.open(self._resolve(entry.run, folder)).trace
            check_replayable(trace, self.log)
            point = fork_point(trace, given.get("from_seq"), self.log)
        except OrcaError as error:
            if entry.name:
                raise type(error)(f"{entry.name}: {error.message}", error.hint) from error
            raise
        name = entry.name or trace.run_id
        if protect and not given.get("verify"):
            raise UsageError(f"{name}: --protect guards a check, and there is none", "add --verify CMD")
        if not given.get("verify"):
            message = f"{name}: there is no check, so `pass` means only that the agent exited with 0"
            self.log(Log("warn", "verify.none", message, "add --verify CMD"))
        return Task(
            name=name,
            run=trace.run_id,
            from_seq=point.seq,
            setup=given.get("setup"),
            verify=given.get("verify"),
            verify_timeout=float(given.get("verify_timeout", VERIFY_TIMEOUT)),
            protect=protect,
            loose=self.loose,
            max_turns=self.options.max_turns,
            max_cost=self.options.max_cost,
        )

    def _resolve(self, name: str, folder: Path) -> Path:
        if name != "last":
            bundle = folder / name
            if bundle.is_file():
                name = self.import_bundle(bundle)
            elif bundle.suffix.lower() == ".zip":
                raise OrcaError(f"there is no bundle {bundle}", "a suite's paths start from its own folder")
            return self.store.resolve(name)
        # Skip forks when resolving `last`, or a second comparison would start from a fork made by the first.
        runs = self.store.runs()
        here = {run.run_id for run in runs}
        found = next((run.dir for run in runs if run.parent_run not in here), None)
        found = found or self.store.resolve(name)
        self.log(Log("info", "compare.last", f"`last` is {found.name}"))
        return found


def check_prices(models: Sequence[str], max_cost: float | None, budget: float | None) -> None:
    """Refuse --max-cost or --budget if a model has no known price, since the cap could not be enforced."""
    if max_cost is not None or budget is not None:
        config, flag = load_config(), "--budget" if max_cost is None else "--max-cost"
        for model in models:
            server = config.providers.get(model.partition("/")[0])
            require_price(model, config.prices, flag, server.url if server else "")
