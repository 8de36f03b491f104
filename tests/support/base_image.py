"""A Debian base image for tests, made without a registry: mmdebstrap piped into `docker import`."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

import docker
import pytest

from tests.support.agents import cache_folder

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


def saved_base():
    """The base as a file, for an engine that has no network."""
    saved = cache_folder() / f"{TAG.replace(':', '-')}.tar"
    if not saved.exists():
        with open(partial := saved.with_suffix(f".{os.getpid()}"), "wb") as file:
            file.writelines(docker.from_env(timeout=600).api.get_image(base_image()))
        partial.chmod(0o644)
        partial.rename(saved)
    return saved


def node_image(prefix):
    """The base with the Node at `prefix` in /usr/local/bin, as a stand-in for the default base."""
    client, tag = docker.from_env(timeout=600), f"{TAG}-{prefix.name}"
    if not client.images.list(tag):
        links = "ln -s /opt/node/bin/node /opt/node/bin/npm /usr/local/bin"
        dockerfile = f"FROM {base_image()}\nCOPY node /opt/node\nRUN {links}\n"
        with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as context:
            Path(folder, "Dockerfile").write_text(dockerfile)
            with tarfile.open(fileobj=context, mode="w") as tar:
                tar.add(Path(folder, "Dockerfile"), "Dockerfile")
                for name in ("bin", "lib"):
                    tar.add(prefix / name, f"node/{name}")
            context.seek(0)
            client.images.build(fileobj=context, custom_context=True, tag=tag, rm=True, network_mode="none")
    return tag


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
