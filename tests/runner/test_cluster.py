"""A real scheduler, real workers and real sandboxes, on loopback."""

import glob
import json
import shutil
import signal
import socket
import ssl
import threading
from urllib.parse import urlsplit

import docker
import psutil
import pytest

from orca import Options, Orca, OrcaError, UsageError
from orca.runner import access
from orca.runner.access import Address
from orca.runner.certificates import authority_in
from tests.compare.models import CHECK, GIVE_UP, NOTE, RIGHT, WRONG, final_files
from tests.support.origin import ScriptedOrigin, fail, say
from tests.support.project import KEY, Project
from tests.support.runners import Runners, wait_for
from tests.support.runs import CALC, record_agent

pytestmark = [pytest.mark.docker, pytest.mark.heavy]

WORKER_KEY = "sk-ant-made-up-for-the-worker-9876543210"


@pytest.fixture(scope="module")
def caller(tmp_path_factory):
    project = Project.under(tmp_path_factory.mktemp("caller"))
    project.write(CALC)
    project.commit()
    project.run = record_agent(project, GIVE_UP).json["runId"]  # each comparison makes a fork the last run
    return project


@pytest.fixture(scope="module")
def origin():
    with ScriptedOrigin({}, key=WORKER_KEY) as origin:
        yield origin


@pytest.fixture(scope="module")
def runners(tmp_path_factory):
    with Runners(tmp_path_factory.mktemp("runners")) as runners:
        yield runners


def found_in_home(worker, pattern):
    """Unlike `Path.rglob`, this goes on if the worker removes a folder meanwhile."""
    home = worker.project.home
    return [
        home / path for path in glob.glob(f"**/{pattern}", root_dir=home, recursive=True, include_hidden=True)
    ]


def start_worker(runners, origin, *flags, key=WORKER_KEY):
    flags = ("--upstream-anthropic", origin.url, "--jobs", 2, *flags)
    return runners.worker(*flags, env={"ANTHROPIC_API_KEY": key, "OPENAI_API_KEY": ""})


def compare(caller, runners, options=None, **given):
    """`compare` in this process, which saves loading Dask again. Returns the rows and the messages."""
    logs, given = [], {"scheduler": runners.address, "cert": runners.certs / "client.pem", **given}
    rows = Orca(caller.dir, on_log=logs.append).compare(caller.run, options, **given)
    return rows, "\n".join(log.message for log in logs if log.level != "debug")


def sandboxes(worker):
    label = f"orca-replay.owner={worker.process.pid}"
    return docker.from_env().api.containers(all=True, filters={"label": label})


def stalling(origin):
    """Script a model that never answers, and return an event that is set once it is asked."""
    asked = threading.Event()
    origin.script = lambda ask: asked.set() or say("Soon.", hold=threading.Event(), chunk=1)
    return asked


class TestWithNoWorker:
    def test_no_workers(self, caller, runners):
        done = caller.orca("compare", "--models", "claude-a", *runners.flags, "--wait", 2, code=1)
        assert "has no workers" in done.err and "orca worker" in done.err

    def test_an_unreachable_scheduler(self, caller, runners):
        with socket.socket() as closed:
            closed.bind(("127.0.0.1", 0))
            address = f"tls://127.0.0.1:{closed.getsockname()[1]}"
            with pytest.raises(OrcaError, match="no scheduler answered"):
                compare(caller, runners, models=["claude-a"], scheduler=address, wait=0.5)
            with pytest.raises(OrcaError, match="no scheduler answered"):
                Orca(caller.dir).worker(address, cert=runners.certs / "worker.pem", wait=0.5)

    def test_a_wrong_suite_is_refused_before_any_waiting(self, caller, runners):
        (suite := runners.folder / "suite.toml").write_text('[[task]]\nrun = "last"\nverfy = "true"\n')
        with pytest.raises(OrcaError, match="verfy"):
            Orca(caller.dir).compare(str(suite), scheduler=runners.address, cert=runners.certs / "client.pem")

    def test_a_client_without_our_certificate_is_refused(self, caller, runners, tmp_path):
        def greeted(cert):
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            context.check_hostname = False
            context.load_verify_locations(cadata=authority_in(runners.certs / "client.pem", "client"))
            if cert:
                context.load_cert_chain(cert)
            plain = socket.create_connection(("127.0.0.1", urlsplit(runners.address).port), timeout=60)
            try:
                with context.wrap_socket(plain) as connection:
                    return bool(connection.recv(1))  # Dask speaks first, to those that it admits
            except (ssl.SSLError, ConnectionError):
                return False

        foreign = Orca(tmp_path).certs()["client"]
        assert [greeted(cert) for cert in (runners.certs / "client.pem", None, foreign)] == [
            True,
            False,
            False,
        ]
        with pytest.raises(OrcaError, match="does not go with --cert"):
            compare(caller, runners, models=["claude-a"], cert=foreign)
        with pytest.raises(OrcaError, match="no scheduler answered"):
            plain = runners.address.replace("tls", "tcp")
            compare(caller, runners, models=["claude-a"], scheduler=plain, cert=None, wait=1)

    def test_another_version_is_refused(self, caller, runners, monkeypatch):
        monkeypatch.setattr(access, "__version__", "0.0.0")
        with pytest.raises(OrcaError, match=r"and this is 0\.0\.0"):
            compare(caller, runners, models=["claude-a"])

    def test_a_worker_that_the_scheduler_cannot_reach_says_so(self, caller, runners, monkeypatch):
        monkeypatch.setattr(
            Address, "everywhere", Address(True, "127.0.0.1", 0)
        )  # as if no port is forwarded
        with socket.socket() as closed:
            closed.bind(("127.0.0.1", 0))
            advertise = f"127.0.0.1:{closed.getsockname()[1]}"
            with pytest.raises(OrcaError, match=f"cannot reach this worker at tls://{advertise}"):
                cert = runners.certs / "worker.pem"
                Orca(caller.dir).worker(runners.address, cert=cert, advertise=advertise, wait=5)

    def test_a_port_that_is_taken(self, runners):
        with pytest.raises(OrcaError, match=r"cannot listen on .*in use"):
            Orca().scheduler(runners.address, cert=runners.certs / "scheduler.pem")


