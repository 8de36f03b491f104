import asyncio
import json
import shutil
import signal
from pathlib import Path

import pytest

from tests.sandbox.harness import RUNTIMES, alive, until

CALLER = Path(__file__).with_name("caller.py")


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("shell", ["sh", "bash", "zsh"])
async def test_a_caller_cannot_tell_a_shim_from_the_real_shell(box, runtime, shell):
    if not shutil.which(shell):
        pytest.skip(f"no {shell} here")
    shutil.copy(CALLER, box.folder)

    async def observe(name, executable, **options):
        done = await box.run(*box.python, "caller.py", name, executable, **options)
        assert done.exit.code == 0, done.output["stderr"].decode()
        return json.loads(done.stdout)

    real = shutil.which(shell) if runtime == "bare" else f"/opt/orca/real/{shell}"
    shims = {shell: await box.sandbox.which(shell)}
    if runtime == "container":
        shims[f"/bin/{shell}"] = f"/bin/{shell}"
    for name, shim in shims.items():
        box.host.reports.clear()
        expected = await observe(name, real)
        assert expected["status"] == ["b'out\\n'", "b'err\\n'", 7] and expected["terminal"] == signal.SIGINT
        assert await observe(name, shim, shims=False) == expected
        assert box.host.reports == []
        assert await observe(name, shim) == expected
        assert len(box.host.of("shell.exec")) == len(box.host.of("shell.result")) == len(expected) - 2


@pytest.mark.docker
@pytest.mark.parametrize("runtime", ["container"])
async def test_each_way_round_path_logs_one_event(box):
    calls = [["/bin/bash", "-lc", "exit 3"], ["/bin/sh", "-c", "exit 4"], ["env", "-i", "sh", "-c", "exit 5"]]
    await box.run_python("for argv in json.loads(sys.argv[1]): subprocess.run(argv)", json.dumps(calls))
    assert [report["argv"][-1] for report in box.host.of("shell.exec")] == ["exit 3", "exit 4", "exit 5"]
    assert [report["exit_code"] for report in box.host.of("shell.result")] == [3, 4, 5]


async def test_a_call_is_reported_whole(box):
    command = "echo out; echo 北 >&2; exit 3"
    await box.run_python("subprocess.run(['bash', '-c', sys.argv[1]], capture_output=True)", command)
    started, result = box.host.reports
    assert started == {
        "kind": "shell.exec", "id": result["id"], "argv": ["bash", "-c", command], "cwd": str(box.folder)
    }  # fmt: skip
    assert result == {
        "kind": "shell.result",
        "id": started["id"],
        "exit_code": 3,
        "signal": None,
        "duration_ms": result["duration_ms"],
        "stdout": "out\n",
        "stderr": "北\n",
        "stdout_bytes": 4,
        "stderr_bytes": 4,
        "merged": False,
        "truncated": False,
        "unseen": [],
    }


@pytest.mark.parametrize("output", ["subprocess.PIPE", "open('log', 'a')", "open('log', 'w')"])
async def test_one_file_stays_one_stream_and_is_capped(box, output):
    (box.folder / "log").write_text("not this command's\n")
    command = "echo 1; echo 2 >&2; seq 3 100000"
    await box.run_python(
        f"subprocess.run(['sh', '-c', {command!r}], stdout={output}, stderr=subprocess.STDOUT)"
    )
    [result] = box.host.of("shell.result")
    assert (result["merged"], result["truncated"], result["stderr"]) == (True, True, "")
    assert result["stdout_bytes"] == sum(len(f"{n}\n") for n in range(1, 100001))
    assert result["stdout"].startswith("1\n2\n3\n") and result["stdout"].endswith("\n99999\n100000\n")


