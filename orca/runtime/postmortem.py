"""Find out why a container ended unexpectedly. It is already removed, so this reads the engine's events."""

import threading
from contextlib import suppress
from typing import Any

from orca.base.errors import SandboxError
from orca.base.text import printable
from orca.runtime.disk import MIB
from orca.runtime.engine import Engine, engine_errors
from orca.runtime.spec import Limits

_WAIT_SECONDS = 10
_KILLED = "137"


def explain(engine: Engine, container: str, limits: Limits, stderr: bytes) -> SandboxError:
    """Name the cause: memory, a kill, a crash, or the connection to the engine."""
    try:
        events = _events(engine, container)
    except SandboxError:
        events = {}
    code = events.get("die", {}).get("exitCode", "0")
    if "oom" in events and code != "0" and "kill" not in events:
        return SandboxError(
            f"the sandbox ran out of memory (its limit is {limits.memory // MIB} MiB)",
            "raise the limit with --memory",
        )
    if "kill" in events or code == _KILLED:
        return SandboxError(
            "the sandbox's container was killed from outside", "see what stopped it: `docker events`"
        )
    if code == "0":
        return SandboxError("the connection to the Docker engine was cut", "`orca doctor` checks the engine")
    last_words = printable(stderr.decode(errors="replace").strip().rpartition("\n")[2])
    return SandboxError(
        f"the sandbox's supervisor exited with code {code}" + (f": {last_words}" if last_words else ""),
        "check the limits (--memory, --pids), and that the image has Python 3.9 or later",
    )


def _events(engine: Engine, container: str) -> dict[str, dict[str, Any]]:
    """The container's events, past and coming, until it is removed."""
    found = {}
    with engine_errors("read the engine's events"):
        stream = engine.api.events(since=1, filters={"container": container}, decode=True)

        def close() -> None:
            with suppress(OSError, AttributeError):  # the stream has ended by itself
                stream.close()

        timer = threading.Timer(_WAIT_SECONDS, close)
        timer.start()
        try:
            for event in stream:
                found[event["Action"]] = event["Actor"]["Attributes"]
                if event["Action"] == "destroy":
                    break
        finally:
            timer.cancel()
            close()
    return found
