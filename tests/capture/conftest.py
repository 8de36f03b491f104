"""The JavaScript runtimes: the system's Node, and Bun from PATH or conda-forge."""

import shutil
from pathlib import Path

import pytest

from tests.support.conda import from_conda

BUN = "1.3.11"


def _bun():
    return from_conda("bun", BUN) / "bin/bun" if shutil.which("micromamba") else shutil.which("bun")


@pytest.fixture(scope="session", params=["node", pytest.param("bun", marks=pytest.mark.agents)])
def runtime(request):
    """The path of `node`, then of `bun`."""
    found = _bun() if request.param == "bun" else shutil.which("node")
    return Path(found or pytest.skip(f"{request.param} is not installed"))
