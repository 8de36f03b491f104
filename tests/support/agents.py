"""Real agents for the tests, installed once from the pins in tests/agents/pins and then cached."""

import hashlib
import shutil
import sys
from pathlib import Path

from tests.support.cache import cache_folder as cache_folder
from tests.support.cache import once, run
from tests.support.conda import from_conda

PINS = Path(__file__).resolve().parents[1] / "agents" / "pins"
SYSTEM_PYTHON = Path("/usr/bin/python3")
# Only the program in the wheel is used, or a validator or reader, so the pins list all that is needed.
NO_DEPENDENCIES = {"claude", "claude-old", "codex", "codex-old", "harbor", "sarif-tools"}
NEWER_PYTHON = {"harbor": "3.12", "openhands": "3.12"}


def install(name):
    """The virtual environment that holds the packages of pins/<name>.txt."""
    pins, uv = PINS / f"{name}.txt", (Path(sys.executable).with_name("uv"), "--native-tls", "--quiet")

    def make(venv):
        run(*uv, "venv", "--python", _python(NEWER_PYTHON.get(name)), venv)
        flag = "--no-deps" if name in NO_DEPENDENCIES else "--compile-bytecode"  # it is read-only inside
        run(*uv, "pip", "install", "--python", venv / "bin" / "python", flag, "-r", pins)

    return once(f"{name}-{hashlib.sha256(pins.read_bytes()).hexdigest()[:12]}", make)


def claude_bin(pins="claude"):
    """A folder to put on PATH that holds Claude Code as `claude`."""
    return next(install(pins).glob("lib/*/site-packages/claude_agent_sdk/_bundled/claude")).parent


def codex_bin(pins="codex"):
    """A folder to put on PATH that holds `codex`. Its helper programs are in the folder above."""
    return next(install(pins).glob("lib/*/site-packages/codex_cli_bin/bin/codex")).parent


def _python(version):
    """The system's Python, or a newer one: conda-forge's where micromamba is installed, else uv's."""
    if version is None:
        return SYSTEM_PYTHON if SYSTEM_PYTHON.exists() else sys.executable
    return from_conda("python", version) / "bin" / "python" if shutil.which("micromamba") else version
