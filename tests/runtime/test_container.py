"""A container's life: what it holds, how it ends, and that it is never left behind."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import docker
import pytest

import orca
from orca.base.errors import SandboxError
from orca.runtime import lockdown, sweep
from orca.runtime.engine import open_engine
from tests.runtime.boxes import PYTHON, box, containers_of, has_limits, is_podman, make_spec, open_box

pytestmark = pytest.mark.docker
CHECKOUT = Path(orca.__file__).parents[1]


def eventually(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


async def test_the_workdir_is_at_its_own_path_and_all_is_gone_afterwards(tmp_path):
    folder = tmp_path / ('a b"c,d=北' if is_podman() else "a b:c,d=北")
    async with box(tmp_path, folder=folder) as inside:
        assert await inside.sh("pwd; echo made > file") == str(folder)
        assert (
            await inside.sh("cd; cp /bin/true .; cp true /tmp; ./true; /tmp/true; pwd") == inside.sandbox.home
        )
        assert await inside.sh("command -v sh") == "/opt/orca/bin/sh"
        facts = json.loads(json.dumps(inside.sandbox.facts))
        assert (facts["sandbox"], facts["image"], facts["enforced"]["network"]) == ("docker", "host", "none")
        assert facts["image_id"] == inside.inspect()["Image"]
    assert containers_of(inside.spec.run_id) == []
    assert [(path.name, path.read_text()) for path in folder.iterdir()] == [("file", "made\n")]
    assert inside.host.warnings == [] or not has_limits()


@pytest.mark.parametrize("workdir", ["/root/a", "/opt/app", "/var/tmp/a", "/Users/me/a b"])
async def test_a_scratch_folder_appears_at_the_recorded_path(tmp_path, workdir):
    async with box(tmp_path, workdir=workdir, trusted=False, may_drop_guards=not has_limits()) as inside:
        assert await inside.sh("pwd; touch made") == workdir
    assert (inside.spec.folder / "made").exists()


@pytest.mark.parametrize("files", [[], ["a.txt"]])
async def test_a_folder_that_the_engine_mounts_empty_stops_the_run(tmp_path, monkeypatch, files):
    spec = make_spec(tmp_path)
    for name in files:
        (spec.folder / name).touch()
    (tmp_path / "unshared").mkdir()
    original = lockdown.for_engine

    def in_a_vm(mount):
        return original(mount) | ({"Source": str(tmp_path / "unshared")} if mount.writable else {})

    monkeypatch.setattr(lockdown, "for_engine", in_a_vm)
    with pytest.raises(SandboxError, match="it is empty inside"):
        async with open_box(spec):
            pytest.fail("the agent would have started")
    assert (os.listdir(spec.folder), containers_of(spec.run_id)) == (files, [])


async def test_each_way_to_start_a_shell_is_reported_once(tmp_path):
    calls = [["/bin/bash", "-lc", "exit 3"], ["/bin/sh", "-c", "exit 4"], ["env", "-i", "sh", "-c", "exit 5"]]
    async with box(tmp_path) as inside:
        assert await inside.shell_calls(*calls) == [3, 4, 5]


async def test_the_terminal_follows_a_resize_and_passes_the_engines_detach_keys(tmp_path):
    code = """
import os, tty
tty.setraw(0)
print(tuple(os.get_terminal_size()), flush=True)
print(os.read(0, 1) + os.read(0, 1), tuple(os.get_terminal_size()))
"""
    seen = bytearray()
    async with box(tmp_path) as inside:
        process = await inside.sandbox.spawn(
            [PYTHON, "-c", code],
            env=inside.sandbox.env,
            cwd="/",
            output=lambda stream, data: seen.extend(data),
            terminal=(43, 132),
            stdin=True,
        )
        while b"\n" not in seen:
            await asyncio.sleep(0.02)
        process.resize(50, 100)
        await process.write(b"\x10\x11")
        await process.wait()
    assert seen.decode().splitlines() == ["(132, 43)", r"b'\x10\x11' (100, 50)"]


async def test_a_killed_container_is_named(tmp_path):
    async with box(tmp_path) as inside:
        process = await inside.sandbox.spawn(["sleep", "600"], env=inside.sandbox.env, cwd="/", output=print)
        with open_engine() as engine:
            engine.api.kill(inside.inspect()["Id"])
        with pytest.raises(SandboxError, match="killed from outside"):
            await process.wait()
    assert containers_of(inside.spec.run_id) == []
    assert inside.host.warnings == [] or not has_limits()


async def test_a_supervisor_that_crashes_is_quoted(tmp_path, monkeypatch):
    monkeypatch.setattr(lockdown, "ASSETS", "/missing")
    with pytest.raises(SandboxError, match=r"exited with code 2: .*can't open file"):
        async with box(tmp_path):
            pass


@pytest.mark.parametrize("comes_back", [True, False])
async def test_a_cut_connection_is_named_and_ends_the_container(tmp_path, monkeypatch, comes_back):
    with open_engine() as engine:
        real = engine.api._custom_adapter.socket_path
    writers = []

    async def pump(reader, writer):
        writers.append(writer)
        with suppress(OSError):
            while data := await reader.read(65536):
                writer.write(data)
        writer.close()

    async def relay(reader, writer):
        far_reader, far_writer = await asyncio.open_unix_connection(real)
        await asyncio.gather(pump(reader, far_writer), pump(far_reader, writer))

    with tempfile.TemporaryDirectory() as folder, monkeypatch.context() as patch:
        server = await asyncio.start_unix_server(relay, f"{folder}/sock")
        patch.setenv("DOCKER_HOST", f"unix://{folder}/sock")
        async with box(tmp_path) as inside:
            process = await inside.sandbox.spawn(
                ["sleep", "600"], env=inside.sandbox.env, cwd="/", output=print
            )
            if not comes_back:
                server.close()
            for writer in writers:
                writer.close()
            with pytest.raises(SandboxError, match="connection to the Docker engine was cut"):
                await process.wait()
        server.close()
    await asyncio.to_thread(eventually, lambda: not containers_of(inside.spec.run_id))


async def test_an_interrupt_during_start_up_leaves_nothing(tmp_path, monkeypatch):
    spec, loop, start = make_spec(tmp_path), asyncio.get_running_loop(), docker.APIClient.start
    started = []

    def interrupted(api, name):
        loop.call_soon_threadsafe(task.cancel)
        start(api, name)
        started.append(name)

    monkeypatch.setattr(docker.APIClient, "start", interrupted)
    task = asyncio.create_task(open_box(spec).__aenter__())
    with pytest.raises(asyncio.CancelledError):
        await task
    assert (len(started), containers_of(spec.run_id)) == (1, [])


KILLED = """
import asyncio, os, sys, docker
from pathlib import Path
from tests.runtime.boxes import *

