"""Calls a shell in many ways and prints what it saw, as JSON: `caller.py ARGV0 EXECUTABLE`."""

import json
import os
import pty
import signal
import socket
import sys
from subprocess import DEVNULL, PIPE, STDOUT, Popen

NAME, EXECUTABLE = sys.argv[1:]
ENV = {"PATH": os.environ["PATH"], "HOME": os.environ["HOME"]}
SIGNALS = "exec grep -E '^Sig(Blk|Ign)' /proc/self/status"
ENVIRONMENT = "env | grep -v ^_= | sort"


def start(*arguments, env=(), **options):
    options = {"stdin": DEVNULL, "stdout": PIPE, "stderr": PIPE, **options}
    return Popen([NAME, *arguments], executable=EXECUTABLE, env={**ENV, **dict(env)}, **options)


def finish(shell, data=None):
    return [*map(repr, shell.communicate(data)), shell.returncode]


def run(*arguments, **options):
    return finish(start(*arguments, **options))


def signalled(command, number, **options):
    shell = start("-c", command, stdin=PIPE, **options)
    shell.stdout.readline()
    shell.send_signal(number)
    shell.wait()
    return shell.stdout.read().decode(), shell.returncode  # Ends only when no writer is left.


def with_file(mode):
    with open("out", "w") as file:
        file.write("before\n")
    with open("out", mode) as file:
        start("-c", "echo 1; echo 2 >&2; echo 3; test -f /dev/stdout", stdout=file, stderr=file).wait()
    with open("out") as file:
        return file.read()


def with_socket():
    ours, theirs = socket.socketpair()
    with theirs:
        shell = start("-c", "test -S /dev/stdout && echo socket", stdout=theirs)
    return ours.makefile().read(), finish(shell)


def with_extra_descriptors():
    read, write = os.pipe()
    for fd in (9, 10, 255):
        os.dup2(write, fd)
    seen = run("-c", "echo extra >&9; ls /proc/self/fd", pass_fds=(9, 10, 255))
    return seen, os.read(read, 99).decode()


def with_background_job():
    read, write = os.pipe()
    os.dup2(read, 8)
    shell = start("-c", "(read line <&8; echo late; echo later >&2) & echo early", pass_fds=(8,))
    shell.wait()
    os.write(write, b"\n")
    return finish(shell)


def with_reader_gone():
    shell = start("-c", "exec yes")
    shell.stdout.read(1)
    shell.stdout.close()
    return shell.wait()


def with_output_closed_early():
    shell = start("-c", "echo bye; exec >&-; read line; exit 4", stdin=PIPE)
    return shell.stdout.read().decode(), finish(shell, b"\n")


def with_terminal():
    pid, terminal = pty.fork()
    if not pid:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        os.execve(EXECUTABLE, [NAME, "-c", "test -t 0 -a -t 1 -a -t 2 && exec cat /dev/tty"], ENV)
    os.write(terminal, b"typed\n")
    seen = b""
    while seen.count(b"typed") < 2:
        seen += os.read(terminal, 99)
    os.write(terminal, b"\x03")
    return os.waitpid(pid, 0)[1]


def ignore_and_block():
    for number in (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])


with open("script", "w") as script:
    script.write('echo "$0" "$@"\n')
with open("startup", "w") as script:
    script.write("echo startup\n")

ODD = {"a.b": "1", "BASH_FUNC_f%%": "() { echo imported\n}", "BASH_FUNC_exec%%": "() { :\n}", "X": "\udcff\n"}
SEEN = {
    "name": run("-c", 'echo "$0" $#'),
    "arguments": run("-c", 'printf "[%s]" "$0" "$@"', "zero", "", "a b", "-c", "\udcff"),
    "options": run("-e", "-o", "nounset", "-c", "--", 'echo "$0" $-; false; echo unreached'),
    "script": run("script", "-c", "x"),
    "commands on stdin": finish(start(stdin=PIPE), b"echo piped; exit 5"),
    "no command": run("-c")[2],
    "not found": run("-c", "no-such-program"),
    "syntax error": run("-c", "if then fi ("),
    "status": run("-c", "echo out; echo err >&2; exit 7"),
    "own signal": run("-c", "kill -TERM $$"),
    "own kill": run("-c", "kill -KILL $$"),
    "terminated": signalled("echo ready; read line", signal.SIGTERM),
    "killed": signalled("echo ready; read line", signal.SIGKILL),
    "trapped": signalled("trap 'echo got; exit 9' USR1; env echo ready; while :; do :; done", signal.SIGUSR1),
    "environment": run("-c", ENVIRONMENT),
    "odd environment": run("-c", f"f; {ENVIRONMENT}", env={**ODD, "LC_CTYPE": "C", "SHLVL": "4"}),
    "startup file": run("-c", "echo command", env={"BASH_ENV": "startup"}),
    "exported options": run("-c", 'echo "$0" $- $SHELLOPTS', env={"SHELLOPTS": "nounset"}),
    "prompt": run("-i", "-c", 'echo "$PS2"', env={"PS2": "mine"}, stderr=DEVNULL),
    "default signals": run("-c", SIGNALS),
    "changed signals": run("-c", SIGNALS, preexec_fn=ignore_and_block),
    "stdin": finish(start("-c", "cat", stdin=PIPE), bytes(range(256))),
    "merged": run("-c", "for i in 1 2 3 4 5; do echo o$i; echo e$i >&2; done", stderr=STDOUT),
    "large": run("-c", "seq 100000"),
    "closed stdout": run("-c", "test -e /dev/fd/1; echo $? >&2", preexec_fn=lambda: os.close(1)),
    "appended file": with_file("a"),
    "overwritten file": with_file("r+"),
    "socket": with_socket(),
    "extra descriptors": with_extra_descriptors(),
    "background job": with_background_job(),
    "reader gone": with_reader_gone(),
    "output closed early": with_output_closed_early(),
    "terminal": with_terminal(),
}
json.dump(SEEN, sys.stdout)
