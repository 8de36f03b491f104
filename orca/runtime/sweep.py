"""Remove containers, including those left behind when orca is killed."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from orca.runtime.engine import LABEL, Engine, engine_errors, open_engine
from orca.runtime.spec import ORPHAN_SECONDS

_OWNER, _PLACE, _RUN = (f"{LABEL}.{name}" for name in ("owner", "place", "run"))
_REMOVE_SECONDS = 60
_CREATE_SECONDS = 10
_POLL_SECONDS = 0.2


def owner_labels(run_id: str) -> dict[str, str]:
    """Labels that say which process a container belongs to."""
    return {_OWNER: str(os.getpid()), _PLACE: _place(), _RUN: run_id}


def sweep_containers(dry_run: bool = False) -> list[str]:
    """Remove our containers whose owner has died, and return their names."""
    with open_engine() as engine, engine_errors("remove old containers"):
        ours = engine.api.containers(all=True, filters={"label": f"{_PLACE}={_place()}"})
        dead = [container for container in ours if not _alive(container["Labels"].get(_OWNER, ""))]
        for container in () if dry_run else dead:
            _remove_orphan(engine, container["Id"])
        return [(container["Names"] or [container["Id"]])[0].lstrip("/") for container in dead]


def remove_container(engine: Engine, name: str) -> bool:
    """Kill and remove a container, and wait until it is gone. False if there was none."""
    from docker.errors import APIError, NotFound

    try:
        engine.api.remove_container(name, force=True, v=True)
    except NotFound:
        return False
    except APIError:  # it has just exited by itself, and the engine is removing it already
        with suppress(NotFound):
            engine.api.wait(name, timeout=_REMOVE_SECONDS, condition="removed")
    return True


@contextmanager
def reaper(name: str) -> Iterator[None]:
    """Remove the container `name` if this process dies within the block.

    A running container exits by itself, but one that was created and never started would stay forever. A
    small shell waits on a pipe, and runs the cleanup only if the pipe closes with nothing written.
    """
    cleanup = [sys.executable, "-Pm", __name__, name]
    command = ["/bin/sh", "-c", 'read -r _ || exec "$@"', "orca-reaper", *cleanup]
    quiet = subprocess.DEVNULL
    shell = subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, cwd="/", start_new_session=True
    )
    try:
        yield
    finally:
        shell.communicate(b"\n")


def _remove_orphan(engine: Engine, name: str) -> bool:
    """Remove a dead orca's container. One that still runs may be saving work, and gets the time for it."""
    from docker.errors import APIError

    deadline, ran = time.monotonic() + ORPHAN_SECONDS, False
    with suppress(APIError):  # it is gone, or the engine is removing it
        while engine.api.inspect_container(name)["State"]["Running"] and time.monotonic() < deadline:
            ran = True
            time.sleep(_POLL_SECONDS)
    return remove_container(engine, name) or ran


def _place() -> str:
    """Identify this host and pid namespace, since other machines and containers can share the engine."""
    namespace = os.readlink("/proc/self/ns/pid") if sys.platform == "linux" else ""
    return f"{os.uname().nodename} {namespace}"


def _alive(pid: str) -> bool:
    try:
        os.kill(int(pid), 0)
    except ProcessLookupError:
        return False
    except (PermissionError, ValueError):
        pass
    return True


def _reap(name: str) -> None:
    # The engine may still be working on a create call that the dead process had sent.
    deadline = time.monotonic() + _CREATE_SECONDS
    with open_engine() as engine:
        while not _remove_orphan(engine, name) and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)


if __name__ == "__main__":
    _reap(sys.argv[1])
