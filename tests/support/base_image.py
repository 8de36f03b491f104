"""A Debian base image for tests, made without a registry: mmdebstrap piped into `docker import`."""

import fcntl
import hashlib
import shutil
import subprocess
import tempfile
from pathlib import Path

import docker
import pytest

SUITE = "bookworm"
PACKAGES = "python3,python3-pip,python3-venv,git,ca-certificates,curl"
TAG = "orca-test-base:" + hashlib.sha256(f"{SUITE} {PACKAGES}".encode()).hexdigest()[:12]


def base_image():
    """The image's tag. It is built once for each engine, which takes about a minute."""
    client = docker.from_env(timeout=600)
    with open(Path(tempfile.gettempdir(), "orca-test-base.lock"), "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not client.images.list(TAG):
            _bootstrap(client)
    return TAG


def _bootstrap(client):
    if not shutil.which("mmdebstrap"):
        pytest.skip("needs mmdebstrap to make a base image")
    slim = [f"--dpkgopt=path-exclude=/usr/share/{name}/*" for name in ("doc", "man", "locale", "info")]
    # Through a file, so that a bootstrap that fails half-way is never imported under the tag.
    with tempfile.NamedTemporaryFile(suffix=".tar") as tar:
        command = ["mmdebstrap", "--variant=apt", f"--include={PACKAGES}", *slim, SUITE, tar.name]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-2000:]
        repository, tag = TAG.split(":")
        client.api.import_image_from_file(tar.name, repository=repository, tag=tag)


if __name__ == "__main__":
    print(base_image())
