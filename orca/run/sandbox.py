"""Choose the image and prepare the agent's folder for a plan, and start a sandbox around them."""

import asyncio
import os
import sys
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    ExitStack,
    asynccontextmanager,
    closing,
    contextmanager,
    nullcontext,
)
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from orca.base.log import Log, OnLog
from orca.base.words import with_reasons
from orca.run.launch import programs_of
from orca.run.option_checks import limits_of
from orca.run.plan import Plan
from orca.run.recovery import as_log
from orca.runtime.bare import open_bare
from orca.runtime.container import open_container
from orca.runtime.images import build_image, default_is_host, has_image
from orca.runtime.installs import vouched_interpreters
from orca.runtime.recipes import REPOSITORY, agent_for, default_tag, make_recipe
from orca.runtime.session import Sandbox
from orca.runtime.spec import Host, Spec
from orca.trace.notes import NotKept
from orca.workspace.restoring import date_changes, restore_kept
from orca.workspace.scratch import scratch_folder, subfolder
from orca.workspace.stage import Stage, keep_checkout, stage_in_place, stage_scratch

if TYPE_CHECKING:
    from orca.replay.stored_run import StoredRun


@asynccontextmanager
async def open_sandbox(
    plan: Plan,
    tree: str | None,
    host: Host,
    log: OnLog,
    meanwhile: Callable[[], object] = lambda: None,
    around: Callable[[Spec, Path], AbstractContextManager[Spec]] = lambda spec, scratch: nullcontext(spec),
) -> AsyncIterator[tuple[Stage, Sandbox]]:
    """A running sandbox around the real project, or around a scratch checkout of the parent's `tree`.

    `meanwhile` is called while the container starts. `around` may add to the spec, and outlasts the sandbox.
    """
    with scratch_folder(plan.run_id) as scratch:
        spec = await _spec(plan, scratch, log)
        with _finishing(await _stage(plan, spec, scratch, tree, log), log) as stage:
            if plan.options.sandbox:
                stage.programs = vouched_interpreters(stage.programs, stage.folder, stage.warnings.append)
                stage.warnings += stage.user_git.grant(plan.permissions.push_remotes, spec.mounts)
            for warning in stage.warnings:
                log(Log("warn", "workspace.warning", warning))
            mounts, programs = [*spec.mounts, *stage.mounts], [*spec.programs, *stage.programs]
            spec = replace(spec, folder=stage.folder, mounts=mounts, programs=programs)
            with ExitStack() as afterwards, around(spec, scratch) as spec:
                async with _start(plan, spec, host, log, meanwhile) as sandbox:
                    if plan.kept_folder:
                        task = stage.keep_later(plan.kept_folder, with_git=plan.is_rewind)
                        afterwards.callback(task.finish, keep_checkout, lambda notice: log(as_log(notice)))
                    yield stage, sandbox


@contextmanager
def _finishing(stage: Stage, log: OnLog) -> Iterator[Stage]:
    """Close the stage at the end. If the run failed before it could bring back the git work, do that too."""
    with closing(stage):
        try:
            yield stage
        finally:
            for notice in stage.finish():
                log(as_log(notice))


async def _spec(plan: Plan, scratch: Path, log: OnLog) -> Spec:
    """The sandbox as the user's options describe it, before any folder is staged."""
    return Spec(
        run_id=plan.run_id,
        folder=scratch,
        workdir=plan.workdir,
        scratch=subfolder(scratch, "runtime"),
        image=await _image_for(plan, log),
        mounts=plan.permissions.mounts,
        programs=programs_of(plan),
        user_programs=plan.permissions.user_programs,
        user_caches=plan.permissions.user_caches,
        may_drop_guards=plan.permissions.unconfined,
        limits=limits_of(plan.options),
        runtime=plan.options.runtime,
        trace=plan.store.runs_dir / plan.run_id
        if (plan.parent or plan.revival) and not plan.in_place
        else None,
    )


