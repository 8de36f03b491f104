"""Programs from conda-forge, installed once and then cached."""

import fcntl
import shutil
import subprocess

import pytest

from tests.support.agents import cache_folder


def from_conda(name, version):
    """The folder that the package is installed in."""
    prefix = cache_folder() / f"{name}-{version}"
    if not shutil.which("micromamba"):
        pytest.skip(f"needs micromamba, to install {name}")
    with open(f"{prefix}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not any(prefix.glob(f"conda-meta/{name}-*.json")):
            command = ["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", f"{name}={version}"]
            subprocess.run(command, umask=0o022, check=True)
    return prefix
