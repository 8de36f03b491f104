"""Watch a running `orca` from outside."""

import time
from contextlib import contextmanager

import docker

from orca.runtime.engine import LABEL
from tests.support.project import Done


def eventually(condition, seconds=120):
    """Wait until `condition()` is true, and return it."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return result


def containers_of(process):
    """The containers that an `orca` process has made, in any state."""
    labels = {"label": f"{LABEL}.owner={process.pid}"}
    client = docker.from_env()
    try:
        return [container["Id"] for container in client.api.containers(all=True, filters=labels)]
    finally:
        client.close()


@contextmanager
def running(project, *args, **options):
    """Start orca. On exit it is dead, and the block fails if a container of its stays behind."""
    with project.start(*args, **options) as process:
        try:
            yield process
        finally:
            process.kill()
    eventually(lambda: not containers_of(process))


def finished(process):
    """Wait for orca's own end."""
    out, err = process.communicate(timeout=300)
    done = Done(process.returncode, out, err)
    assert "never retrieved" not in err and "bug in orca" not in err and "/orca/" not in err, done
    return done
