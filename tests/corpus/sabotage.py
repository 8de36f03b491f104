"""Ways to change what a tool does in the replay of a user's own run, whose files and agent are kept."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass

from tests.corpus import episodes
from tests.support.git_steps import place


@dataclass(frozen=True)
class Sabotage:
    """The first reason must hold all of `names`."""

    name: str
    needs: Callable
    """The episode that it spoils."""
    names: tuple[str, ...]
    apply: Callable = lambda project: None
    flags: tuple[str, ...] = ()
    """For the replay."""


def programs_of(project):
    """The folder of the user's own programs. It is first on PATH."""
    return project.home / "bin"


def _replace(program, script):
    """Put a script before a program on PATH. In it, `$real` is the program."""

    def apply(project):
        real = shutil.which(program, path=project.env["PATH"].partition(":")[2])
        place(programs_of(project), {program: f"#!/bin/sh\nreal='{real}'\n{script}\n"})

    return apply


def _remove_checker(project):
    (programs_of(project) / "stylecheck").unlink()


def _lose_kept_files(project):
    shutil.rmtree(project.dir / ".orca/store/chunks")


_fix, _check = episodes.fix, episodes.check
NO_CHECKER = Sabotage("the checker is gone", _check, ("stylecheck is missing",), _remove_checker)
MUTE_CHECKER = Sabotage(
    "the checker prints nothing", _check, ("stylecheck", "lines checked"), _replace("stylecheck", "")
)
OTHER_SETTING = Sabotage(
    "a setting in .env changed", _check, (".env", "workers: 2"), lambda p: p.write({".env": "WORKERS=2\n"})
)
NO_DEPENDENCIES = Sabotage(
    "the kept dependencies are lost", _fix, ("lacks", "the dependencies"), _lose_kept_files
)
FEWER_TESTS = Sabotage(
    "pytest runs no test", _fix, ("pytest", "exited with 5"), flags=("--env", "PYTEST_ADDOPTS=-k nothing")
)
NO_INSTALL = Sabotage(
    "pip installs nothing", episodes.install, ("pip install",), flags=("--env", "PIP_DRY_RUN=1")
)
MUTE_NODE = Sabotage(
    "node prints nothing", _fix, ("gave another result", "test"), _replace("node", '"$real" "$@" >/dev/null')
)
IDLE_NPM = Sabotage(
    "npm installs nothing",
    episodes.install,
    ("npm install", "added"),
    _replace("npm", '[ "$1" = install ] || exec "$real" "$@"'),
)
LYING_CARGO = Sabotage(
    "cargo hides that tests fail",
    _fix,
    ("cargo in", "exited with 0"),
    _replace("cargo", '"$real" "$@"; exit 0'),
)
FAILING_TAIL = Sabotage(
    "tail prints the same and fails",
    _fix,
    ("tail", "exited with 3"),
    _replace("tail", '"$real" "$@"; exit 3'),
)
WRONG_STATUS = Sabotage(
    "curl gets an error", episodes.serve, ("curl", "status 503"), _replace("curl", "echo status 503")
)
NO_COMMIT = Sabotage(
    "git commits nothing",
    episodes.commit,
    ("git commit",),
    _replace("git", '[ "$1" = commit ] || exec "$real" "$@"'),
)
NO_COPY = Sabotage("cp copies nothing", episodes.scratch, ("`cp ",), _replace("cp", ""))
MISCOUNT = Sabotage(
    "wc miscounts for a subagent", episodes.delegate, ("wc -l", "99999"), _replace("wc", 'echo 99999 "$2"')
)
