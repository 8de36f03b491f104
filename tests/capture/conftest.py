"""The JavaScript runtimes: the system's Node, and Bun from PATH or conda-forge."""

import fcntl
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.agents import cache_folder

BUN = "1.3.11"


def _bun():
    if not shutil.which("micromamba"):
        return shutil.which("bun")
    prefix = cache_folder() / f"bun-{BUN}"
    with open(f"{prefix}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / "bin" / "bun").exists():
            command = ["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", f"bun={BUN}"]
            subprocess.run(command, umask=0o022, check=True)
    return prefix / "bin" / "bun"


@pytest.fixture(scope="session", params=["node", pytest.param("bun", marks=pytest.mark.agents)])
def runtime(request):
    """The path of `node`, then of `bun`."""
    found = _bun() if request.param == "bun" else shutil.which("node")
    return Path(found or pytest.skip(f"{request.param} is not installed"))
