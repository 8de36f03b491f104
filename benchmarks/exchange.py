"""The time that recording adds to one model call, beside what mitmdump adds."""

import json
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from benchmarks.conversation import recording, talk_to, talking_project
from benchmarks.pairs import Line
from tests.support.agents import install
from tests.support.watch import eventually

TURNS = 40
KINDS = {
    "steady": ("Time added to an exchange: 200 kB, 200 events", 1.0),
    "fresh": ("The same, if nothing in the request was sent before", None),
}


def lines(folder: Path) -> Iterator[Line]:
    with talking_project(folder, events=200) as (project, origin), mitmdump(folder, origin.url) as peer:
        for kind, (what, goal) in KINDS.items():
            pairs = []
            for _ in range(7):
                floor = _typical(talk_to(project, origin.url, kind, TURNS))
                ours = _typical(json.loads(project.orca(*recording(kind, TURNS)).out))
                pairs.append((ours - floor, _typical(talk_to(project, peer, kind, TURNS)) - floor))
            yield Line(what, "mitmdump, reverse mode, streaming and saving", pairs, goal)


def _typical(measured: list[list[float]]) -> float:
    return median(took for _, took in measured)


@contextmanager
def mitmdump(folder: Path, origin: str) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    command = [install("mitmproxy") / "bin/mitmdump", "-q", "--mode", f"reverse:{origin}@127.0.0.1:{port}"]
    command += ["-w", folder / "flows", "--set", "stream_large_bodies=1", "--set", f"confdir={folder}/mitm"]
    with subprocess.Popen(command) as process:
        try:
            eventually(lambda: _is_open(port))
            yield f"http://127.0.0.1:{port}"
        finally:
            process.terminate()


def _is_open(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
