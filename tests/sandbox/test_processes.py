import asyncio
import hashlib
import os
import signal
import sys

import pytest

from orca.base.errors import SandboxError
from orca.runtime.spec import Exit
from tests.sandbox.harness import RUNTIMES, alive, open_box, until

DAEMON = "print(subprocess.Popen(['sleep', '600'], start_new_session=True).pid)"


@pytest.mark.parametrize("runtime", RUNTIMES)
async def test_a_program_starts_clean(box):
    assert (await box.run("/usr/bin/env", env={"A": "b c"})).stdout == "A=b c\n"
    masks = await box.run("grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status")
    # The C library keeps signals 32 and 33 to itself.
    assert [int(mask, 16) & ~(3 << 31) for mask in masks.stdout.split()[1::2]] == [0, 0]
    assert (await box.run("ls", "/proc/self/fd")).stdout.split() == ["0", "1", "2", "3"]
    assert (await box.run("readlink", "/proc/self/fd/0")).stdout == "/dev/null\n"


async def test_a_program_that_cannot_start_says_why(box):
    assert (await box.run("absent")).exit == Exit(127, None, "absent: No such file or directory")
    assert (await box.run("/dev/null")).exit == Exit(126, None, "/dev/null: Permission denied")
    assert (await box.run("true", cwd="/absent")).exit == Exit(
        126, None, "/absent: No such file or directory"
    )
    assert (await box.run("true", "a\0b")).exit.code == 126


async def test_input_past_a_window_goes_in_and_all_output_precedes_the_exit(box):
    data = os.urandom(3_000_000)
    cat = await box.start("cat", stdin=True)
    await cat.process.write(data)
    cat.process.close_stdin()
    assert hashlib.sha256((await cat.wait()).output["stdout"]).digest() == hashlib.sha256(data).digest()


async def test_input_for_a_program_that_has_ended_is_dropped(box):
    started = await box.start("true", stdin=True)
    await started.process.write(bytes(3_000_000))
    assert (await started.wait()).exit == Exit(0)


async def test_a_signal_is_named(box):
    started = await box.start("sleep", "600")
    started.process.signal(signal.SIGTERM)
    assert (await started.wait()).exit == Exit(143, "SIGTERM")


@pytest.mark.parametrize("runtime", RUNTIMES)
async def test_a_terminal_has_a_size_keys_and_a_hidden_state(box):
    started = await box.start_python(
        "import getpass\n"
        "signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGWINCH])\n"
        "print(*os.get_terminal_size()); signal.sigwait([signal.SIGWINCH]); print(*os.get_terminal_size())\n"
        "print(ascii(input())); secret = getpass.getpass()\n"
        "signal.signal(signal.SIGINT, signal.SIG_DFL); print(len(secret), 'long'); signal.pause()",
        terminal=(43, 132),
    )
    process = started.process
    await started.shows("132 43")
    process.resize(20, 100)
    await started.shows("100 20")
    assert not await process.hidden_input()
    await process.write(b"\x10\r")
    await started.shows("Password")
    assert "'\\x10'" in started.stdout and await process.hidden_input()
    await process.write(b"hunter2\r")
    await started.shows("7 long")
    await process.write(b"\x03")
    assert (await started.wait()).exit == Exit(130, "SIGINT")
    assert "hunter2" not in started.stdout


async def test_kill_all_ends_daemons_and_delivers_their_reports(box):
    agent = await box.run_python(
        DAEMON + "\nsubprocess.Popen(['sh', '-c', 'echo; sleep 600'], stdout=-1).stdout.readline()"
    )
    assert alive(int(agent.stdout))
    await box.sandbox.kill_all()
    assert not os.path.exists(f"/proc/{int(agent.stdout)}")
    assert [report["signal"] for report in box.host.of("shell.result")] == ["SIGKILL"]
    assert (await box.run("true")).exit == Exit(0)


async def test_nothing_outlives_the_session(tmp_path):
    async with open_box("bare", tmp_path) as box:
        pid = int((await box.run_python(DAEMON)).stdout)
    assert not alive(pid) and not os.path.exists(os.path.dirname(box.sandbox.report_socket))


async def test_nothing_outlives_a_killed_orca(tmp_path):
    program = (
        "import asyncio, pathlib, sys\nfrom tests.sandbox.harness import open_box\n"
        "async def main():\n"
        "    async with open_box('bare', pathlib.Path(sys.argv[1])) as box:\n"
        f"        agent = await box.run_python({DAEMON!r})\n"
        "        print(int(agent.stdout), box.sandbox.report_socket, flush=True)\n"
        "        await asyncio.sleep(600)\n"
        "asyncio.run(main())"
    )
    root = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
    orca = await asyncio.create_subprocess_exec(sys.executable, "-c", program, tmp_path, stdout=-1, cwd=root)
    pid, address = (await orca.stdout.readline()).split()
    orca.kill()
    await orca.wait()
    await until(lambda: not alive(int(pid)) and not os.path.exists(os.path.dirname(address)))


async def test_a_lost_supervisor_is_an_error(box):
    with pytest.raises(SandboxError, match="killed by signal 9"):
        await box.run_python("os.kill(os.getppid(), signal.SIGKILL)")


@pytest.mark.docker
@pytest.mark.parametrize("runtime", ["container"])
async def test_the_agent_can_neither_kill_the_supervisor_nor_open_its_channel(box):
    agent = await box.run_python(
        "for number in signal.valid_signals(): os.kill(1, number)\n"
        "for path in ('/proc/1/fd/0', '/proc/1/fd/1', '/proc/1/mem'):\n"
        "    try: os.open(path, os.O_RDONLY)\n"
        "    except PermissionError: print('denied')"
    )
    assert agent.stdout.split() == ["denied"] * 3


async def test_files_round_trip_within_the_limit_and_links_are_not_followed(box):
    home = box.sandbox.home
    files = {"a/large": os.urandom(2_500_000), "b \udcff": b"", "c": b"12345"}
    await box.sandbox.write_files({f"{home}/{name}": data for name, data in files.items()})
    os.symlink(f"{home}/c", f"{home}/link")
    os.mkfifo(f"{home}/fifo")
    assert await box.sandbox.read_files(home, 1 << 30) == files
    assert await box.sandbox.read_files(f"{home}/absent", 1) == {}
    assert list(await box.sandbox.read_files(home, 5)) == ["b \udcff", "c"] and len(box.host.warnings) == 1
    for name in ("link", "fifo"):
        with pytest.raises(SandboxError, match="could not write"):
            await box.sandbox.write_files({f"{home}/{name}": b"x"})


async def test_which_looks_on_the_path_inside(box):
    assert (await box.sandbox.which("sh")).startswith(box.sandbox.env["PATH"].split(":")[0])
    assert await box.sandbox.which("absent") is None
