"""Addresses, certificates, capacity and answers: what needs no scheduler."""

import json
import stat
import sys
from datetime import UTC, datetime, timedelta

import pytest

from orca import Options, Orca, OrcaError, UsageError
from orca.compare.jobs import Job, Task, Variant
from orca.runner import certificates
from orca.runner.access import SchedulerAccess, parse_address, parse_advertised
from orca.runner.backend import receive, refuse_worker_only_flags
from orca.runner.messages import WorkerAnswer, pack
from orca.runner.worker import capacity
from orca.runtime.spec import GIB, Limits
from orca.trace.store import Store
from tests.compare.models import row
from tests.report.story import Story

JOB = Job(Task(name="t", run="run_0123456789ab", from_seq=1), Variant.of_model("m"))


@pytest.mark.parametrize(
    ("text", "address"),
    [
        ("tls://scheduler", "tls://scheduler:8786"),
        (" TLS://Scheduler.example:1/ ", "tls://scheduler.example:1"),
        ("tcp://localhost:9", "tcp://127.0.0.1:9"),
        ("tcp://[::1]:9", "tcp://[::1]:9"),
    ],
)
def test_addresses(text, address):
    assert str(parse_address(text)) == address


@pytest.mark.parametrize(
    "text", ["", "host:8786", "ws://host", "tls://", "tls://a:b", "tls://u@a", "tls://a/b"]
)
def test_what_is_no_address(text):
    with pytest.raises(UsageError, match="is not an address"):
        parse_address(text)


@pytest.mark.parametrize("host", ["0.0.0.0", "[::]", "192.0.2.1", "scheduler.test", "localhost.test"])
def test_plain_tcp_is_for_loopback_only(host):
    with pytest.raises(UsageError, match="loopback only"):
        parse_address(f"tcp://{host}:8786")
    with pytest.raises(UsageError, match="loopback only"):
        parse_advertised(f"{host}:8790", parse_address("tcp://localhost"))


def test_certificates_are_private_and_never_replaced(tmp_path):
    made = Orca(tmp_path).certs()
    folder = tmp_path / "orca-certs"
    assert {stat.S_IMODE(path.stat().st_mode) for path in folder.iterdir()} == {0o600}
    assert [path.read_text().count("BEGIN PRIVATE KEY") for path in folder.glob("*.pem")] == [1, 1, 1]
    assert (folder / ".gitignore").read_text() == "*\n"
    assert made["client"] == str(folder / "client.pem")
    with pytest.raises(OrcaError, match="exists already"):
        Orca(tmp_path).certs()


def test_a_wrong_certificate_file_is_named(tmp_path, monkeypatch):
    Orca(tmp_path).certs("set")
    client = tmp_path / "set/client.pem"
    (tmp_path / "crlf.pem").write_bytes(client.read_bytes().replace(b"\n", b"\r\n"))
    (tmp_path / "keyless.pem").write_text(client.read_text().partition("END PRIVATE KEY-----")[2])
    (tmp_path / "empty.pem").touch()

    class LastYear(datetime):
        @classmethod
        def now(cls, zone):
            return datetime.now(UTC) - timedelta(days=366)

    with monkeypatch.context() as patch:
        patch.setattr(certificates, "datetime", LastYear)
        Orca(tmp_path).certs("old")
    assert SchedulerAccess.to(
        "tls://scheduler.test", "client", tmp_path / "crlf.pem"
    ).security.require_encryption
    for name, reason in {
        "absent.pem": "cannot read",
        "set": "cannot read",
        "empty.pem": "does not hold a key",
        "keyless.pem": "does not hold a key",
        "old/worker.pem": "expired on",
        "set/client.pem": "not a worker's certificate",
    }.items():
        with pytest.raises(OrcaError, match=reason):
            SchedulerAccess.to("tls://scheduler.test", "worker", tmp_path / name)
    with pytest.raises(UsageError, match="needs a certificate"):
        SchedulerAccess.to("tls://scheduler.test", "client", None)
    with pytest.raises(UsageError, match="would not use --cert"):
        SchedulerAccess.to("tcp://localhost", "client", client)


def test_without_dask_the_commands_say_how_to_get_it(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    orca = Orca(tmp_path)
    for command in (orca.scheduler, orca.worker, lambda address: orca.compare(scheduler=address)):
        with pytest.raises(OrcaError, match="need Dask") as caught:
            command("tls://scheduler.test")
        assert ".[runner]" in caught.value.hint


@pytest.mark.parametrize(
    ("cores", "gib", "limits", "slots"),
    [
        (16, 256, Limits(), 16),
        (16, 32, Limits(), 4),
        (16, 32, Limits(memory=GIB, cpus=2), 8),
        (2, 32, Limits(memory=GIB, cpus=0.25), 8),
        (1, 2, Limits(cpus=4), 1),
    ],
)
def test_a_worker_takes_what_its_cores_and_memory_allow(cores, gib, limits, slots):
    assert capacity(cores, gib * GIB, limits) == slots


def test_a_caller_cannot_choose_for_a_worker():
    refuse_worker_only_flags(Options(setup="make", max_turns=3, max_cost=1, mount=[]), 1)
    for flag, options in {
        "--image": Options(image="host"),
        "--env": Options(env=["KEY=1"]),
        "--upstream-openai": Options(upstream_openai="http://origin.test"),
        "--no-shell": Options(shell=False),
        "--allow-agent-auth": Options(allow_agent_auth=True),
    }.items():
        with pytest.raises(UsageError, match=f"{flag} is each worker's own"):
            refuse_worker_only_flags(options, 1)
    with pytest.raises(UsageError, match="--jobs"):
        refuse_worker_only_flags(Options(), 2)


def received(store, sent, bundle=b""):
    answer = WorkerAnswer.model_validate_json(json.dumps({"worker": "w", "row": sent}))
    return receive(JOB, answer, bundle, store)


@pytest.mark.parametrize(
    "change",
    [
        {"model": "other"},
        {"repeat": 2},
        {"forkPoint": 2},
        {"cost": -1.0},
        {"wallMs": "1"},
        {"verdict": "won"},
    ],
)
def test_a_row_must_be_well_formed_and_answer_its_job(tmp_path, change):
    assert received(Store(tmp_path), row(extra=1)) == row(worker="w")
    assert "sent a row that is not this fork's" in received(Store(tmp_path), row() | change)["error"]


def test_a_returned_bundle_must_be_the_fork(tmp_path):
    for name in ("worker", "caller"):
        (tmp_path / name).mkdir()
    story = Story(tmp_path / "worker", {"a.txt": "a\n"})
    story.turn("rm a.txt")
    other, store = story.end(), Store(tmp_path / "caller")
    bundle = pack(Store(tmp_path / "worker"), other)
    for sent, reason in {bundle: "holds another run", bundle[:-30]: "is refused", b"": "is refused"}.items():
        result = received(store, row(forkRunId=other), sent)
        assert (result["verdict"], result["cost"], result.get("forkRunId")) == ("error", 0.5, None)
        assert reason in result["error"] and store.runs() == []
