"""The checks of `orca doctor`: whether this machine can record in this folder."""

import asyncio
import os
import platform
import shutil
from collections.abc import Callable

from orca.adapters import all_adapters
from orca.base.config import config_path, load_config
from orca.base.errors import OrcaError
from orca.base.options import Options
from orca.run.record import routes_for
from orca.runtime.checks import Check, engine_checks
from orca.runtime.command import run_command
from orca.runtime.container import open_container
from orca.runtime.dispatcher import SandboxDispatcher
from orca.runtime.images import default_is_host
from orca.runtime.spec import Spec
from orca.trace.store import Store, new_run_id
from orca.workspace.scratch import scratch_folder, subfolder
from orca.workspace.stage import check_workdir

LOW_DISK = 2 << 30


def run_checks(store: Store) -> list[Check]:
    """Every check. One that raises is a failure, and the others still run."""
    checks = [_ok("python", platform.python_version()), *engine_checks()]
    probes: dict[str, Callable[[Store], Check]] = {
        "folder": _folder,
        "disk": _disk,
        "agents": _agents,
        "keys": _keys,
    }
    if all(check["status"] != "fail" for check in checks) and default_is_host():
        probes = {"sandbox": _sandbox, **probes}
    for name, probe in probes.items():
        try:
            checks.append(probe(store))
        except OrcaError as error:
            checks.append({"name": name, "status": "fail", "detail": error.message, "fix": error.hint or ""})
    return checks


def _sandbox(store: Store) -> Check:
    async def probe() -> int | None:
        run_id = new_run_id()
        with scratch_folder(run_id) as scratch:
            spec = Spec(
                run_id,
                subfolder(scratch, "folder"),
                "/workspace",
                subfolder(scratch, "runtime"),
                user_programs=True,
                may_drop_guards=True,
            )
            async with open_container(spec, SandboxDispatcher(lambda log: None)) as sandbox:
                return (await run_command(sandbox, "touch probe && sh -c true", spec.workdir, 60)).exit_code

    if (code := asyncio.run(probe())) != 0:
        raise OrcaError(f"a shell in a new sandbox failed ({code})", "try an image from `orca image build`")
    return _ok("sandbox", "a container started, ran a shell and wrote a file")


def _folder(store: Store) -> Check:
    try:
        check_workdir(store.project)
    except OrcaError as error:
        return _warn("folder", error.message, error.hint or "")
    if not os.access(store.project, os.W_OK):
        raise OrcaError(f"{store.project} is not writable", "run orca in a folder that you can write to")
    return _ok("folder", f"{store.project}, with {len(store.runs())} runs")


def _disk(store: Store) -> Check:
    free = shutil.disk_usage(store.project).free
    detail = f"{free / (1 << 30):.1f} GiB free"
    return (
        _ok("disk", detail)
        if free >= LOW_DISK
        else _warn("disk", detail, "free some space, or run `orca gc`")
    )


def _agents(store: Store) -> Check:
    if found := [a.program for a in all_adapters() if a.program and shutil.which(a.program)]:
        return _ok("agents", ", ".join(found))
    return _warn(
        "agents", "no known agent is on PATH", "install one, or record your own with `orca record -- COMMAND`"
    )


def _keys(store: Store) -> Check:
    load_config()
    if config_path().exists() and config_path().stat().st_mode & 0o077:
        return _warn("keys", f"others can read {config_path()}", "chmod 600 it")
    routes = routes_for(Options())
    if names := [name for name, provider in (routes.families | routes.named).items() if provider.credential]:
        return _ok("keys", f"for {', '.join(names)}")
    return _warn(
        "keys",
        "no API key is set",
        "export one, log in with your agent, or run `orca setup`; replay needs none",
    )


def _ok(name: str, detail: str) -> Check:
    return {"name": name, "status": "ok", "detail": detail}


def _warn(name: str, detail: str, fix: str) -> Check:
    return {"name": name, "status": "warn", "detail": detail, "fix": fix}