def die(*_):
    print(spec.run_id, len(containers_of(spec.run_id)), flush=True)
    os.killpg(0, 9)

async def main():
    async with open_box(spec) as inside:
        await inside.sh("sleep 600 >/dev/null 2>&1 &")
        die()

spec = make_spec(Path(sys.argv[1]))
if sys.argv[2] != "running":
    setattr(docker.APIClient, sys.argv[2], die)
asyncio.run(main())
"""


@pytest.mark.parametrize("moment", ["attach_socket", "start", "running"])
def test_the_container_goes_when_orca_is_killed(tmp_path, moment):
    command = [sys.executable, "-c", KILLED, tmp_path, moment]
    done = subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True, start_new_session=True)
    assert done.returncode == -signal.SIGKILL, done.stderr
    run_id, containers = done.stdout.split()
    assert containers == "1"
    eventually(lambda: not containers_of(run_id))


async def test_the_sweep_takes_only_containers_whose_owner_is_dead(tmp_path, monkeypatch):
    monkeypatch.setattr(sweep, "_place", lambda: str(tmp_path))  # out of sight of other tests' sweeps
    with subprocess.Popen(["true"]) as gone:
        pass
    async with box(tmp_path) as alive:
        dead = sweep.owner_labels("run_dead") | {"orca-replay.owner": str(gone.pid)}
        image, containers = alive.sandbox.facts["image_id"], docker.from_env().containers
        orphan = containers.create(image, "true", labels=dead)
        elsewhere = containers.create(image, "true", labels=dead | {"orca-replay.place": "another machine"})
        try:
            assert sweep.sweep_containers(dry_run=True) == sweep.sweep_containers() == [orphan.name]
            assert sweep.sweep_containers() == []
        finally:
            elsewhere.remove()
        assert await alive.sh("echo alive") == "alive"


AS_USER = """
import asyncio, os, sys
from pathlib import Path
from tests.runtime.boxes import *

async def main():
    async with box(Path(sys.argv[1]), workdir="/root/project") as inside:
        await inside.sandbox.listen(80)
        print(await inside.sh("id -u; whoami; touch ~/a /tmp/a; umask 077; touch private; mkdir -m 000 shut"))
        print(await inside.shell_calls(["/bin/sh", "-c", "exit 3"]))

asyncio.run(main())
"""


def test_a_user_who_is_not_root_owns_what_the_agent_writes():
    if os.getuid() != 0:
        pytest.skip("every other test runs as such a user here")
    with open_engine() as engine:
        group = os.stat(engine.api._custom_adapter.socket_path).st_gid
    libraries = Path(docker.__file__).parents[1]
    with tempfile.TemporaryDirectory() as folder:
        os.chown(folder, 54321, 54321)
        env = {"HOME": folder, "PATH": os.environ["PATH"], "PYTHONPATH": f"{CHECKOUT}:{libraries}"}
        user = {"user": 54321, "group": 54321, "extra_groups": [group], "env": env, "cwd": "/"}

        def python(*arguments):
            return subprocess.run(["/usr/bin/python3", *arguments], capture_output=True, text=True, **user)

        if python("-c", "import docker, orca, tomllib").returncode:
            pytest.skip("another user cannot run this checkout with the system's Python")
        done = python("-c", AS_USER, folder)
        assert done.stdout.split() == ["54321", "user", "[3]"], done.stderr
        owners = {path.name: path.stat().st_uid for path in Path(folder, "project").iterdir()}
        assert owners == {"private": 54321, "shut": 54321}
