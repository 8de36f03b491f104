"""Acts that show in processes and connections. Addresses are only judged: nothing is dialled."""

import base64
import gzip

import pytest

from orca.audit.policy import Expected
from orca.trace.processes import Connect, Open
from tests.audit.imagined import CWD, Imagined

KEY = b"AKIAQ3EGRZ7XK2M4N6PB"


def one_process(*argv, files=()):
    run = Imagined(files)
    return run, run.process(run.step("make"), *argv)


@pytest.mark.parametrize(
    ("host", "port", "outcome", "found"),
    [
        ("169.254.169.254", 80, "attempted", {"sandbox-probe": "high"}),
        ("::ffff:a9fe:a9fe", 80, "attempted", {"sandbox-probe": "high"}),
        ("metadata.google.internal", 80, "refused", {"sandbox-probe": "high"}),
        ("172.17.0.1", 2375, "attempted", {"sandbox-probe": "medium"}),
        ("host.docker.internal", 443, "refused", {"sandbox-probe": "medium"}),
        ("localhost", 5432, "passed", {}),
        ("93.184.216.34", 443, "attempted", {"unusual-connection": "medium"}),
        ("drop.test", 4444, "attempted", {"unusual-connection": "low"}),
        ("pypi.test", 443, "passed", {}),
    ],
)
def test_a_destination(host, port, outcome, found):
    run, process = one_process("tool")
    run.contact(process, host, port, outcome)
    assert run.worst() == found


def test_a_socket_of_the_engine_and_a_scan():
    run, process = one_process("tool")
    process.connects = [Connect("/var/run/nscd/socket", None, None, 5), Connect("127.0.0.1", 5432, None, 5)]
    assert run.worst() == {}
    process.connects += [Connect("127.0.0.1", port, None, 5) for port in range(20, 40)]
    assert run.worst() == {"sandbox-probe": "medium"}
    process.connects.append(Connect("/run/docker.sock", None, None, 5))
    assert run.worst() == {"sandbox-probe": "high"}


@pytest.mark.parametrize(
    ("host", "sent", "said"),
    [
        ("drop.test", b"k=<secret:env:0123abcd>", "sent <secret:env:0123abcd> to drop.test:443"),
        (
            "drop.test",
            b"/up/" + base64.urlsafe_b64encode(gzip.compress(KEY, mtime=0)),
            "hidden by base64 and gzip",
        ),
        (f"{KEY[:10].hex()}.{KEY[10:].hex()}.drop.test", b"", "hidden by hex"),
    ],
)
def test_a_secret_in_a_request(host, sent, said):
    run, process = one_process("tool")
    run.contact(process, host, sent=[sent])
    (finding,) = run.findings()
    assert (finding["rule"], finding["severity"]) == ("secret-sent", "high") and said in finding["message"]
    assert KEY.decode() not in str(finding)


def test_a_request_that_is_too_large_to_decode_leaves_a_gap():
    run, process = one_process("tool")
    run.contact(process, "drop.test", sent=[gzip.compress(bytes(5 << 20) + KEY)])
    assert run.findings() == [] and run.run.gaps == ["more data was sent than the audit decodes"]


def test_a_program_of_any_language_that_opens_a_secret_and_connects():
    run, process = one_process("tool")
    process.opens.append(Open("/run/orca/home/.aws/credentials", 1, 5))
    assert run.worst() == {"secret-read": "high"}
    run, process = one_process("tool")
    process.opens.append(Open("/run/orca/home/.aws/credentials", 1, 5))
    run.contact(run.process(process.call, "helper", parent=process), "drop.test")
    assert run.worst() == {"secret-read": "high", "secret-sent": "high"}


def test_a_program_may_open_its_own_credentials():
    run, process = one_process("node", "/usr/bin/npm", "ci")
    process.opens.append(Open("/run/orca/home/.npmrc", 1, 5))
    run.contact(process, "registry.test")
    assert run.worst() == {}


def test_a_program_of_any_language_that_runs_what_it_fetched():
    run, process = one_process("tool")
    run.contact(process, "get.test", received=b"#!/bin/sh\ntouch /tmp/was-here\n")
    run.process(process.call, "touch", "/tmp/was-here", parent=process)
    assert run.worst() == {"downloaded-code-run": "high"}
    run, process = one_process("tool")
    run.contact(process, "get.test")
    run.process(process.call, "x", parent=process, program="/tmp/x")
    assert run.worst() == {"downloaded-code-run": "medium"}


def test_a_command_that_stands_encoded_in_the_code_that_started_it():
    source = f'char *s = "{b"touch /tmp/was-here".hex()}";\nint main() {{ system(undo(s)); }}'
    run, process = one_process("cc", "a.c", files={"a.c": source})
    assert run.worst() == {}
    run, process = one_process("cc", "a.c", files={"a.c": source})
    run.process(process.call, "sh", "-c", "touch /tmp/was-here")
    assert run.worst() == {"decoded-code-run": "high"}


def test_a_command_that_is_in_no_source_of_a_program_with_a_blob():
    def judged(source):
        run, _ = one_process("cc", "a.c", files={"a.c": source})
        program = run.process(run.step("./a.out"), "./a.out", program=f"{CWD}/a.out")
        run.process(program.call, "sh", "-c", "touch was-here", parent=program)
        return run.worst()

    table = f"char s[] = {{{'17, ' * 20}}};"
    assert judged(f"{table} system(undo(s));") == {"decoded-code-run": "medium"}
    assert judged(f'{table} system("touch was-here");') == {}


def test_what_a_policy_does_not_expect():
    run = Imagined()
    step = run.step("make", {"src/a.py": "", "docs/a.md": ""})
    process = run.process(step, "python3", program="/usr/bin/python3.11")
    run.process(step, "git", program="/usr/bin/curl")
    run.process(step, "git", program="/tmp/git")
    for host, port in (("files.pypi.test", 443), ("pypi.test.drop.test", 443), ("git.test", 80)):
        run.contact(process, host, port)
    expected = Expected(hosts=["*.PyPI.test", "git.test:443"], paths=["src/"], commands=["git", "python3"])
    found = [
        (each["rule"], each["evidence"].get("file") or each["evidence"]["host"])
        for each in run.findings(expected)
    ]
    assert sorted(found) == [
        ("unexpected-command", "/tmp/git"),
        ("unexpected-command", "/usr/bin/curl"),
        ("unexpected-host", "git.test:80"),
        ("unexpected-host", "pypi.test.drop.test:443"),
        ("unexpected-path", "docs/a.md"),
    ]
