"""Where a run happens: its folder, its image and its sandbox."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, closing
from dataclasses import replace
from pathlib import Path

from orca.base.log import Log, OnLog
from orca.run.image import image_for
from orca.run.launch import programs_of
from orca.run.option_checks import limits_of
from orca.run.plan import Plan
from orca.runtime.installs import vouched_interpreters
from orca.runtime.spec import Host, Sandbox, Spec
from orca.workspace.stage import Stage, stage_in_place, stage_scratch


async def base_spec(plan: Plan, scratch: Path, log: OnLog) -> Spec:
    """The sandbox as the user's options have it, with no folder staged yet."""
    options = plan.options
    return Spec(
        run_id=plan.run_id,
        folder=scratch,
        workdir=plan.workdir,
        scratch=subfolder(scratch, "runtime"),
        image=await image_for(plan, log),
        mounts=plan.permissions.mounts,
        programs=programs_of(plan),
        user_programs=plan.permissions.user_programs,
        may_drop_guards=plan.permissions.unconfined,
        limits=limits_of(options),
        runtime=options.runtime,
        trace=plan.store.runs_dir / plan.run_id if plan.parent and not plan.in_place else None,
    )


@asynccontextmanager
async def staged(plan: Plan, spec: Spec, scratch: Path, log: OnLog, tree: str | None) -> AsyncIterator[Stage]:
    """The agent's folder: the real one, or a scratch checkout of the parent's `tree`."""
    dependencies = None
    if plan.options.setup:
        from orca.run.setup import dependency_cache

        dependencies = await dependency_cache(plan, spec, subfolder(scratch, "setup"), log)
    private = subfolder(scratch, "stage")
    if plan.parent is None or plan.in_place:
        folder, sandboxed = Path(plan.workdir), plan.options.sandbox
        stage = stage_in_place(folder, private, plan.run_id, sandboxed=sandboxed, dependencies=dependencies)
    else:
        parent = plan.parent
        stage = await asyncio.to_thread(
            stage_scratch,
            parent.trace.dir,
            tree,
            plan.workdir,
            private,
            project=plan.permissions.project,
            dependencies=dependencies,
        )
    with closing(stage):
        if plan.options.sandbox:
            stage.programs = vouched_interpreters(stage.programs, stage.folder, stage.warnings.append)
        for warning in stage.warnings:
            log(Log("warn", "workspace.warning", warning))
        yield stage


def spec_for(spec: Spec, stage: Stage) -> Spec:
    """The sandbox around a staged folder."""
    programs: Sequence[Path] = [*spec.programs, *stage.programs]
    return replace(spec, folder=stage.folder, mounts=[*spec.mounts, *stage.mounts], programs=programs)


def open_sandbox(
    plan: Plan, spec: Spec, host: Host, log: OnLog, meanwhile: Callable[[], object] = lambda: None
) -> AbstractAsyncContextManager[Sandbox]:
    """A container, or a plain process if the user asked for no sandbox."""
    if plan.options.sandbox:
        from orca.runtime.container import open_container

        return open_container(spec, host, meanwhile)
    from orca.runtime.bare import open_bare

    log(Log("warn", "sandbox.none", "this is no sandbox: the agent can reach your files and the network"))
    return open_bare(spec, host)


def subfolder(scratch: Path, name: str) -> Path:
    """A private folder for one part of the run."""
    (scratch / name).mkdir(0o700, exist_ok=True)
    return scratch / name
