"""--setup: fill a dependency cache once, in a sandbox that has the network and no keys."""

import asyncio
import hashlib
import json
import time
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from filelock import AsyncFileLock, FileLock, Timeout

from orca.base.dirs import cache_dir
from orca.base.errors import OrcaError
from orca.base.log import Log, OnLog
from orca.run.plan import Plan
from orca.runtime.command import run_command
from orca.runtime.container import open_container
from orca.runtime.dispatcher import SandboxDispatcher
from orca.runtime.spec import HOST_IMAGE, Spec
from orca.workspace.ignored.dependencies import harvest
from orca.workspace.scratch import remove_tree, subfolder
from orca.workspace.snapshots import Snapshotter
from orca.workspace.stage import stage_scratch

SETUP_TIMEOUT = 3600.0
UNUSED_DAYS = 7


async def dependency_cache(plan: Plan, spec: Spec, scratch: Path, log: OnLog) -> Path:
    """The folders that the setup command makes from the run's first tree."""
    command = plan.options.setup or ""
    if plan.parent and not plan.in_place:
        source, tree = plan.parent.trace.dir, plan.parent.tree_at(0)
    else:
        source = subfolder(scratch, "source")
        with closing(Snapshotter(Path(plan.workdir), source / "fs", cache=True)) as snapshotter:
            tree = (await asyncio.to_thread(snapshotter.take)).tree
    # The tree is in the key, so a stranger's run can never fill the cache of another project.
    inputs = [command, tree, plan.workdir, spec.image or HOST_IMAGE, spec.user_programs]
    key = hashlib.sha256(json.dumps(inputs).encode())
    cache = cache_dir() / "dependencies" / key.hexdigest()[:32]
    cache.parent.mkdir(0o700, parents=True, exist_ok=True)
    async with AsyncFileLock(cache.with_suffix(".lock")):
        if not cache.exists():
            log(Log("info", "setup.start", f"running --setup, with the network and no keys: {command}"))
            draft = cache.with_suffix(".new")
            remove_tree(draft)
            with closing(
                stage_scratch(source, tree, plan.workdir, subfolder(scratch, "stage"), project=None)
            ) as stage:
                mounts, runtime = [*spec.mounts, *stage.mounts], subfolder(scratch, "runtime")
                online = replace(spec, folder=stage.folder, mounts=mounts, network=True, scratch=runtime)
                await _install(plan, online, command, log)
                draft.mkdir(0o700)
                await asyncio.to_thread(harvest, stage.folder, draft)
            draft.rename(cache)
            await asyncio.to_thread(_drop_unused, cache.parent)
        cache.touch()
    return cache


def _drop_unused(caches: Path) -> None:
    """Remove the caches that were not used for a week. Every change to a project makes a new one."""
    for cache in {path.with_suffix("") for path in caches.iterdir() if path.is_dir()}:
        with suppress(Timeout), FileLock(cache.with_suffix(".lock"), timeout=0):
            draft = cache.with_suffix(".new")
            if cache.exists() and time.time() - cache.stat().st_mtime > UNUSED_DAYS * 86_400:
                remove_tree(draft)
                cache.rename(draft)  # gone in one step
            remove_tree(draft)


async def _install(plan: Plan, spec: Spec, command: str, log: OnLog) -> None:
    async with open_container(spec, SandboxDispatcher(log)) as sandbox:
        ran = await run_command(sandbox, command, plan.workdir, SETUP_TIMEOUT, plan.permissions.variables)
    if ran.exit_code != 0:
        for line in ran.output.splitlines()[-15:]:
            log(Log("info", "setup.output", f"  {line}"))
        ending = "timed out" if ran.exit_code is None else f"exited with {ran.exit_code}"
        raise OrcaError(f"--setup {ending}", "mend the command, or add what it needs with `orca image build`")
