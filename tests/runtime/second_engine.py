"""A Docker engine of the tests' own, with gVisor registered. The machine's engine is left as it is."""

import json
import os
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import docker
import pytest

# In namespaces of its own, or it would take over the other engine's bridge and its containerd.
SCRIPT = """set -e
for folder in /run/containerd /run/docker; do mkdir -p $folder; mount -t tmpfs none $folder; done
exec dockerd --config-file "$0"
"""


@contextmanager
def second_engine():
    """Yields the value for DOCKER_HOST."""
    missing = [tool for tool in ("dockerd", "runsc", "unshare") if not shutil.which(tool)]
    if missing or os.getuid() != 0:
        pytest.skip(f"a second engine with gVisor needs {', '.join(missing) or 'root'}")
    with tempfile.TemporaryDirectory(prefix="orca-engine-") as name:
        folder = Path(name)
        address = f"unix://{folder}/docker.sock"
        config = {
            "hosts": [address],
            "data-root": f"{folder}/data",
            "exec-root": f"{folder}/exec",
            "pidfile": f"{folder}/pid",
            "storage-driver": "vfs",
            "bridge": "none",
            "iptables": False,
            "runtimes": {"runsc": {"path": shutil.which("runsc"), "runtimeArgs": ["--network=none"]}},
        }
        (folder / "daemon.json").write_text(json.dumps(config))
        with open(folder / "log", "wb") as log:
            command = ["unshare", "--net", "--mount", "sh", "-c", SCRIPT, folder / "daemon.json"]
            daemon = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        try:
            if not answers(address, daemon):
                pytest.skip(f"a second engine does not start here: {(folder / 'log').read_text()[-300:]}")
            yield address
        finally:
            daemon.terminate()
            daemon.wait()


def answers(address, daemon):
    """Wait until the engine answers. False if its process ends first."""
    deadline = time.monotonic() + 120
    while daemon.poll() is None and time.monotonic() < deadline:
        try:
            docker.APIClient(address).close()
            return True
        except docker.errors.DockerException:
            time.sleep(0.1)
    return False
