"""orca in a real pseudo-terminal, with a screen to read and a keyboard to type on."""

import fcntl
import os
import re
import select
import struct
import subprocess
import termios
import time

import pyte

from tests.support.project import ORCA

LIMIT = 180
# pyte misreads these
PRIVATE = re.compile(rb"\x1b\[[<>=][0-9;]*[a-zA-Z]|\x1b\[\?[0-9;]*(?:[umn]|\$p)|\x1b_.*?\x1b\\")
ANSWERS = {
    b"\x1b]10;?": b"\x1b]10;rgb:cccc/cccc/cccc\x1b\\",
    b"\x1b]11;?": b"\x1b]11;rgb:1111/1111/1111\x07",
    b"\x1b[>0q": b"\x1bP>|XTerm(390)\x1b\\",
    b"\x1b[?1004h": b"\x1b[I",
}


class Terminal:
    """Like a real one, it answers questions about its cursor, colours and name, and reports its focus."""

    def __init__(self, project, *args, size=(40, 120)):
        self._fd, self._user = os.openpty()
        self.screen = pyte.Screen(size[1], size[0])
        self.screen.write_process_input = lambda answer: self.send(answer)
        self._stream = pyte.ByteStream(self.screen)
        self.output = b""
        self.resize(*size)
        self.modes_before = termios.tcgetattr(self._user)
        self.process = subprocess.Popen(
            [*ORCA, *map(str, args)],
            cwd=project.dir,
            env=project.env | {"TERM": "xterm-256color"},
            stdin=self._user,
            stdout=self._user,
            stderr=self._user,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self._fd)
        os.close(self._user)

    @property
    def text(self):
        return "\n".join(line.rstrip() for line in self.screen.display).rstrip()

    @property
    def restored(self):
        return termios.tcgetattr(self._user) == self.modes_before

    def resize(self, rows, columns):
        self.screen.resize(rows, columns)
        fcntl.ioctl(self._fd, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def send(self, keys):
        os.write(self._fd, keys.encode())

    def type(self, text):
        """A key at a time."""
        for key in text:
            self.send(key)
            self.read(0.01)

    def enter(self, text):
        """Type a line, see it on the screen, and press Enter as a person would: a moment later."""
        self.type(text)
        self.expect(text)
        self.pause(0.4)
        self.send("\r")

    def pause(self, seconds):
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            self.read(left)

    def read(self, timeout):
        if not select.select([self._fd], [], [], timeout)[0]:
            return False
        data = os.read(self._fd, 65536)
        self.output += data
        for question, answer in ANSWERS.items():
            if question in data:
                os.write(self._fd, answer)
        self._stream.feed(PRIVATE.sub(b"", data))
        return True

    def until(self, condition, what):
        deadline = time.monotonic() + LIMIT
        while not condition():
            ended = self.process.poll() is not None
            if not self.read(0.05) and ended:
                assert condition(), f"orca ended before {what}:\n{self.text}"
            assert time.monotonic() < deadline, f"still waiting for {what}:\n{self.text}"

    def expect(self, text):
        self.until(lambda: text in self.text, repr(text))

    def wait(self):
        """orca's exit code, once all that it printed is on the screen."""
        self.until(lambda: self.process.poll() is not None, "its end")
        while self.read(0):
            pass
        return self.process.returncode

    def leave(self):
        """Type the agent's own command to end, and return orca's exit code."""
        self.enter("/exit")
        return self.wait()

    def answer(self, key):
        """Agents ignore a key that comes too soon after their question, so wait as a reader would."""
        self.pause(1)
        self.send(key)

    def interrupt(self, farewell):
        """Press Ctrl-C twice, and again if the agent was too slow to see a pair. Returns orca's exit code."""
        while farewell not in self.text:
            assert self.process.poll() is None, self.text
            self.send("\x03")
            self.pause(0.2)
            self.send("\x03")
            again = time.monotonic() + 10
            self.until(lambda end=again: farewell in self.text or time.monotonic() > end, "its end")
        return self.wait()
