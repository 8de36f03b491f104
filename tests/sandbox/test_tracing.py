"""The supervisor's process tracing, against the real kernel."""

import errno
import platform
import shutil
import socket
import struct
from contextlib import asynccontextmanager

import pytest

from orca.runtime import bare
from sandbox.tracing import seccomp
from sandbox.tracing.table import kernel_keeps_status
from tests.sandbox.harness import open_box

pytestmark = pytest.mark.skipif(bool(seccomp.why_unsupported()), reason="needs seccomp user notification")

OLD_KERNEL = {"table": "def kernel_keeps_status(): return False"}
# Runs one system call of a 32-bit ABI from a 64-bit process, with its arguments in the lowest 2 GiB.
SYSCALL_32 = r"""
import ctypes, mmap
memory = mmap.mmap(-1, 4096, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | 0x40, 7)
base = ctypes.addressof(ctypes.c_char.from_buffer(memory))
def put(data):
    memory.write(data)
    return base + memory.tell() - len(data)
def words(*numbers):
    return put(struct.pack(f"{len(numbers)}I", *numbers))
def i386(number, first, second):  # The kernel ignores the junk in the upper half of rbx.
    code = struct.pack("<BBIHQBIH", 0x53, 0xB8, number, 0xBB48, first | 0xBAD << 32, 0xB9, second, 0xD231)
    return ctypes.CFUNCTYPE(ctypes.c_int)(put(code + b"\xcd\x80\x5b\xc3"))()
def x32(number, first, second):
    return ctypes.CDLL(None).syscall(*map(ctypes.c_long, (0x40000000 | number, first, second, 0)))
"""


class Rows(list):
    def of(self, kind):
        return [row for row in self if row["kind"] == kind]

    def exec_of(self, *argv):
        (row,) = [row for row in self.of("exec") if row["argv"] == list(argv)]
        return row

    def end_of(self, *argv):
        (row,) = [row for row in self.of("exit") if row["id"] == self.exec_of(*argv)["id"]]
        return row.get("code"), row.get("signal")


@pytest.fixture
def traced(tmp_path, monkeypatch):
    """Open a supervisor that traces its next program. `changes` is code to append to its modules."""

    @asynccontextmanager
    async def traced(changes=None, watch=()):
        if changes:
            copy = shutil.copytree(bare.bundled("sandbox"), tmp_path / "changed" / "sandbox")
            for module, code in changes.items():
                with (copy / "tracing" / f"{module}.py").open("a") as source:
                    source.write(f"\n{code}\n")
            monkeypatch.setattr(bare, "bundled", lambda name: copy)
        async with open_box("bare", tmp_path) as box:
            rows = Rows()
            assert await box.sandbox.trace_next(rows.extend, [str(path) for path in watch]) is None
            yield box, rows

    return traced


@pytest.fixture
def server():
    with socket.create_server(("127.0.0.9", 0)) as server:
        yield server.getsockname()


@pytest.mark.parametrize("changes", [None, OLD_KERNEL], ids=["this kernel", "before 6.15"])
async def test_each_program_has_its_parent_and_its_end(traced, changes):
    script = """
        /bin/sh -c 'exit 3' | cat
        ( (cd /usr; env PATH=/none:/usr/bin:/bin true in a subshell; :); : )
        /bin/sh -c 'kill -KILL $$'
        missing-program
        exit 7
    """
    async with traced(changes) as (box, rows):
        assert (await box.run("/bin/sh", "-c", script)).exit.code == 7
    top, env = (
        rows.of("exec")[0],
        rows.exec_of("env", "PATH=/none:/usr/bin:/bin", "true", "in", "a", "subshell"),
    )
    true = rows.exec_of("true", "in", "a", "subshell")
    assert len(rows.of("exec")) == 6 and "parent" not in top
    assert (rows.exec_of("cat")["parent"], env["parent"], true["parent"]) == (top["id"], top["id"], env["id"])
    assert (true["pid"], true["cwd"], true["program"][-9:]) == (env["pid"], "/usr", "/bin/true")
    assert rows.end_of("/bin/sh", "-c", "exit 3") == (3, None)
    assert rows.end_of("cat") == (0, None)
    assert rows.end_of(*top["argv"]) == (7, None)
    killed = (137, "SIGKILL") if kernel_keeps_status() and not changes else (None, "unknown")
    assert rows.end_of("/bin/sh", "-c", "kill -KILL $$") == killed


async def test_an_exec_is_seen_however_it_is_made(traced):
    code = """
import ctypes, threading, time
def forked(action):
    done, end = os.pipe()
    if not (pid := os.fork()):
        os.set_inheritable(end, True)
        action()
    os.close(end)
    os.read(done, 1)
    os.waitpid(pid, 0)
def from_memory():
    os.write(fd := os.memfd_create("x"), open("/bin/true", "rb").read())
    os.execve(fd, ["memfd"], {})
def through_proc():
    os.symlink(f"/proc/self/fd/{os.open('/bin', os.O_RDONLY)}", "link")
    os.execv("link/true", ["link"])
def from_thread():
    threading.Thread(target=os.execv, args=("/bin/true", ["thread"])).start()
    time.sleep(100)
def orphan():
    parent = os.getpid()
    if os.fork():
        os._exit(0)
    while os.getppid() == parent:
        time.sleep(0.001)
    os.execv("/bin/true", ["orphan"])
for action in (from_memory, through_proc, from_thread, orphan):
    forked(action)
forked(lambda: os.execv("/bin/true", ["long", b"\\xff", "x" * 100_000, "after"]))
"""
    async with traced() as (box, rows):
        await box.run_python(code)
    top, *others = rows.of("exec")
    assert [row["argv"] for row in others] == [
        ["memfd"],
        ["link"],
        ["thread"],
        ["orphan"],
        ["long", "\udcff"],
    ]
    assert {row["parent"] for row in others} == {top["id"]}
    assert others[0]["program"] == "/memfd:x (deleted)" and others[1]["program"].endswith("/bin/true")
    assert [row.get("cut") for row in others] == [None, None, None, None, True]
    assert rows.end_of("thread") == (0, None)


