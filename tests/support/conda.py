"""Programs from conda-forge, installed once and then cached."""

import fcntl
import shutil
import subprocess

import pytest

from tests.support.agents import cache_folder


def from_conda(package, version):
    if not shutil.which("micromamba"):
        pytest.skip(f"needs micromamba, to install {package}")
    command = ["micromamba", "create", "-qy", "-c", "conda-forge", f"{package}={version}", "-p"]
    return once(f"{package}-{version}", command)


def once(name, command, env=None):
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
