"""The checks of `orca doctor`: whether this machine can record in this folder."""

import asyncio
import os
import platform
import shutil
import socket
from typing import Any

from orca.adapters import all_adapters
from orca.base.config import config_path, load_config
from orca.base.errors import OrcaError
from orca.base.options import Options
from orca.run.record import routes_for
from orca.runtime.checks import Check, engine_checks
from orca.runtime.container import open_container
from orca.runtime.dispatcher import SandboxDispatcher
from orca.runtime.images import default_is_host, has_image
from orca.runtime.recipes import default_tag, known_agents
from orca.runtime.rootfs import PYTHON
from orca.runtime.spec import HOST_IMAGE, Dialed, Spec
from orca.trace.store import Store, new_run_id
from orca.workspace.scratch import scratch_folder, subfolder
from orca.workspace.stage import check_workdir

_PROBE = """
import socket, subprocess, sys
subprocess.run("touch probe", shell=True, check=True)
socket.create_connection(("127.0.0.1", int(sys.argv[1])), timeout=10).recv(1)
"""
LOW_DISK = 2 << 30


def run_checks(store: Store) -> list[Check]:
    """Every check. One that raises is a failure, and the others still run."""
    checks = [_ok("python", platform.python_version()), *engine_checks()]
    if all(check["status"] != "fail" for check in checks):
        try:
            checks += asyncio.run(_try_a_sandbox())
        except OrcaError as error:
            checks.append(_failed("sandbox", error))
    for name, probe in {"folder": _folder, "disk": _disk, "agents": _agents, "keys": _keys}.items():
        try:
            checks.append(probe(store))
        except OrcaError as error:
            checks.append(_failed(name, error))
    return checks


async def _try_a_sandbox() -> list[Check]:
    """Run a shell in a new container, and see which layers of capture notice it."""
    built = (tag for tag in map(default_tag, [None, *known_agents()]) if has_image(tag))
    if not (image := HOST_IMAGE if default_is_host() else next(built, None)):
        return [_warn("sandbox", "not tried, because no image is built yet", "run `orca image build` first")]
    run_id, listener = new_run_id(), _Listener()
    with scratch_folder(run_id) as scratch:
        folder, runtime = subfolder(scratch, "folder"), subfolder(scratch, "runtime")
        spec = Spec(
            run_id, folder, "/workspace", runtime, user_programs=True, may_drop_guards=True, image=image
        )
        async with open_container(spec, listener) as sandbox:
            untraced = await sandbox.trace_next(listener.rows.extend)
            shell = [PYTHON, "-c", _PROBE, str(await sandbox.listen())]
            process = await sandbox.spawn(shell, env=sandbox.env, cwd=spec.workdir, output=lambda *_: None)
            code = (await process.wait()).code
            await sandbox.kill_all()
        if code != 0:
            raise OrcaError(
                f"a shell in a new sandbox failed ({code})", "try an image from `orca image build`"
            )
        if (owner := (folder / "probe").stat().st_uid) != os.getuid():
            raise OrcaError(
                f"the agent's files would belong to uid {owner}", "turn off the engine's user mapping"
            )
    seen = {row.get("kind") for row in listener.rows}
    layers = {
        "model calls": "connection" in seen,
        "files": True,
        "shells": "shell.result" in seen,
        "processes": "exec" in seen,
    }
    given = ", ".join(layer for layer, works in layers.items() if works)
    missing = " or ".join(layer for layer, works in layers.items() if not works)
    return [
        _ok("sandbox", "a container started, ran a shell and wrote a file that you own"),
        _warn("layers", f"{given}; not {missing}", untraced or "try another engine or image")
        if missing
        else _ok("layers", given),
    ]


class _Listener(SandboxDispatcher):
    """Keeps what the shims and the tracer send, and notes each connection."""

    def __init__(self) -> None:
        super().__init__(lambda log: None)
        self.rows: list[dict[str, Any]] = []

    def reported(self, report: dict[str, Any]) -> None:
        self.rows.append(report)

    def connected(self, sock: socket.socket, dialed: Dialed) -> None:
        self.rows.append({"kind": "connection"})
        sock.close()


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
        "export one, or run `orca setup`; a replay needs none, nor does an agent that is logged in",
    )


def _ok(name: str, detail: str) -> Check:
    return {"name": name, "status": "ok", "detail": detail}


def _warn(name: str, detail: str, fix: str) -> Check:
    return {"name": name, "status": "warn", "detail": detail, "fix": fix}


def _failed(name: str, error: OrcaError) -> Check:
    return {"name": name, "status": "fail", "detail": error.message, "fix": error.hint or ""}
