"""Run a real agent with no orca, so that it leaves its own log. It has loopback and no other network."""

import asyncio
import ctypes
import fcntl
import functools
import inspect
import multiprocessing
import os
import socket
import struct
import subprocess
from pathlib import Path

from tests.support import agents
from tests.support.origin import ScriptedOrigin
from tests.support.runs import CLAUDE_FLAGS

CLONE_NEWNS, CLONE_NEWUSER, CLONE_NEWNET = 0x20000, 0x10000000, 0x40000000
MS_BIND, MS_ALL_PRIVATE = 0x1000, 0x44000
SIOCSIFFLAGS, UP_AND_RUNNING = 0x8914, 0x41
CODEX_CONFIG = """
model_provider = "scripted"
sandbox_mode = "danger-full-access"
allow_login_shell = false
analytics.enabled = false
features.plugins = false

[model_providers.scripted]
name = "scripted"
base_url = "{url}/v1"
env_key = "OPENAI_API_KEY"
wire_api = "responses"
"""


def bare_claude(project, script, *prompts, flags=(), pins="claude"):
    """Give Claude Code each prompt in turn, in one conversation. Returns its log."""
    project.on_path(agents.claude_bin(pins))
    before = set(project.home.glob(".claude/projects/*/*.jsonl"))
    commands = [
        ["claude", *(["--continue"] if number else []), "-p", prompt, *flags, *CLAUDE_FLAGS]
        for number, prompt in enumerate(prompts)
    ]
    run_offline(project, script, commands)
    (log,) = set(project.home.glob(".claude/projects/*/*.jsonl")) - before
    return log


def bare_codex(project, script, *prompts, flags=(), pins="codex"):
    """The same for Codex. The logs of its subagents are beside the one that is returned."""
    project.on_path(agents.codex_bin(pins))
    before = set(project.home.glob(".codex/sessions/**/*.jsonl"))
    commands = [
        ["codex", "exec", *flags, *(["resume", "--last"] if number else []), prompt]
        for number, prompt in enumerate(prompts)
    ]
    run_offline(project, script, commands)
    return min(set(project.home.glob(".codex/sessions/**/*.jsonl")) - before)


def offline(test):
    """Run a test, which may be async, in a child process that has loopback and no other network."""

    def run(**fixtures):
        _leave_the_network()
        if inspect.iscoroutine(result := test(**fixtures)):
            asyncio.run(result)
        os._exit(0)

    @functools.wraps(test)
    def in_child(**fixtures):
        child = multiprocessing.get_context("fork").Process(target=run, kwargs=fixtures)
        child.start()
        child.join()
        assert child.exitcode == 0, "the test failed, as printed to stderr"

    return in_child


def run_offline(project, script, commands, *, own_tmp=False, check=lambda: None):
    """Run the commands in the project, in a new network namespace that holds the scripted origin.

    The script runs in another process, so `check` is called there afterwards.
    """

    def run():
        _leave_the_network()
        if own_tmp:
            _cover_tmp(project.home.parent)
        _run(project, script, commands)
        check()
        os._exit(0)  # or the fork of a pool's thread would try to join itself

    child = multiprocessing.get_context("fork").Process(target=run)
    child.start()
    child.join()
    assert child.exitcode == 0, "the bare agent's run failed, as printed above"


def _run(project, script, commands):
    with ScriptedOrigin(script) as origin:
        (project.home / ".codex").mkdir(exist_ok=True)
        config = project.home / ".codex/config.toml"
        config.write_text(CODEX_CONFIG.format(url=origin.url))
        env = project.env | {
            "ANTHROPIC_BASE_URL": origin.url,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        }
        for command in commands:
            done = subprocess.run(
                command, cwd=project.dir, env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=300
            )
            assert done.returncode == 0, (done.stdout[-2000:], done.stderr[-2000:], origin.rejections)
        config.unlink()
        assert not origin.rejections, origin.rejections


def _leave_the_network():
    uid, gid, libc = os.getuid(), os.getgid(), ctypes.CDLL(None, use_errno=True)
    if libc.unshare(CLONE_NEWNET | (CLONE_NEWUSER if uid else 0)):
        raise OSError(ctypes.get_errno(), "cannot make a network namespace")
    if uid:
        for name, text in ("setgroups", "deny"), ("uid_map", f"{uid} {uid} 1"), ("gid_map", f"{gid} {gid} 1"):
            Path("/proc/self", name).write_text(text)
    with socket.socket() as sock:
        fcntl.ioctl(sock, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", UP_AND_RUNNING))


def _cover_tmp(folder):
    """Give this process an empty /tmp, which keeps `folder` if that is in it."""
    libc = ctypes.CDLL(None, use_errno=True)

    def mount(source, target, kind, flags):
        if libc.mount(source, os.fsencode(target), kind, ctypes.c_ulong(flags), None):
            raise OSError(ctypes.get_errno(), f"cannot mount {target}")

    if libc.unshare(CLONE_NEWNS):
        raise OSError(ctypes.get_errno(), "cannot make a mount namespace")
    mount(None, "/", None, MS_ALL_PRIVATE)
    kept = os.open(folder, os.O_PATH)
    mount(b"tmpfs", "/tmp", b"tmpfs", 0)
    folder.mkdir(parents=True, exist_ok=True)
    mount(b"/proc/self/fd/%d" % kept, folder, None, MS_BIND)
