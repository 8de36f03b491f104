"""What process tracing adds to a test suite and to a build, measured by a program in the sandbox."""

import json
import subprocess
import sys
import tarfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.pairs import Line, project_in
from orca.trace.processes import process_tree
from tests.support.installs import CHECKOUT

ROUNDS = 5
SOURCE = "brotli-1.1.0"
TIMER = """
import json, os, subprocess, sys, time

def cpu():  # of this program's descendants, and of the supervisor, in which the tracing runs
    supervisor = sum(map(int, open("/proc/1/stat").read().split()[13:15])) / os.sysconf("SC_CLK_TCK")
    return supervisor + sum(os.times()[2:4])

began, used = time.perf_counter(), cpu()
subprocess.run(sys.argv[1:], check=True, stdout=sys.stderr)
print(json.dumps([(time.perf_counter() - began) * 1000, (cpu() - used) * 1000]))
"""
MAKEFILE = """
CFLAGS = -Ic/include
brotli: $(patsubst %.c,%.o,$(wildcard c/common/*.c c/dec/*.c c/enc/*.c c/tools/*.c))
\t$(CC) -o $@ $^ -lm
"""


def lines(folder: Path) -> Iterator[Line]:
    project = project_in(folder)
    project.on_path(Path(sys.executable).parent)
    download = [
        "download",
        "-q",
        "--no-deps",
        "--no-binary",
        "brotli",
        SOURCE.replace("-", "=="),
        "-d",
        folder,
    ]
    subprocess.run([sys.executable, "-m", "pip", *download], check=True)
    with tarfile.open(next(folder.glob("*.tar.gz"))) as archive:
        archive.extractall(folder, filter="data")
    next(folder.glob("?rotli-*/c")).rename(project.dir / "c")
    project.write({"Makefile": MAKEFILE})
    tests = [CHECKOUT / "tests/workspace/test_stage.py", "-q", "-p", "no:cacheprovider", "-m", "not docker"]
    workloads = {
        "A test suite that runs git": [sys.executable, "-B", "-m", "pytest", *tests],
        "A C build (brotli)": ["make", "-B"],
    }

    def timed(flag: str, command: list[str | Path]) -> list[float]:
        flags = [flag, "--no-fs", "--no-agent-spans", "--mount", CHECKOUT]
        times = json.loads(project.orca("record", "exec", *flags, "--", "python", "-c", TIMER, *command).out)
        assert (len(process_tree(project.trace())) > 50) == (flag == "--shell")
        return times

    for what, command in workloads.items():
        rounds = [(timed("--shell", command), timed("--no-shell", command)) for _ in range(ROUNDS)]
        for index, label in enumerate((f"{what}, with process tracing", "Its CPU time")):
            yield Line(label, "With `--no-shell`", [(on[index], off[index]) for on, off in rounds], 1.05)