@pytest.fixture(scope="class")
def worker(runners, origin):
    worker = start_worker(runners, origin)
    assert worker.name
    yield worker
    assert worker.stop() == 0


class TestWithOneWorker:
    def test_forks_come_back_and_replay(self, caller, runners, worker, origin):
        origin.requests.clear()  # those of other tests, which may have been refused
        busy = [fail(529, headers={"retry-after": "0"})]
        origin.script = {"claude-right": lambda ask: busy.pop() if busy else RIGHT, "claude-wrong": WRONG}
        sent = runners.scheduler.said.count("sending run_")
        done = caller.orca(
            "compare", caller.run, "--models", "claude-right,claude-wrong", *CHECK, *runners.flags, "--json"
        )
        right, _ = rows = done.json
        assert [(row["verdict"], row["worker"]) for row in rows] == [
            ("pass", worker.name),
            ("fail", worker.name),
        ]
        assert not busy and not origin.rejections, "the worker's own key is the one that is used"
        assert runners.scheduler.said.count("sending run_") == sent + 1
        assert "a + b" in final_files(caller, right["forkRunId"])["calc.py"]
        fork = caller.trace(right["forkRunId"])
        assert (fork.run_start.attrs["trusted"], fork.run_start.attrs["image_id"]) == (False, right["image"])
        assert "stranger" in caller.orca("replay", fork.run_id, "--strict").err
        stored = b"".join(path.read_bytes() for path in caller.dir.rglob("*") if path.is_file())
        assert WORKER_KEY.encode() not in stored and KEY not in str(
            [seen.headers for seen in origin.requests]
        )
        wait_for(lambda: not found_in_home(worker, "run_*"), lambda: "the worker kept a run")

    def test_each_has_one_port(self, runners, worker):
        for service in (runners.scheduler, worker):
            sockets = psutil.Process(service.process.pid).net_connections()
            assert [each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN] == ["127.0.0.1"]

    def test_a_missing_key(self, caller, runners, worker):
        (row,), _ = compare(caller, runners, models=["gpt-5-mini"])
        assert row["verdict"] == "error"
        assert f"worker {worker.name}: there is no key for gpt-5-mini" in row["error"]

    def test_setup_needs_the_owners_leave(self, caller, runners, worker):
        with pytest.raises(UsageError, match="which this worker may not run") as caught:
            compare(caller, runners, Options(setup="true"), models=["claude-a"])
        assert "--allow-setup" in caught.value.hint

    def test_a_budget_goes_by_the_workers_prices(self, caller, runners, worker, origin):
        worker.project.orca("setup", "--price", "claude-private=1000000,0")
        origin.script = [say("Done.", usage=(3, 0))]
        rows, said = compare(caller, runners, models=["claude-private"], repeat=9, budget=1)
        assert [row["cost"] for row in rows] == [3, 3] and "7 of 9 forks were not started" in said

    def test_the_flags_of_a_recording_that_stay_behind_are_named(self, project, runners, worker, origin):
        record_agent(project, [say("Done.")], "--env", "MODE=mine")
        origin.script = [say("Done.")]
        flags = ("--models", "claude-a", "--verify", 'test -z "$MODE"', "--require-pass", *runners.flags)
        assert "was recorded with --env, which no worker is sent" in project.orca("compare", *flags).err

    def test_a_killed_caller_leaves_no_fork_running(self, caller, runners, worker, origin):
        asked = stalling(origin)
        comparing = runners.start(
            "compare", caller.run, "--models", "claude-a", *runners.flags, project=caller
        )
        wait_for(asked.is_set, lambda: comparing.said)
        assert sandboxes(worker)
        comparing.process.kill()
        wait_for(lambda: not sandboxes(worker), lambda: worker.said)


