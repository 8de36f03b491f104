"""Whatever breaks under a recording, it ends with the cause named, the trace kept and no container left."""

import os
import signal
import socket
import subprocess
import tempfile
import threading
from contextlib import contextmanager, suppress

import docker
import pytest

from orca.trace.events import FsChange, FsSnapshot, ModelResponse, RunEnd
from tests.support.origin import ScriptedOrigin, say
from tests.support.project import ENGINE_SOCKET
from tests.support.runs import program
from tests.support.schemas import check_trace
from tests.support.watch import containers_of, eventually, finished, running

pytestmark = pytest.mark.docker

WAITS = """
    import time
    ask("One"), ask("Two")
    open("asked", "w").close()
    time.sleep(600)
"""


@contextmanager
def recording(project, code, *flags, script=None):
    with ScriptedOrigin(script or say("Yes.")) as origin:
        project.use(origin)
        with running(project, "record", *flags, *program(project, code)) as process:
            yield process


def kept(project, exchanges):
    """The trace, which must be sealed and whole."""
    trace = project.trace()
    check_trace(trace.dir)
    assert trace.integrity() == "verified"
    assert len(trace.of(ModelResponse)) == exchanges
    return trace


def test_the_container_is_killed(project):
    with recording(project, WAITS) as process:
        eventually((project.dir / "asked").exists)
        docker.from_env().api.kill(*containers_of(process))
        done = finished(process)
    assert done.code == 125 and "killed from outside" in done.err, done
    assert "killed from outside" in kept(project, 2).of(RunEnd)[0].error
    assert "asked" in [change.path for change in project.trace().of(FsChange)]


def test_the_agent_runs_out_of_memory(project):
    with recording(project, 'ask("One")\nhoard = b"x" * (1 << 30)', "--memory", "128m") as process:
        done = finished(process)
    assert done.code != 0 and "memory" in done.err, done
    assert "memory" in str(kept(project, 1).of(RunEnd)[0].attrs)


@contextmanager
def engine_relay():
    """Yields a DOCKER_HOST that leads to the engine, and a function that cuts every connection so far."""
    ends = []

    def pump(source, target):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)

    def serve():
        with suppress(OSError):
            while True:
                near, far = listener.accept()[0], socket.socket(socket.AF_UNIX)
                far.connect(ENGINE_SOCKET)
                ends.extend((near, far))
                for pair in ((near, far), (far, near)):
                    threading.Thread(target=pump, args=pair, daemon=True).start()

    def cut():
        for end in list(ends):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    if not os.path.exists(ENGINE_SOCKET):
        pytest.skip("needs an engine on the usual socket")
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"{folder}/sock")
        listener.listen()
        threading.Thread(target=serve, daemon=True).start()
        yield f"unix://{folder}/sock", cut


def test_the_engines_connection_is_cut(project):
    with engine_relay() as (project.env["DOCKER_HOST"], cut), recording(project, WAITS) as process:
        eventually((project.dir / "asked").exists)
        cut()
        done = finished(process)
    assert done.code == 125 and "connection to the Docker engine was cut" in done.err, done
    kept(project, 2)


@pytest.fixture
def small_store(project):
    """The project's store, on a disk of 2 MB."""
    store = project.dir / ".orca"
    store.mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=2m", "none", store], capture_output=True
    ).returncode:
        pytest.skip("needs the right to mount a small disk")
    yield
    subprocess.run(["umount", "--lazy", store], check=True)


@pytest.mark.parametrize(
    "filler",
    [
        'ask(" ".join(str(random.randrange(10**6)) for _ in range(50_000)))',
        'open(f"data-{n}", "wb").write(random.randbytes(300_000)); ask("Next")',
    ],
    ids=["by requests", "by snapshots"],
)
def test_the_disk_is_full(project, small_store, filler):
    code = f'import random\nask("One")\nfor n in range(100):\n    {filler}'
    with recording(project, code) as process:
        done = finished(process)
    assert done.code == 1 and "No space left on device" in done.err and "trace so far" in done.err, done
    trace = project.trace()
    assert not trace.problems and 1 < len(trace.exchanges()) < 100
    assert all(trace.body(exchange.request) for exchange in trace.exchanges())
    assert project.orca("audit", "--json").json["own"]


def test_the_origin_resets_in_mid_stream(project):
    with recording(project, 'ask("One", stream=True)', script=[say("word " * 50, abort=4)]) as process:
        done = finished(process)
    response = kept(project, 1).of(ModelResponse)[0]
    assert response.attrs["aborted"] and "word" in project.trace().body(response)
    assert done.code == 1 and response.error in done.err, done


@pytest.mark.parametrize("when", ["loading", "created", "opened", "asked"])
def test_ctrl_c(project, when):
    with recording(project, WAITS) as process:
        moments = {
            "loading": lambda: (project.home / ".cache").exists(),
            "created": lambda: containers_of(process),
            "opened": lambda: list(project.dir.glob(".orca/runs/run_*")),
            "asked": (project.dir / "asked").exists,
        }
        eventually(moments[when])
        process.send_signal(signal.SIGINT)
        done = finished(process)
        assert not containers_of(process)
    assert done.code == 130 and "interrupted" in done.err, done
    if list(project.dir.glob(".orca/runs/run_*")):
        trace = project.trace()
        assert trace.run_id in done.err and trace.integrity() == "verified"
        assert trace.of(RunEnd)[0].error == "interrupted"


def test_files_change_under_the_snapshots(project):
    code = """
        import subprocess
        ask("Start")
        churn = "while :; do mkdir -p a/b; seq 999 >a/b/c; mv a d; ln -s / a; rm -r a d; seq 9 >a; rm a; done"
        job = subprocess.Popen(churn, shell=True, start_new_session=True)
        while not os.path.lexists("a"):
            pass
        for turn in range(40):
            ask(f"Turn {turn}")
        os.killpg(job.pid, 9)
    """
    with recording(project, code) as process:
        assert finished(process).code == 0
    trace = kept(project, 41)
    assert any(snapshot.attrs.get("unsettled") for snapshot in trace.of(FsSnapshot))
    assert {change.path for change in trace.of(FsChange)} <= {"a", "a/b/c", "d/b/c"}
    for snapshot in trace.of(FsSnapshot):
        subprocess.run(
            ["git", "--git-dir", trace.dir / "fs", "archive", snapshot.tree],
            check=True,
            stdout=subprocess.DEVNULL,
        )
