import os
import subprocess
import sys
import termios

PROGRAM = """
import asyncio, fcntl, termios
from orca.runtime.terminal import has_terminal, raw_terminal, size

async def main():
    events = asyncio.Queue()
    with raw_terminal(events.put_nowait, lambda *size: events.put_nowait(size)):
        print(has_terminal(), size(), flush=True)
        for _ in range(2):
            print(await events.get(), flush=True)

fcntl.ioctl(0, termios.TIOCSCTTY, 0)
asyncio.run(main())
"""


def test_keys_and_sizes_are_passed_on_and_the_terminal_is_put_back():
    ours, theirs = os.openpty()
    termios.tcsetwinsize(ours, (43, 132))
    before = termios.tcgetattr(theirs)
    with open(ours, "rb") as screen:
        with open(theirs, "rb") as terminal:
            command = [sys.executable, "-c", PROGRAM]
            child = subprocess.Popen(command, stdin=terminal, stdout=terminal, start_new_session=True)
        assert screen.readline() == b"True (43, 132)\n"
        os.write(ours, b"\x03")
        assert screen.readline() == b"b'\\x03'\n"
        termios.tcsetwinsize(ours, (20, 100))
        assert screen.readline() == b"(20, 100)\n"
        assert child.wait() == 0
        assert termios.tcgetattr(ours) == before


def test_a_pipe_is_no_terminal():
    program = "from orca.runtime.terminal import has_terminal; print(has_terminal())"
    assert subprocess.check_output([sys.executable, "-c", program], stdin=subprocess.DEVNULL) == b"False\n"