async def _stage(plan: Plan, spec: Spec, scratch: Path, tree: str | None, log: OnLog) -> Stage:
    dependencies = None
    if plan.options.setup:
        from orca.run.setup import dependency_cache  # loads filelock, which is slow to import

        dependencies = await dependency_cache(plan, spec, subfolder(scratch, "setup"), log)
    private = subfolder(scratch, "stage")
    if plan.revival:
        return await asyncio.to_thread(plan.revival.stage, private, dependencies)
    if plan.parent is None or plan.in_place:
        folder, sandboxed = Path(plan.workdir), plan.options.sandbox
        # A rewind leaves the user's branches alone, and gives the agent git as it was.
        git_of = plan.parent.trace.dir if plan.parent and plan.is_rewind else None
        refs_only = plan.options.commits == "ref" or plan.is_rewind
        return stage_in_place(
            folder,
            private,
            plan.run_id,
            sandboxed=sandboxed,
            dependencies=dependencies,
            refs_only=refs_only,
            git_of=git_of,
        )
    return await asyncio.to_thread(_check_out, plan, plan.parent, tree, private, dependencies)


def _check_out(plan: Plan, parent: "StoredRun", tree: str | None, scratch: Path, setup: Path | None) -> Stage:
    """Stage the parent's `tree`, with the dependencies and ignored files that the parent started with."""
    rights = plan.permissions
    stage = stage_scratch(
        parent.trace.dir,
        tree,
        plan.workdir,
        scratch,
        project=rights.project,
        dependencies=setup,
        secret_files=rights.secret_files,
    )
    with ExitStack() as on_error:
        on_error.callback(stage.close)
        left_out = stage.conditions.left_out
        for note in parent.trace.of(NotKept):
            left_out |= note.paths
        restore_kept(stage, parent.kept, setup, user_programs=rights.user_programs)
        if tree and tree != parent.trees[0]:
            date_changes(stage.folder, parent.shadow, parent.trees[0], tree)
        if left_out:
            stage.warnings.append(f"this run has no kept copy of {with_reasons(left_out)}")
        on_error.pop_all()
    return stage


def _start(
    plan: Plan, spec: Spec, host: Host, log: OnLog, meanwhile: Callable[[], object]
) -> AbstractAsyncContextManager[Sandbox]:
    if plan.options.sandbox:
        return open_container(spec, host, meanwhile)
    log(Log("warn", "sandbox.none", "this is no sandbox: the agent can reach your files and the network"))
    return open_bare(spec, host)


async def _image_for(plan: Plan, log: OnLog) -> str | None:
    """The image's name, or None for `host` where that is the default."""
    named = plan.options.image
    if not plan.options.sandbox or (not named.startswith(REPOSITORY) if named else _host_is_likely()):
        return named
    abandoned = threading.Event()

    def progress(line: str) -> None:
        if abandoned.is_set():
            raise asyncio.CancelledError  # hangs up on the engine, which ends the build
        log(Log("debug", "image.output", line))

    def choose() -> str | None:
        if named is None and default_is_host():
            return None
        agent = agent_for(plan.adapter.program)
        image = named or default_tag(agent)
        # A build pulls a base and installs packages, so a trace's choice of agent never starts one.
        chosen = named or (not (plan.repeated or plan.revival) and plan.permissions.user_programs)
        if image == default_tag(agent) and chosen and not has_image(image):
            log(Log("info", "image.build", f"building {image}; this happens once, and takes a few minutes"))
            build_image(make_recipe(agent), progress)
        return image

    try:
        return await asyncio.to_thread(choose)
    finally:
        abandoned.set()


def _host_is_likely() -> bool:
    """Whether this is Linux with the usual socket. The runtime then picks the image, which saves a call."""
    chosen = {"DOCKER_HOST", "DOCKER_CONFIG"} & set(os.environ) or (Path.home() / ".docker/contexts").exists()
    return sys.platform == "linux" and os.path.exists("/var/run/docker.sock") and not chosen
