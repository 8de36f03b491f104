"""Turn runs, a suite file and flags into a grid of jobs. Bad input is refused before any container starts."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from orca.adapters import adapter_named
from orca.base.config import load_config
from orca.base.errors import OrcaError, UsageError
from orca.base.globs import typed_globs
from orca.base.log import Log, OnLog
from orca.base.options import Options
from orca.base.words import some
from orca.compare.forks import changes_agent
from orca.compare.given_files import as_changes, exposed, read_files
from orca.compare.jobs import VERIFY_TIMEOUT, GivenFile, Grid, Task, Variant
from orca.compare.starting_files import StartingFiles
from orca.compare.suite import MAX_REPEAT, Suite, SuiteTask, SuiteVariant, TaskSettings, load_suite
from orca.providers.prices import require_price
from orca.replay.stored_run import StoredRun
from orca.run.changes import Changes
from orca.run.fork import fork_point
from orca.run.plan import Fork
from orca.run.replay import check_replayable
from orca.run.task import first_words, replace_task
from orca.trace.store import Store


@dataclass(frozen=True)
class Planner:
    """Builds the grid. Flags override a task's settings, which override the suite's. Lists add up."""

    store: Store
    options: Options
    flags: TaskSettings
    loose: bool
    log: OnLog
    import_bundle: Callable[[Path], str]
    leave_out: Sequence[Path] = ()
    """Files and folders that are no part of any task's `repo`, such as reports."""

    def grid(self, names: Sequence[str], models: Sequence[str], repeat: int | None) -> Grid:
        """Build the grid for `names`, which are runs and bundles, or one suite file."""
        suite, path = self._suite(names)
        variants = _variants(suite, path.parent, [models] if isinstance(models, str) else models)
        if repeat is not None and not 1 <= repeat <= MAX_REPEAT:
            raise UsageError(f"--repeat must be from 1 to {MAX_REPEAT}")
        starts = StartingFiles(self.store, self.log, [path, *self.leave_out])
        hidden = [_hidden(entry, suite, path.parent, starts) for entry in suite.task]
        tasks = []
        for number, (entry, files) in enumerate(zip(suite.task, hidden, strict=True), 1):
            label = entry.name or (None if entry.run else f"task {number}")
            with _naming(label):
                run = self._run(entry, path.parent, starts, variants)
                tasks.append(self._task(label or run.trace.run_id, entry, suite, run, files, variants))
        _refuse_doubles((task.name for task in tasks), "tasks", "name each run once, or each task apart")
        return Grid(tasks, variants, repeat or suite.repeat)

    def _suite(self, names: Sequence[str]) -> tuple[Suite, Path]:
        """The suite and its path. Runs that are named directly stand for a suite in the project folder."""
        if not any(name.lower().endswith(".toml") for name in names):
            entries = [SuiteTask.model_construct(run=name) for name in names or ["last"]]
            return Suite(task=entries), self.store.project / "suite.toml"
        if len(names) > 1:
            raise UsageError("a suite file stands alone", "add the other runs to it as [[task]] tables")
        path = self.store.project / names[0]
        return load_suite(path), path

    def _run(
        self, entry: SuiteTask, folder: Path, starts: StartingFiles, variants: Sequence[Variant]
    ) -> StoredRun:
        """The task's recording, or a run that holds the files of its `repo`."""
        if entry.run is not None:
            if other := next(
                (key for key in ("repo", "commit", "agent", "prompt") if getattr(entry, key)), ""
            ):
                hint = "drop one of the two; a [[variant]] can change a recording's agent or prompt"
                raise UsageError(f"a task has both `run` and `{other}`", hint)
            run = StoredRun.open(self._resolve(entry.run, folder))
            check_replayable(run.trace, self.log, whole=False)
            return run
        if entry.repo is None:
            raise UsageError("it has no `run` and no `repo`", "give a run, or an agent, a prompt and a repo")
        if entry.from_seq is not None:
            raise UsageError("`from` needs a recording", "drop it, or give a `run`")
        for key in ("agent", "prompt"):
            if not (getattr(entry, key) or all(getattr(variant, key) for variant in variants)):
                raise UsageError(f"it has no `{key}`", "give one in the task, or in every [[variant]]")
        _check_agent(entry.agent, entry.prompt)
        return starts.run_for(folder / Path(entry.repo).expanduser(), entry.commit)

    def _task(
        self,
        name: str,
        entry: SuiteTask,
        suite: Suite,
        run: StoredRun,
        hidden: tuple[GivenFile, ...],
        variants: Sequence[Variant],
    ) -> Task:
        layers = (suite, entry, self.flags)
        given = {key: value for layer in layers for key, value in layer if value is not None}
        protect = tuple(glob for layer in layers for glob in typed_globs(layer.protect, "--protect"))
        if (protect or hidden) and not given.get("verify"):
            what = "--protect guards" if protect else "`hidden` files are for"
            raise UsageError(f"{what} a check, and there is none", "add --verify CMD")
        if recorded := entry.run is not None:
            point = fork_point(run.trace, given.get("from_seq"), self.log)
        else:
            point = Fork(run.trace.checkpoints()[0].seq, None, settled=True, has_prefix=False)
        trees = [tree for tree in (*run.trees[:1], point.tree) if tree and run.shadow.has(tree)]
        for tree in trees:
            with _naming(None, "hidden"):
                as_changes(hidden).check_against(run.shadow, tree)
        for variant in variants:
            with _naming(f"variant {variant.name}", "with"):
                for tree in trees:
                    as_changes(variant.files).check_against(run.shadow, tree)
                if recorded:
                    _check_fork(variant, run, point)
        if trees and (paths := exposed(hidden, run.shadow, trees[-1])):
            message = f"{name}: the agent can read a copy of a hidden file, at {some(paths)}"
            self.log(Log("warn", "hidden.exposed", message, "keep hidden files outside the project"))
        if not given.get("verify"):
            message = f"{name}: there is no check, so `pass` means only that the agent exited with 0"
            self.log(Log("warn", "verify.none", message, "add --verify CMD"))
        return Task(
            name=name,
            run=run.trace.run_id,
            from_seq=point.seq,
            setup=given.get("setup"),
            verify=given.get("verify"),
            verify_timeout=float(given.get("verify_timeout", VERIFY_TIMEOUT)),
            protect=protect,
            loose=self.loose,
            max_turns=self.options.max_turns,
            max_cost=self.options.max_cost,
            hidden=hidden,
            recorded=recorded,
            agent=_words(entry.agent),
            prompt=entry.prompt,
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
        roots = (run.dir for run in runs if run.parent_run not in here and not run.files_only)
        found = next(roots, None) or self.store.resolve(name)
        self.log(Log("info", "compare.last", f"`last` is {found.name}"))
        return found


def _variants(suite: Suite, folder: Path, flag: Sequence[str]) -> list[Variant]:
    """The variants in order: one for each model, and then the `[[variant]]` tables."""
    if flag and suite.variant:
        raise UsageError("--models cannot replace a suite's variants", "add the models to the suite")
    lists = flag or suite.models or ([] if suite.variant else load_config().models)
    models = dict.fromkeys(model.strip() for listed in lists for model in listed.split(","))
    variants = [Variant.of_model(model) for model in models if model]
    variants += [_variant(entry, folder) for entry in suite.variant]
    if not variants:
        if flag or any(entry.run is not None for entry in suite.task):
            raise UsageError("there are no models to compare", "pass --models a,b")
        return [Variant("default")]
    _refuse_doubles((variant.name for variant in variants), "variants", "give each its own name")
    return variants


def _variant(entry: SuiteVariant, folder: Path) -> Variant:
    with _naming(f"variant {entry.name}", "with"):
        _check_agent(entry.agent, entry.prompt)
        files = tuple(read_files(entry.files, [folder]).values())
        return Variant(entry.name, entry.model, _words(entry.agent), entry.prompt, files)


def _hidden(entry: SuiteTask, suite: Suite, folder: Path, starts: StartingFiles) -> tuple[GivenFile, ...]:
    """Read a task's hidden files, and keep their sources out of the starting files of every task."""
    folders = [folder, *([folder / Path(entry.repo).expanduser()] if entry.repo else [])]
    with _naming(entry.name, "hidden"):
        found = read_files(suite.hidden | entry.hidden, folders)
    for (_, source), file in found.items():
        starts.withhold(source, file.content)
    return tuple(found.values())


def _words(agent: Sequence[str]) -> tuple[str, ...]:
    """An agent's name and arguments, without the `--` that `orca record` has between them."""
    return (agent[0], *agent[2:]) if agent[1:2] == ["--"] else tuple(agent)


def _check_agent(agent: Sequence[str], prompt: str | None) -> None:
    Changes(prompt)  # checks its size
    if agent and not adapter_named(agent[0]).headless and len(_words(agent)) == 1:
        hint = 'add the arguments that go before the prompt, as in agent = "aider --yes-always --message"'
        raise UsageError(f"orca does not know how to give {agent[0]} a task", hint)


def _check_fork(variant: Variant, run: StoredRun, point: Fork) -> None:
    """Refuse a variant that cannot be applied to a recording at this checkpoint."""
    if changes_agent(variant, run):
        if point.has_prefix:
            raise UsageError("another agent cannot take over a recorded conversation", "drop `from`")
        if not (variant.prompt or first_words(run)):
            raise UsageError("the recording has no prompt to give its agent", "give the variant a `prompt`")
    elif variant.prompt and not point.has_prefix:
        replace_task(run, variant.prompt)


def _refuse_doubles(names: Iterable[str], things: str, hint: str) -> None:
    name, uses = Counter(names).most_common(1)[0]
    if uses > 1:
        raise UsageError(f"{uses} {things} are called {name}", hint)


@contextmanager
def _naming(label: str | None, key: str = "with") -> Iterator[None]:
    """Say which task or variant an error is about, and call a fork's flags by their keys in a suite."""
    try:
        yield
    except OrcaError as error:
        message = error.message.replace("--with", key).replace("--prompt", "prompt")
        raise type(error)(f"{label}: {message}" if label else message, error.hint) from error


def check_prices(variants: Sequence[Variant], max_cost: float | None, budget: float | None) -> None:
    """Refuse --max-cost or --budget if a model has no known price, since the cap could not be enforced."""
    if max_cost is not None or budget is not None:
        config, flag = load_config(), "--budget" if max_cost is None else "--max-cost"
        for model in filter(None, (variant.model for variant in variants)):
            server = config.providers.get(model.partition("/")[0])
            require_price(model, config.prices, flag, server.url if server else "")
