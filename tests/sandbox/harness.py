"""A host that keeps all that a sandbox tells it."""

import asyncio
import os
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import pytest

from orca.runtime.bare import open_bare
from orca.runtime.spec import Spec

RUNTIMES = ["bare", pytest.param("container", marks=pytest.mark.docker)]
PATIENCE = 120


class Listener:
    def __init__(self):
        self.connections = asyncio.Queue()
        self.reports = []
        self.warnings = []

    def connected(self, sock, dialed):
        sock.setblocking(False)
        self.connections.put_nowait((sock, dialed))

    def reported(self, report):
        self.reports.append(report)

    def warned(self, message):
        self.warnings.append(message)

    async def accept(self):
        return await asyncio.wait_for(self.connections.get(), PATIENCE)

    def of(self, kind):
        return [report for report in self.reports if report["kind"] == kind]


@dataclass
class Started:
    process: object = None
    exit: object = None
    output: dict = field(default_factory=lambda: {"stdout": b"", "stderr": b""})

    @property
    def stdout(self):
        return self.output["stdout"].decode()

    def take(self, name, data):
        self.output[name] += data

    async def shows(self, text):
        await until(lambda: text in self.stdout)

    async def wait(self):
        self.exit = await asyncio.wait_for(self.process.wait(), PATIENCE)
        return self


class Box:
    def __init__(self, sandbox, host, folder):
        self.sandbox, self.host, self.folder = sandbox, host, folder
        self.python = [f"{os.path.dirname(sandbox.report_socket)}/python", "-I", "-S"]

    async def start(self, *argv, **options):
        started = Started()
        options = {"env": self.sandbox.env, "cwd": str(self.folder), **options}
        started.process = await self.sandbox.spawn(argv, output=started.take, **options)
        return started

    async def run(self, *argv, **options):
        return await (await self.start(*argv, **options)).wait()

    async def start_python(self, code, *arguments, **options):
        prelude = "import json, os, signal, socket, struct, subprocess, sys\n"
        return await self.start(*self.python, "-u", "-c", prelude + code, *map(str, arguments), **options)

    async def run_python(self, code, *arguments, **options):
        done = await (await self.start_python(code, *arguments, **options)).wait()
        assert done.exit.code == 0, done.output
        return done


@asynccontextmanager
async def open_box(runtime, tmp_path):
    if runtime == "container":
        from orca.runtime.container import open_container as opener
    else:
        opener = open_bare
    folder = tmp_path / "my work"
    folder.mkdir()
    host = Listener()
    async with opener(
        Spec(
            "run_test",
            folder,
            str(folder),
            tmp_path / "scratch 'x'",
            user_programs=True,
            may_drop_guards=True,
        ),
        host,
    ) as sandbox:
        yield Box(sandbox, host, folder)


async def until(condition):
    async with asyncio.timeout(PATIENCE):
        while not condition():
            await asyncio.sleep(0.005)


async def read_all(sock):
    """All that a socket gives, and whether it ended with a reset."""
    received = bytearray()
    try:
        async with asyncio.timeout(PATIENCE):
            while data := await asyncio.get_running_loop().sock_recv(sock, 1 << 18):
                received += data
    except ConnectionResetError:
        return received, True
    return received, False


def alive(pid):
    try:
        with open(f"/proc/{pid}/stat") as status:
            return status.read().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False
