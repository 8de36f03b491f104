"""The time that recording adds to one model call, beside what mitmdump adds."""

import json
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from benchmarks.conversation import talking
from benchmarks.pairs import Line
from tests.support.agents import install
from tests.support.watch import eventually

CASES = (
    ("Time added to an exchange (200 kB, 200 events), back to back", "steady", 0, 1),
    ("The same, when the model and the tools each take 30 ms", "steady", 0.03, 1),
    ("Back to back, with nothing in the request seen before", "fresh", 0, None),
)


def lines(folder: Path) -> Iterator[Line]:
    for number, (what, kind, pause, goal) in enumerate(CASES):
        with (
            talking(folder / str(number), kind, turns=40, events=200, pause=pause) as (talk, origin),
            mitmdump(folder, origin) as peer,
        ):
            pairs = []
            for _ in range(5):
                floor = _typical(talk.to(origin))
                ours = _typical(json.loads(talk.project.orca(*talk.recording).out))
                pairs.append((ours - floor, _typical(talk.to(peer)) - floor))
        yield Line(what, "mitmdump, reverse mode, streaming and saving", pairs, goal)


def _typical(measured: list[list[float]]) -> float:
    return median(took for _, took, _ in measured)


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
