"""Containers for tests: start one, run something in it, and look at it from outside."""

import secrets
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from orca.runtime.container import open_container
from orca.runtime.engine import LABEL, open_engine
from orca.runtime.spec import Exit, Spec

PYTHON = "/opt/orca/python"


@dataclass
class Listener:
    """The run's side of a sandbox."""

    reports: list = field(default_factory=list)
    warnings: list = field(default_factory=list)
    dialed: list = field(default_factory=list)

    def connected(self, sock, dialed):
        self.dialed.append(dialed)
        sock.close()

    def reported(self, report):
        self.reports.append(report)

    def warned(self, message):
        self.warnings.append(message)


@dataclass
class Result:
    exit: Exit
    text: str


@dataclass
class Box:
    spec: Spec
    sandbox: object
    host: Listener

    async def run(self, *argv, env=None):
        chunks = []
        process = await self.sandbox.spawn(
            argv,
            env={**self.sandbox.env, **(env or {})},
            cwd=self.spec.workdir,
            output=lambda stream, data: chunks.append(data),
        )
        return Result(await process.wait(), b"".join(chunks).decode().strip())

    async def output(self, *argv, env=None):
        result = await self.run(*argv, env=env)
        assert result.exit.code == 0, result
        return result.text

    async def sh(self, script):
        return await self.output("sh", "-c", script)

    async def python(self, code, *args, env=None):
        return await self.output(PYTHON, "-I", "-c", code, *map(str, args), env=env)

    async def shell_calls(self, *calls):
        """Start each as an agent would, and return the exit codes that the shims report."""
        await self.python(f"import subprocess\nfor argv in {calls!r}: subprocess.run(argv)")
        await self.sandbox.kill_all()
        return [report["exit_code"] for report in self.host.reports if report["kind"] == "shell.result"]

    def inspect(self):
        (name,) = containers_of(self.spec.run_id)
        with open_engine() as engine:
            return engine.api.inspect_container(name)


def make_spec(tmp_path, **fields):
    run_id = f"run_{secrets.token_hex(6)}"
    folder = fields.pop("folder", tmp_path / "project")
    folder.mkdir(parents=True, exist_ok=True)
    (tmp_path / run_id).mkdir(mode=0o700)
    own = fields.pop("trusted", True)
    usual = {"workdir": str(folder), "scratch": tmp_path / run_id, "may_drop_guards": own}
    return Spec(run_id, folder, user_programs=own, **usual | fields)


def is_podman():
    with open_engine() as engine:
        return engine.podman


def has_limits():
    """False for a rootless engine that was given no cgroups, which refuses a stranger's run."""
    with open_engine() as engine:
        return engine.can_limit("PidsLimit")


@asynccontextmanager
async def open_box(spec):
    host = Listener()
    async with open_container(spec, host) as sandbox:
        yield Box(spec, sandbox, host)


def box(tmp_path, **fields):
    return open_box(make_spec(tmp_path, **fields))


def containers_of(run_id):
    with open_engine() as engine:
        return [c["Id"] for c in engine.api.containers(all=True, filters={"label": f"{LABEL}.run={run_id}"})]


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)
    return path
