"""Completion, installed as the manual says, and used by pressing Tab in a real shell."""

import os
import pty
import select
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

RUN = "run_0123456789ab"


@contextmanager
def terminal(project, shell):
    """Yields a function that types keys, and reads the screen up to a text."""
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    env = project.env | {"TERM": "xterm"}
    process = subprocess.Popen([shell, "-i"], cwd=project.dir, env=env, start_new_session=True, **streams)

    def press(keys, until):
        os.write(ours, keys.encode())
        screen = b""
        while until.encode() not in screen:
            assert select.select([ours], [], [], 120)[0], screen
            screen += os.read(ours, 4096)
        return screen.decode()

    try:
        yield press
    finally:
        process.kill()
        process.wait()
        os.close(ours)
        os.close(theirs)


@pytest.mark.heavy
@pytest.mark.parametrize("shell", ["bash", "zsh"])
def test_tab_completes_commands_flags_runs_agents_and_files(project, shell):
    if not shutil.which(shell):
        pytest.skip(f"needs {shell}")
    project.on_path(Path(sys.executable).parent)
    project.write({f".orca/runs/{RUN}/events.jsonl": "", "bundle.zip": ""})
    install = [shell, "-c", "orca --install-completion && true"]  # with one command, the shell would exec it
    subprocess.run(install, env=project.env, check=True)
    with terminal(project, shell) as press:
        press('orca() { echo "<$*>"; }; echo "rea""dy"\n', until="ready")
        if shell == "zsh":  # its first Tab only loads the script
            press("orca x\t\n", until="<x>")
        screen = press("orca repl\t--stri\trun\tbun\t\n", until="<re")
        assert f"<replay --strict {RUN} bundle.zip>" in screen
        assert "<record codex>" in press("orca record code\t\n", until="<re")


def test_a_store_that_cannot_be_read_offers_nothing(project):
    project.write({".orca": ""})
    project.env |= {"_ORCA_COMPLETE": "complete_bash", "COMP_WORDS": "orca show ", "COMP_CWORD": "2"}
    done = project.orca()
    assert (done.out.strip(), done.err) == ("", "")


@pytest.mark.parametrize("words", ["adapter check", "attach --for", "image build"])
def test_each_command_that_takes_an_agent_offers_them(project, words):
    project.env |= {"_ORCA_COMPLETE": "complete_bash", "COMP_WORDS": f"orca {words} open", "COMP_CWORD": "3"}
    assert "opencode" in project.orca().out
