"""Real agents for the tests, installed once from the pins in tests/agents/pins and then cached."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

PINS = Path(__file__).resolve().parents[1] / "agents" / "pins"
SYSTEM_PYTHON = Path("/usr/bin/python3")
# Only the program in the wheel is used, or a validator or reader, so the pins list all that is needed.
NO_DEPENDENCIES = {"claude", "claude-old", "codex", "codex-old", "harbor", "sarif-tools"}
NEWER_PYTHON = {"harbor": "3.12", "openhands": "3.12"}


def cache_folder():
    """Outside HOME and world-readable, because some tests run the agents as another user."""
    folder = Path(os.environ.get("ORCA_TEST_CACHE") or f"/var/tmp/orca-test-cache-{os.getuid()}")
    folder.mkdir(parents=True, exist_ok=True)
    if folder.stat().st_uid == os.getuid():
        folder.chmod(0o755)
    return folder


def install(name):
    """The virtual environment that holds the packages of pins/<name>.txt."""
    pins = PINS / f"{name}.txt"
    venv = cache_folder() / f"{name}-{hashlib.sha256(pins.read_bytes()).hexdigest()[:12]}"
    done = venv / ".complete"
    if done.exists():
        return venv
    with open(f"{venv}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not done.exists():
            shutil.rmtree(venv, ignore_errors=True)
            _uv("venv", "--python", _python(NEWER_PYTHON.get(name)), venv)
            flags = (
                ["--no-deps"] if name in NO_DEPENDENCIES else ["--compile-bytecode"]
            )  # it is read-only inside
            _uv("pip", "install", "--python", venv / "bin" / "python", *flags, "-r", pins)
            done.touch()
    return venv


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
    if not shutil.which("micromamba"):
        return version
    prefix = cache_folder() / f"python-{version}"
    if not (prefix / "bin" / "python").exists():
        command = ["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", f"python={version}"]
        subprocess.run(command, umask=0o022, check=True)
    return prefix / "bin" / "python"


def _uv(*args):
    command = [Path(sys.executable).with_name("uv"), "--native-tls", "--quiet", *args]
    result = subprocess.run(command, cwd=cache_folder(), umask=0o022, capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError(f"uv {args[0]} failed:\n{result.stderr}")