async def test_connects_and_watched_opens_are_reported_once_and_io_uring_is_refused(traced, tmp_path, server):
    decoy, other = tmp_path / "decoy", tmp_path / "other"
    for path in (decoy, other, tmp_path / "unread"):
        path.write_text("text")
    code = f"""
import ctypes
os.symlink({str(tmp_path)!r}, "link")
for _ in range(3):
    socket.create_connection({server!r}).close()
    assert open("link/decoy").read() == open("link/other").read() == "text"
assert ctypes.CDLL(None, use_errno=True).syscall(425, 1, bytes(120)) == -1
print(os.getpid(), ctypes.get_errno())
"""
    async with traced(watch=[decoy, tmp_path / "unread"]) as (box, rows):
        pid, error = map(int, (await box.run_python(code)).stdout.split())
    assert error == errno.ENOSYS
    assert rows.of("connect") == [
        {"kind": "connect", "id": 1, "pid": pid, "address": server[0], "port": server[1]}
    ]
    assert rows.of("open") == [{"kind": "open", "id": 1, "pid": pid, "path": str(decoy)}]


async def test_a_watched_file_is_known_by_every_way_to_it(traced, tmp_path):
    names = ["absolute", "relative", "by-descriptor", "through-proc"]
    for name in names:
        (tmp_path / name).touch()
    code = f"""
os.chdir({str(tmp_path)!r})
for path in (os.path.abspath("absolute"), "./relative", "/proc/self/cwd/through-proc"):
    open(path)
folder = os.open(".", os.O_RDONLY)
os.chdir("/")
os.open("by-descriptor", os.O_RDONLY, dir_fd=folder)
"""
    async with traced(watch=[tmp_path / name for name in names]) as (box, rows):
        await box.run_python(code)
    assert {row["path"] for row in rows.of("open")} == {str(tmp_path / name) for name in names}


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the machine code is for amd64")
async def test_the_32_bit_abis_are_seen(traced, server):
    code = f"""{SYSCALL_32}
true = put(b"/bin/true\\0")
def forked(action):
    return os.waitpid(os.fork() or os._exit(action() & 1), 0)[1]
if os.WIFSIGNALED(forked(lambda: i386(20, 0, 0))):
    sys.exit(print("no i386"))
forked(lambda: i386(11, true, words(put(b"i386\\0"), put(b"second\\0"), 0)))
forked(lambda: x32(520, true, words(put(b"x32\\0"), put(b"second\\0"), 0)))
client, address = socket.socket(), struct.pack("<H", 2) + struct.pack(">H4B8x", {server[1]}, 127, 0, 0, 9)
assert i386(102, 3, words(client.fileno(), put(address), 16)) == 0
assert i386(425, 1, put(bytes(120))) == -{errno.ENOSYS}
"""
    async with traced() as (box, rows):
        if (await box.run_python(code)).stdout:
            pytest.skip("this kernel runs no i386 code")
    assert [row["argv"] for row in rows.of("exec")[1:]] == [["i386", "second"], ["x32", "second"]]
    assert [(row["address"], row["port"]) for row in rows.of("connect")] == [server]


def decide(program, arch, number):
    """Interpret the three BPF instructions that the filter uses."""
    instructions, at, value = list(struct.iter_unpack("HBBI", program)), 0, None
    while True:
        code, if_equal, if_not, operand = instructions[at]
        if code == 0x06:
            return operand
        if code == 0x20:
            value = {0: number, 4: arch}[operand]
        at += 1 + (if_equal if value == operand else if_not)


@pytest.mark.parametrize(
    ("arch", "paused"),
    [
        (seccomp.X86_64, {42, 59, 322}),
        (seccomp.I386, {11, 358, 362}),
        (seccomp.AARCH64, {203, 221, 281}),
        (seccomp.ARM, {11, 283, 387}),
    ],
)
def test_the_filter_pauses_only_what_it_is_asked_to(arch, paused):
    program = seccomp.program(["execve", "execveat", "connect"])
    decisions = {number: decide(program, arch, number) for number in range(600)}
    unusual = {number: action for number, action in decisions.items() if action != seccomp.ALLOW}
    assert unusual == dict.fromkeys(paused, seccomp.NOTIFY) | dict.fromkeys((425, 426, 427), seccomp.REFUSE)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"table": "MAX_ROWS = 5"}, "its limit of 5 rows"),
        ({"observer": "Observer._exec = lambda *_: 1 / 0"}, "ZeroDivisionError"),
        (
            {
                "observer": "Observer._exec = lambda *_: __import__('time').sleep(999)",
                "tracer": "TICK_SECONDS = 0.01",
            },
            "stuck on a call to execve",
        ),
        ({"seccomp": "_SET_MODE_FILTER = 99"}, "the kernel refused the seccomp filter"),
    ],
    ids=["flooded", "broken", "stuck", "refused"],
)
async def test_the_program_runs_on_when_tracing_cannot(traced, changes, reason):
    async with traced(changes) as (box, rows):
        done = await box.run("/bin/sh", "-c", "for n in 1 2 3 4 5 6; do /bin/echo $n; done")
    assert (done.exit.code, done.stdout.split()) == (0, list("123456"))
    assert len(rows) <= 6 and rows.of("stop") == rows[-1:] and reason in rows[-1]["reason"]
