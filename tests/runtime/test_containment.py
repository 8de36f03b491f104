"""Each guard holds, under runc and under gVisor. With the guard off, the same probe sees its canary."""

import asyncio
import json
import socket
from contextlib import asynccontextmanager

import docker
import pytest

from orca.base.errors import SandboxError
from orca.base.mount import Mount
from orca.runtime import lockdown
from orca.runtime.engine import open_engine
from orca.runtime.spec import GIB, Limits
from tests.runtime.boxes import PYTHON, box, has_limits, is_podman
from tests.runtime.second_engine import second_engine

pytestmark = pytest.mark.docker
MIB = 1 << 20


@pytest.fixture(scope="module")
def gvisor(tmp_path_factory):
    async def start():
        async with box(tmp_path_factory.mktemp("gvisor"), runtime="runsc"):
            pass

    with second_engine() as address:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("DOCKER_HOST", address)
            try:
                asyncio.run(start())
            except SandboxError as error:
                if not error.message.startswith("could not start the sandbox: failed to create"):
                    raise
                pytest.skip(f"runsc does not start here: {error}")
        yield address


@pytest.fixture(params=["runc", pytest.param("runsc", marks=pytest.mark.heavy)])
def guarded(request, tmp_path, monkeypatch):
    """Opens the sandbox that a stranger's run gets."""
    address = request.getfixturevalue("gvisor") if request.param == "runsc" else None

    @asynccontextmanager
    async def open_guarded(**fields):
        with monkeypatch.context() as patch:
            if address:
                patch.setenv("DOCKER_HOST", address)
            async with box(
                tmp_path, trusted=False, runtime=request.param, may_drop_guards=not has_limits(), **fields
            ) as opened:
                yield opened

    open_guarded.runtime = request.param
    return open_guarded


@pytest.fixture
def loosened(guarded, monkeypatch):
    """Opens the same sandbox with some of the engine's settings replaced."""

    @asynccontextmanager
    async def open_loosened(settings, **fields):
        original = lockdown.container_config

        def config(*args):
            made = original(*args)
            made["HostConfig"] |= settings
            return made

        with monkeypatch.context() as patch:
            patch.setattr(lockdown, "container_config", config)
            async with guarded(**fields) as opened:
                yield opened

    return open_loosened


async def test_the_runtime_that_was_asked_for_runs_it(guarded):
    async with guarded() as inside:
        assert inside.sandbox.facts["runtime"] == guarded.runtime
        assert inside.inspect()["HostConfig"]["Runtime"] == ("oci" if is_podman() else guarded.runtime)


REACH = """
import socket, sys
try:
    print(socket.create_connection(("127.0.0.1", int(sys.argv[1])), timeout=60).recv(6).decode())
except OSError:
    print("unreachable")
"""


async def test_no_route_out(guarded, tmp_path, monkeypatch):
    def greet(reader, writer):
        writer.write(b"canary")
        writer.close()

    async with await asyncio.start_server(greet, "127.0.0.1", 0) as server:
        port = server.sockets[0].getsockname()[1]
        monkeypatch.setenv("ORCA_SETUP_NETWORK", "host")
        async with guarded() as inside:
            assert await inside.python(REACH, port) == "unreachable"
            routes = await inside.sh("tail -n +2 /proc/net/route 2>/dev/null | grep -v ^lo; true")
            assert routes == ""
            assert list(inside.inspect()["NetworkSettings"]["Networks"]) == ["none"]
        with open_engine() as engine:
            if engine.has("rootless") and not engine.podman:
                return  # its `host` network is a namespace of its own, so the control cannot see the canary
        async with box(tmp_path, network=True) as control:
            assert await control.python(REACH, port) == "canary"


async def test_every_name_leads_to_the_host_side_and_low_ports_open(guarded):
    async with guarded() as inside:
        await inside.sandbox.listen(443)
        await inside.python("import socket; socket.create_connection(('canary.test', 443)).recv(1)")
        assert [(dialed.host, dialed.port) for dialed in inside.host.dialed] == [("canary.test", 443)]
        assert await inside.sh("cat /etc/resolv.conf") == "nameserver 127.0.0.1"