def test_a_worker_that_lacks_the_image_spoils_no_row(caller, runners, origin):
    lacking = start_worker(runners, origin, "--image", "orca-test:absent", "--jobs", 8)
    assert lacking.name
    with pytest.raises(OrcaError, match=f"worker {lacking.name}: the engine has no image orca-test:absent"):
        compare(caller, runners, models=["claude-a"])
    able = start_worker(runners, origin, "--allow-setup")
    assert able.name
    origin.script = [NOTE, say("Done.")]
    lacking_said = len(lacking.said)
    rows, said = compare(caller, runners, models=["claude-a"], repeat=3)
    assert [(row["verdict"], row["worker"]) for row in rows] == [("pass", able.name)] * 3
    assert "has no image" in lacking.said[lacking_said:] and said.count("trying another") == 1
    assert lacking.stop() == 0

    setup = Options(setup="mkdir node_modules && touch node_modules/made")
    (row,), _ = compare(caller, runners, setup, models=["claude-a"], verify="test -f node_modules/made")
    assert row["verdict"] == "pass"
    assert able.stop() == 0


def test_a_worker_that_is_advertised_by_name_is_asked_once(caller, runners, origin):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    worker = start_worker(runners, origin, "--advertise", f"localhost:{port}")
    assert worker.name
    (row,), _ = compare(caller, runners, models=["gpt-5-mini"])
    assert worker.stop() == 0
    assert "there is no key" in row["error"] and worker.said.count("there is no key") == 1


def test_a_worker_whose_key_is_refused_spoils_no_row(caller, runners, origin):
    origin.script = [say("Done.")]
    revoked = start_worker(runners, origin, key="sk-ant-made-up-and-revoked-0123456789")
    assert revoked.name
    (row,), _ = compare(caller, runners, models=["claude-a"])
    assert "answered 401" in row["error"] and caller.trace(row["forkRunId"])
    able = start_worker(runners, origin, "--jobs", 1)
    assert able.name
    rows, said = compare(caller, runners, models=["claude-a"], repeat=3)
    assert (revoked.stop(), able.stop()) == (0, 0)
    assert [(row["verdict"], row["worker"]) for row in rows] == [("pass", able.name)] * 3
    assert said.count(f"worker {revoked.name}: its provider did not serve claude-a; trying another") == 1


def test_trouble_with_a_disk_is_not_a_lost_scheduler(caller, origin, tmp_path):
    (shelf := tmp_path / "shelf").mkdir()
    with Runners(tmp_path, env={"TMPDIR": str(shelf)}) as runners:
        worker = start_worker(runners, origin)
        assert worker.name
        (folder,) = found_in_home(worker, "scratch/worker-*")
        shutil.rmtree(folder)
        (row,), _ = compare(caller, runners, models=["claude-a"])
        assert f"worker {worker.name}: FileNotFoundError" in row["error"]
        shutil.rmtree(shelf)
        (row,), _ = compare(caller, runners, models=["claude-a"])
        assert f"the scheduler cannot keep {row['runId']} in {shelf}" in row["error"]


def test_a_worker_leaves_a_scheduler_that_has_fallen_silent(tmp_path, monkeypatch):
    monkeypatch.setattr("orca.runner.worker.SILENCE_SECONDS", 1)
    with Runners(tmp_path) as runners:
        scheduler = runners.scheduler.process
        runners.callback(scheduler.send_signal, signal.SIGCONT)

        def freeze(log):
            if log.event == "worker.ready":
                scheduler.send_signal(signal.SIGSTOP)

        with pytest.raises(OrcaError, match="the scheduler was lost"):
            Orca(tmp_path, on_log=freeze).worker(runners.address, cert=runners.certs / "worker.pem")


def test_losing_the_last_worker_or_the_scheduler_ends_the_comparison(caller, origin, tmp_path):
    with Runners(tmp_path) as runners:
        for lost, message in (("worker", "has no workers"), ("scheduler", "was lost")):
            worker, asked = start_worker(runners, origin, "--json"), stalling(origin)
            assert worker.name
            flags = ("--models", "claude-a", "--wait", 5, *runners.flags)
            comparing = runners.start("compare", caller.run, *flags, project=caller)
            wait_for(asked.is_set, lambda: comparing.said)  # noqa: B023
            (worker if lost == "worker" else runners.scheduler).process.send_signal(
                signal.SIGTERM if lost == "worker" else signal.SIGKILL
            )
            assert comparing.process.wait(120) == 1
            assert message in comparing.said and "--resume" in comparing.said
            assert worker.process.wait(120) == (0 if lost == "worker" else 1), worker.said
            assert not sandboxes(worker) and "Traceback" not in worker.said + comparing.said
        assert (
            json.loads(worker.said[worker.said.index("{") :])["error"]["message"] == "the scheduler was lost"
        )
