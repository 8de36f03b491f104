"""The folder in which tests keep the programs that they install."""

import fcntl
import os
import shutil
import subprocess
from pathlib import Path


def cache_folder():
    """Outside HOME and world-readable, because some tests run the agents as another user."""
    folder = Path(os.environ.get("ORCA_TEST_CACHE") or f"/var/tmp/orca-test-cache-{os.getuid()}")
    folder.mkdir(parents=True, exist_ok=True)
    if folder.stat().st_uid == os.getuid():
        folder.chmod(0o755)
    return folder


def once(name, install):
    """The folder `name` of the cache. `install` is called to make it, unless it has before."""
    prefix = cache_folder() / name
    if not (done := prefix / ".complete").exists():
        with open(f"{prefix}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not done.exists():
                shutil.rmtree(prefix, ignore_errors=True)
                install(prefix)
                done.touch()
    return prefix


def run(*command, env=None):
    """Run an installer, whose files everyone may read."""
    done = subprocess.run(command, cwd=cache_folder(), env=env, umask=0o022, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{done.stderr[-2000:]}")