async def test_parallel_calls_keep_their_own_output(box):
    await box.run_python(
        "def start(n): return subprocess.Popen(['sh', '-c', f'read x; echo {n}'], stdin=-1, stdout=-1)\n"
        "shells = [start(n) for n in range(24)]\n"
        "assert [int(shell.communicate()[0]) for shell in shells[::-1]] == [*range(24)][::-1]"
    )
    asked = {report["id"]: report["argv"][-1].split()[-1] for report in box.host.of("shell.exec")}
    answered = {report["id"]: report["stdout"].strip() for report in box.host.of("shell.result")}
    assert answered == asked and len(asked) == 24


async def test_output_that_was_not_seen_is_said_to_be(box):
    await box.run_python("subprocess.run(['sh', '-c', 'echo gone'], stdout=subprocess.DEVNULL)")
    assert box.host.of("shell.result")[0]["unseen"] == ["stdout"]


async def test_nested_shells_are_not_events(box):
    shim = await box.sandbox.which("sh")
    command = 'sh -c "echo 1"; env -i "$0" -c "echo 2"; exec bash -c "echo 3"'
    await box.run_python("subprocess.run(['bash', '-c', *sys.argv[1:]])", command, shim)
    assert [report["stdout"] for report in box.host.of("shell.result")] == ["1\n2\n3\n"]


@pytest.mark.parametrize(
    "launcher",
    [
        ["sh", "-c", '"$@"; true', "-"],
        ["bash", "-c", 'exec "$@"', "-"],
        ["env", "sh", "-c", '"$@"', "-"],
        ["./wrapper"],
    ],
)
async def test_an_agent_that_a_shell_starts_is_still_recorded(box, launcher):
    (box.folder / "wrapper").write_text('#!/usr/bin/env bash\n"$@"\n')
    (box.folder / "wrapper").chmod(0o755)
    await box.run(*launcher, *box.python, "-c", "import subprocess; subprocess.run(['sh', '-c', 'exit 6'])")
    assert [report["argv"] for report in box.host.of("shell.exec")] == [["sh", "-c", "exit 6"]]


async def test_a_killed_shim_takes_its_command_along_and_is_reported(box):
    agent = await box.start_python(
        "shell = subprocess.Popen(['sh', '-c', 'echo $$; exec sleep 600'], stdout=subprocess.PIPE)\n"
        "pid = int(shell.stdout.readline()); shell.kill(); print(pid); signal.pause()"
    )
    await agent.shows("\n")
    await until(lambda: box.host.of("shell.result") and not alive(int(agent.stdout)))
    [result] = box.host.of("shell.result")
    assert (result["exit_code"], result["signal"], result["stdout"]) == (137, "SIGKILL", agent.stdout)


async def test_a_result_arrives_before_the_next_request(box):
    port = await box.sandbox.listen()
    await box.start_python(
        "link = socket.create_connection(('127.0.0.1', int(sys.argv[1])))\n"
        "for n in range(20):\n"
        "    shell = subprocess.Popen(['sh', '-c', 'echo; read x'], stdin=-1, stdout=-1)\n"
        "    shell.stdout.readline()\n"
        "    shell.kill() if n % 2 else shell.stdin.close()\n"
        "    shell.wait(); link.send(b'.'); link.recv(1)",
        port,
    )
    sock, _ = await box.host.accept()
    with sock:
        for count in range(1, 21):
            assert await asyncio.get_running_loop().sock_recv(sock, 1) == b"."
            assert len(box.host.of("shell.result")) == count
            sock.send(b".")


async def test_hooks_report_lines_of_json_and_bad_ones_are_dropped_aloud(box):
    await box.run_python(
        "link = socket.socket(socket.AF_UNIX); link.connect(sys.argv[1])\n"
        """link.sendall(b'{"kind": "a"}\\nnot json\\n{"kind": "shell.exec"}\\n')\n"""
        """link.sendall(b'{"kind": "%s"}\\n' % (b'x' * 5_000_000) + b'{"kind": "b"}')""",
        box.sandbox.report_socket,
    )
    assert box.host.reports == [{"kind": "a"}, {"kind": "b"}]
    assert len(box.host.warnings) == 1
