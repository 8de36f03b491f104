"""`--no-sandbox`: the same supervisor as a plain process. It records, and confines nothing."""

import asyncio
import os
import shlex
import shutil
import socket
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from orca.base.dirs import bundled
from orca.base.errors import SandboxError
from orca.base.text import printable
from orca.runtime.frames import WINDOW
from orca.runtime.session import Sandbox
from orca.runtime.spec import Host, Spec

INTERPRETERS = {"sh": "sh", "bash": "bash", "zsh": "bash"}
"""For each shimmed shell, the interpreter that runs the shim's first stage."""


@asynccontextmanager
async def open_bare(spec: Spec, host: Host) -> AsyncIterator[Sandbox]:
    """Start a supervisor in `spec.folder`. It ends, with all that it started, on exit or when orca dies."""
    home = spec.home or spec.scratch / "home"
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    log = spec.scratch / "supervisor.log"
    # Not under the scratch folder: a unix socket's path can be only about 100 bytes long.
    with tempfile.TemporaryDirectory(prefix="orca-", dir="/tmp") as run:
        env = _environment(home, _write_shims(spec.scratch / "bin", run))
        ours, theirs = socket.socketpair()
        reader, writer = await asyncio.open_connection(sock=ours, limit=WINDOW)
        try:
            with theirs:
                supervisor = await _start(run, spec.folder, theirs.fileno(), log)
        except BaseException:
            writer.close()
            raise

        async def explain() -> SandboxError:
            code = await supervisor.wait()
            last = log.read_text(errors="replace").splitlines()[-1:]
            cause = f"killed by signal {-code}" if code < 0 else printable("".join(last)) or "it was stopped"
            return SandboxError(f"orca's supervisor ended: {cause}", "programs that it started may still run")

        facts, assets = {"sandbox": "none"}, str(bundled("sandbox"))
        session = Sandbox(
            reader, writer, host, facts=facts, env=env, home=str(home), assets=assets, explain=explain
        )
        session.report_socket = f"{run}/report.sock"
        try:
            async with session:
                yield session
        finally:
            writer.close()
            if writer.transport.get_write_buffer_size():  # asyncio cannot abort what it has flushed
                writer.transport.abort()
            await supervisor.wait()


async def _start(run: str, folder: Path, channel: int, log: Path) -> asyncio.subprocess.Process:
    command = (sys.executable, "-I", "-S", bundled("sandbox") / "boot.py", run)
    env = {name: value for name, value in os.environ.items() if name == "LD_LIBRARY_PATH"}
    try:
        with log.open("wb") as errors:
            return await asyncio.create_subprocess_exec(
                *command,
                stdin=channel,
                stdout=channel,
                stderr=errors,
                cwd=folder,
                env=env,
                start_new_session=True,
            )
    except OSError as error:
        raise SandboxError(f"cannot start in {printable(str(folder))}: {error.strerror}") from error


def _environment(home: Path, shims: Path) -> dict[str, str]:
    shell = shims / "bash" if (shims / "bash").exists() else shims / "sh"
    path = f"{shims}{os.pathsep}{os.environ.get('PATH', os.defpath)}"
    return {"PATH": path, "HOME": str(home), "SHELL": str(shell)}


def _write_shims(folder: Path, run: str) -> Path:
    """Write the shell shims to `folder`, with the container's paths replaced by this machine's."""
    folder.mkdir(exist_ok=True)
    sources = bundled("sandbox") / "shims"
    for name, interpreter in INTERPRETERS.items():
        real, stage = shutil.which(name), shutil.which(interpreter, path=os.defpath)
        if not real or not stage:
            continue
        script = (sources / name).read_text().replace(f"#!/opt/orca/real/{interpreter}", f"#!{stage}")
        script = script.replace(
            ". '/opt/orca/sandbox/shims/common.sh'\n", (sources / "common.sh").read_text()
        )
        paths = {f"/opt/orca/real/{name}": real, "/opt/orca/bin/": f"{folder}/", "/run/orca": run}
        for inside, here in paths.items():
            script = script.replace(f"'{inside}'", shlex.quote(here))
        (folder / name).write_bytes(os.fsencode(script))
        (folder / name).chmod(0o755)
    return folder
