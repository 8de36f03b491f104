"""The second stage of a shell shim: runs the real shell as its child, and ends the way that it ends.

It starts once for each command, so it imports only C modules and leaves the output to the supervisor
(shells.py). They speak over a unix socket:

    shim        length, then pid, open outputs, cwd and argv, NUL-separated; descriptors 1 and 2 attached
    supervisor  "pass", or "record" and a digit for each descriptor attached: the output that it replaces,
                or 0 for a file that holds the exit code and output to give in place of running the shell
    child       its pid, as a line
    shim        the child's wait status, as a line
    supervisor  hangs up, once the output is delivered and the result is on its way to the host
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    import os
    import signal
    import socket
    from typing import NoReturn
else:
    import _signal as signal
    import _socket as socket
    import posix as os

NESTED_BIT = 0x100
SENT_BY_KERNEL = 0x80
FD_SIZE = 4


def mark_nested(env: "dict[bytes, bytes]", nested: bool = True) -> None:
    """Tell the shims beneath this process whether to pass through.

    The mark is the core dump filter's bit for shared DAX pages. It changes nothing that a program does, is
    inherited, outlasts `env -i`, and a shell can read it without forking. Without one, a variable serves.
    """
    try:
        fd = os.open("/proc/self/coredump_filter", os.O_RDWR)
        bits = int(os.read(fd, 16), 16)
        os.write(fd, b"%#x" % (bits | NESTED_BIT if nested else bits & ~NESTED_BIT))
        os.close(fd)
    except OSError:
        if nested:
            env[b"ORCA_NESTED_SHELL"] = b"1"


class Shell:
    """The real shell, and the state that its caller meant it to start in."""

    def __init__(self, pipe: str, xfsz: str, ctype: str, path: str, *argv: str) -> None:
        self.path = path
        self.argv = argv
        self.mask = signal.pthread_sigmask(signal.SIG_BLOCK, ())
        self.ignored = {signal.SIGPIPE: pipe == "ignored", signal.SIGXFSZ: xfsz == "ignored"}
        self.env: dict[bytes, bytes] = dict(os.environ)  # type: ignore[arg-type]  # posix's holds bytes
        self.env.pop(b"LC_CTYPE", None)
        if ctype:
            self.env[b"LC_CTYPE"] = encode(ctype[1:])

    def become(self) -> "NoReturn":
        """Exec the real shell, with the signal state that its caller set."""
        for number, ignored in self.ignored.items():
            # The first stage's probe cannot see past a blocked signal.
            if not ignored or number in self.mask:
                signal.signal(number, signal.SIG_DFL)
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, self.mask)
        try:
            os.execve(self.path, self.argv, self.env)
        except OSError as error:
            os.write(2, encode(f"{self.argv[0]}: {error.strerror}\n"))
        os._exit(126)


def encode(text: str) -> bytes:
    """The bytes that an argument came as."""
    return text.encode(sys.getfilesystemencoding(), "surrogateescape")


def is_open(fd: int) -> bool:
    """Whether the caller left this descriptor open."""
    try:
        os.fstat(fd)
    except OSError:
        return False
    return True


def announce(address: str, argv: "tuple[str, ...]") -> "tuple[socket.socket, dict[int, int]] | None":
    """Report this call. Return the socket and the replacement outputs, or None if it is not recorded."""
    outputs = [fd for fd in (1, 2) if is_open(fd)]
    try:
        cwd = os.getcwd()
    except OSError:
        cwd = ""
    body = encode("\0".join((str(os.getpid()), "".join(map(str, outputs)), cwd, *argv)))
    attached = b"".join(fd.to_bytes(FD_SIZE, sys.byteorder) for fd in outputs)
    try:
        link = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM)
        link.connect(address)
        message = len(body).to_bytes(4, "big") + body
        sent = link.sendmsg([message], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, attached)] if outputs else [])
        if sent < len(message):
            link.sendall(message[sent:])
        answer, ancillary, _, _ = link.recvmsg(16, socket.CMSG_SPACE(3 * FD_SIZE))
    except OSError:
        return None
    if not answer.startswith(b"record"):
        return None
    relays = memoryview(ancillary[0][2]).cast("i") if ancillary else ()
    return link, dict(zip(map(int, answer[len(b"record") :].decode()), relays))


def give(answer: int) -> "NoReturn":
    """Print a recorded command's output, and exit with its code."""
    import marshal

    code, *outputs = marshal.loads(os.pread(answer, os.fstat(answer).st_size, 0))
    try:
        for fd, data in enumerate(outputs, 1):
            while data:
                data = data[os.write(fd, data) :]
    finally:
        os._exit(code)


def start(shell: Shell, link: "socket.socket", relays: "dict[int, int]") -> int:
    """Fork the shell, and close our copies of its descriptors, so that they close when the shell's do."""
    child = os.fork()
    if child == 0:
        link.sendall(b"%d\n" % os.getpid())
        answer = relays.pop(0, None)
        for output, relay in relays.items():
            os.dup2(relay, output)
            os.close(relay)
        if answer is not None:
            give(answer)
        mark_nested(shell.env)
        shell.become()
    for fd in map(int, os.listdir("/dev/fd")):
        if fd != link.fileno():
            os.closerange(fd, fd + 1)
    return child


def wait(child: int, signals: "set[signal.Signals]") -> int:
    """Wait for the child and return its status. Meanwhile, forward signals to it."""
    while True:
        if sys.platform == "darwin":
            number, shared = signal.sigwait(signals), False
        else:
            info = signal.sigwaitinfo(signals)
            number = info.si_signo
            # A terminal's keys and the shell's own `kill 0` have reached the whole group already.
            shared = info.si_pid == child or (info.si_code == SENT_BY_KERNEL and number != signal.SIGHUP)
        if number != signal.SIGCHLD and not shared:
            os.kill(child, number)
        ended, status = os.waitpid(child, os.WNOHANG)
        if ended:
            return status


def end_as(status: int) -> "NoReturn":
    """Exit with the shell's code, or die of its signal."""
    if os.WIFSIGNALED(status):
        import resource

        number = os.WTERMSIG(status)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if number != signal.SIGKILL:
            signal.signal(number, signal.SIG_DFL)
        os.kill(os.getpid(), number)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])
    os._exit(os.WEXITSTATUS(status))


def main() -> "NoReturn":
    """Run the shell that the first stage describes in `sys.argv`."""
    shell = Shell(*sys.argv[1:])
    # Job control stops this process along with its group.
    signals = {*signal.valid_signals()} - {signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU}
    signal.pthread_sigmask(signal.SIG_BLOCK, signals)
    recording = announce(sys.argv[0].rpartition("/")[0] + "/shim.sock", shell.argv)
    if recording is None:
        shell.become()
    link, relays = recording
    signal.signal(signal.SIGCHLD, lambda *_: None)  # Some kernels discard it, blocked or not, by default.
    status = wait(start(shell, link, relays), signals)
    try:
        link.sendall(b"%d\n" % status)
        link.recv(1)
    finally:
        end_as(status)


if __name__ == "__main__":
    main()
