"""Agents as `npm install --global` installs them, at the versions in tests/agents/pins/npm.toml."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import tomllib

import pytest

from tests.support.agents import PINS, cache_folder

PINNED = tomllib.loads((PINS / "npm.toml").read_text())


def install(name):
    """The prefix that holds these packages: `bin` and `lib/node_modules`."""
    wanted = ["--before", PINNED["before"], *PINNED["packages"][name]]
    env = os.environ | {"PATH": f"{node()}/bin:{os.environ['PATH']}"}
    digest = hashlib.sha256(" ".join(wanted).encode()).hexdigest()[:12]
    return _once(f"npm-{name}-{digest}", ["npm", "install", "--global", *wanted, "--prefix"], env)


def node():
    """The prefix of a Node that is new enough for all of them."""
    return from_conda("nodejs", PINNED["node"])


def from_conda(package, version):
    if not shutil.which("micromamba"):
        pytest.skip(f"needs micromamba, to install {package}")
    command = ["micromamba", "create", "-qy", "-c", "conda-forge", f"{package}={version}", "-p"]
    return _once(f"{package}-{version}", command)


def _once(name, command, env=None):
    """Run a command that installs into the folder given as its last argument, unless it has before."""
    prefix = cache_folder() / name
    with open(f"{prefix}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / ".complete").exists():
            shutil.rmtree(prefix, ignore_errors=True)
            done = subprocess.run([*command, prefix], env=env, umask=0o022, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr[-2000:]
            (prefix / ".complete").touch()
    return prefix
