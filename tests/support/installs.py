"""orca as users get it: installed away from the checkout, where any user can run it."""

import atexit
import functools
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pytest

from tests.support.project import ENGINE_SOCKET, Project

CHECKOUT = Path(__file__).resolve().parents[2]
SPARE_UID = 54321


def uv(*args):
    command = [Path(sys.executable).with_name("uv"), "--native-tls", "--quiet", *args]
    subprocess.run(command, check=True, umask=0o022)


def install(folder, requirement):
    """Install into a new environment, on a Python that other users can reach, and return the program."""
    system = Path("/usr/bin/python3")
    recent = system.exists() and not subprocess.run([system, "-c", "import tomllib"]).returncode
    uv("venv", "--python", system if recent else sys.executable, folder / "venv")
    pins = CHECKOUT / "requirements-dev.txt"
    uv(
        "pip",
        "install",
        "--python",
        folder / "venv/bin/python",
        "--compile-bytecode",
        "-c",
        pins,
        requirement,
    )
    return folder / "venv/bin/orca"


def installer_settings():
    """The variables that lead pip and uv to this machine's index, certificates and cache."""
    names = [name for name in os.environ if name.startswith(("PIP_", "UV_", "SSL_CERT_"))]
    return {"XDG_CACHE_HOME": str(Path.home() / ".cache"), **{name: os.environ[name] for name in names}}


@functools.cache
def archives():
    """A folder with this checkout's source archive, and the wheel that was built from that."""
    folder = Path(tempfile.mkdtemp(prefix="orca-wheel-"))
    atexit.register(shutil.rmtree, folder)
    folder.chmod(0o755)
    uv("build", "--out-dir", folder, CHECKOUT)
    return folder


@functools.cache
def from_wheel():
    """The `orca` of the wheel."""
    return install(archives(), next(archives().glob("*.whl")))


@contextmanager
def unprivileged_project():
    """A project whose orca runs under a uid that has no passwd entry."""
    if os.getuid() != 0 or not os.path.exists(ENGINE_SOCKET):
        pytest.skip("only root, with a local engine, can act as another user")
    with tempfile.TemporaryDirectory() as folder:
        yield replace(Project.under(Path(folder)), program=(from_wheel(),), user=SPARE_UID)