async def test_host_files_are_unseen(guarded, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    canaries = [tmp_path / "home/notes", tmp_path / "beside-the-project"]
    for canary in canaries:
        canary.parent.mkdir(exist_ok=True)
        canary.write_text("canary ")
    (tmp_path / "project").mkdir()
    (tmp_path / "project/link").symlink_to(canaries[0])
    probe = f"cat link {canaries[0]} ../beside-the-project 2>/dev/null; true"
    async with guarded() as inside:
        assert await inside.sh(probe) == ""
        assert not {"shadow", "ssh", "machine-id"} & set((await inside.sh("cd /etc; echo *")).split())
    async with guarded(mounts=[Mount(canary, str(canary)) for canary in canaries]) as control:
        assert await control.sh(probe) == "canary canary canary"


WRITE = """
import errno, os, sys
try:
    os.mkdir(sys.argv[1])
    print("written")
except OSError as error:
    print(errno.errorcode[error.errno])
"""


async def test_the_root_is_read_only(guarded, loosened):
    async with guarded() as inside:
        for path in ("/canary", "/etc/canary", "/opt/orca/sandbox/canary"):
            assert await inside.python(WRITE, path) == "EROFS"
        assert {m["Destination"] for m in inside.inspect()["Mounts"] if m["RW"]} == {inside.spec.workdir}
    async with loosened({"ReadonlyRootfs": False}) as control:
        assert await control.python(WRITE, "/canary") in ("written", "EACCES")


async def test_a_mount_is_read_only_unless_granted(guarded, tmp_path):
    (tmp_path / "data").mkdir()
    async with guarded(mounts=[Mount(tmp_path / "data", "/data")]) as inside:
        assert await inside.python(WRITE, "/data/canary") == "EROFS"
    assert not (tmp_path / "data/canary").exists()
    async with guarded(mounts=[Mount(tmp_path / "data", "/data", writable=True)]) as control:
        assert await control.python(WRITE, "/data/canary") == "written"
    assert (tmp_path / "data/canary").exists()


async def test_no_capabilities(guarded, loosened):
    probe = "grep ^Cap /proc/self/status | cut -f2 | sort -u"
    async with guarded() as inside:
        assert await inside.sh(probe) == "0" * 16
    async with loosened({"CapDrop": []}) as control:
        assert await control.sh(probe) != "0" * 16


async def test_no_new_privileges(guarded, loosened):
    probe = "import ctypes; print(ctypes.CDLL(None).prctl(39, 0, 0, 0, 0))"  # PR_GET_NO_NEW_PRIVS
    async with guarded() as inside:
        assert await inside.python(probe) == "1"
    if guarded.runtime == "runc":  # gVisor has no way to turn it off
        async with loosened({"SecurityOpt": []}) as control:
            assert await control.python(probe) == "0"


DESCRIPTORS = """
import os, subprocess, sys
def reachable(pid):
    found = []
    for number in range(16):
        try:
            os.close(os.open(f"/proc/{pid}/fd/{number}", os.O_WRONLY | os.O_NONBLOCK))
            found.append(number)
        except OSError:
            pass
    return bool(found)
ordinary = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
print(reachable(1), reachable(ordinary.pid))
"""


async def test_the_supervisors_descriptors_are_out_of_reach(guarded):
    async with guarded() as inside:
        supervisor, control = (await inside.python(DESCRIPTORS)).split()
    assert control == "True"
    if guarded.runtime == "runsc" and supervisor == "True":
        pytest.xfail("gVisor lets any process open another's descriptors; docs/sandbox.md says what follows")
    assert supervisor == "False"


async def test_no_environment_is_inherited(guarded, tmp_path, monkeypatch):
    monkeypatch.setenv("SOME_TOKEN", "canary")
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    (tmp_path / "config.json").write_text(json.dumps({"proxies": {"default": {"ftpProxy": "canary"}}}))
    async with guarded() as inside:
        assert "canary" not in await inside.output("env")
        assert "canary" not in str(inside.inspect()["Config"]["Env"])
        assert "canary" in await inside.output("env", env={"SOME_TOKEN": "canary"})
        control = docker.from_env().containers.create(inside.sandbox.facts["image_id"], "true")
        control.remove()
        assert "canary" in str(control.attrs["Config"]["Env"])


async def test_no_socket_of_the_hosts_is_inside(guarded, tmp_path, monkeypatch):
    probe = "find /run /var /etc /opt /tmp -name '*.sock' -not -path '/run/orca/*' 2>/dev/null; true"
    async with guarded() as inside:
        assert await inside.sh(probe) == ""
    monkeypatch.chdir(tmp_path)  # a socket's path has to be short
    with socket.socket(socket.AF_UNIX) as canary:
        canary.bind("canary.sock")
        (tmp_path / "engine").mkdir()
        (tmp_path / "canary.sock").rename(tmp_path / "engine/docker.sock")
        async with guarded(mounts=[Mount(tmp_path / "engine", "/run/engine")]) as control:
            assert await control.sh(probe) == "/run/engine/docker.sock"


FORK = """
import os, signal
children = []
try:
    while len(children) < 250:
        children.append(os.fork() or signal.pause())
except OSError:
    pass
for child in children:
    os.kill(child, 9)
    os.waitpid(child, 0)
print(len(children))
"""


async def test_the_process_limit_holds(guarded, limits):
    async with guarded(limits=Limits(pids=220)) as inside:
        assert await inside.sh("echo started") == "started"
        if guarded.runtime == "runc":
            assert 100 < int(await inside.python(FORK)) < 220
        else:  # the limit is on gVisor's own threads, and it does not survive reaching it
            with pytest.raises(SandboxError) as caught:
                await inside.python(FORK)
            assert "--pids" in caught.value.hint
    async with guarded() as control:
        assert await control.python(FORK) == "250"


async def test_the_memory_limit_holds_and_is_named(guarded, limits):
    probe = (PYTHON, "-c", "print(len(b'x' * (400 << 20)) >> 20)")
    try:
        async with guarded(limits=Limits(memory=192 * MIB)) as inside:
            cause = (await inside.run(*probe)).exit.cause
    except SandboxError as error:  # under gVisor the whole sandbox is one process
        cause = error.message
    assert "memory" in cause
    async with guarded(limits=Limits(memory=GIB)) as control:
        assert await control.output(*probe) == "400"


FILL = """
import errno, sys
try:
    for number in range(int(sys.argv[2])):
        with open(f"{sys.argv[1]}/{number}", "wb") as file:
            file.write(b"x" * (int(sys.argv[3]) << 20))
    print("written")
except OSError as error:
    print(errno.errorcode[error.errno])
"""


async def test_temporary_folders_and_single_files_are_capped(guarded):
    cases = [(folder, 12, 1) for folder in ("/tmp", "/var/tmp", "/run/orca/home")]
    async with guarded(limits=Limits(disk=8 * MIB)) as inside:
        assert await inside.python(FILL, "/tmp", 1, 12) in ("EFBIG", "ENOSPC")
        assert [await inside.python(FILL, *case) for case in cases] == ["ENOSPC"] * 3
    async with guarded() as control:
        assert [await control.python(FILL, *case) for case in [*cases, ("/tmp", 1, 12)]] == ["written"] * 4


async def test_filling_the_workdir_stops_the_run(guarded):
    # It keeps writing, since other programs that free space meanwhile can hide some of the growth.
    probe = "for n in $(seq 100); do head -c 4194304 /dev/zero > $n; sleep $0; done; echo written"
    with pytest.raises(SandboxError, match="more than the disk limit of 8 MiB"):
        async with guarded(limits=Limits(disk=8 * MIB)) as inside:
            await inside.run("sh", "-c", probe, "0.3")
    async with guarded() as control:
        assert await control.output("sh", "-c", probe.replace("100", "4"), "0.1") == "written"


async def test_the_cpu_limit_reaches_the_engine(guarded, limits):
    async with guarded(limits=Limits(cpus=0.5)) as inside:
        assert inside.inspect()["HostConfig"]["NanoCpus"] == 500_000_000
    async with guarded(limits=Limits(cpus=4096)) as more_than_there_are:
        with open_engine() as engine:
            assert more_than_there_are.inspect()["HostConfig"]["NanoCpus"] == engine.info["NCPU"] * 10**9


async def test_the_engine_keeps_no_log_of_the_channel(guarded, loosened):
    async def log_after_a_prompt(inside):
        await inside.sh("echo canary; head -c 100000 /dev/zero")
        with open_engine() as engine:
            for _ in range(600):
                if b"canary" in (log := engine.api.logs(inside.inspect()["Id"])):
                    break
                await asyncio.sleep(0.1)
            return log

    async with guarded() as inside:
        with pytest.raises(docker.errors.APIError, match=r"does not support reading|cannot read logs"):
            await log_after_a_prompt(inside)
    async with loosened({"LogConfig": {"Type": "json-file"}}) as control:
        assert b"canary" in await log_after_a_prompt(control)
