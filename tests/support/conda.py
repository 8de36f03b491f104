"""Programs from conda-forge, installed once and then cached."""

import shutil

import pytest

from tests.support.cache import once, run


def from_conda(package, version, build=""):
    if not shutil.which("micromamba"):
        pytest.skip(f"needs micromamba, to install {package}")
    wanted = "=".join(filter(None, (package, version, build)))
    command = ["micromamba", "create", "-qy", "-c", "conda-forge", wanted]
    return once(f"{package}-{version}", lambda prefix: run(*command, "-p", prefix))
