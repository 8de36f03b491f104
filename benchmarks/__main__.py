"""Run the named benchmarks, or all of them, and print the table of docs/performance.md."""

import os
import sys
import tempfile
from importlib import import_module
from pathlib import Path

NAMES = (
    "start",
    "exchange",
    "first_token",
    "real_agent",
    "snapshots",
    "store",
    "shims",
    "tracing",
    "fast_fork",
    "experiment",
    "long_run",
    "memory",
    "values",
    "listing",
    "logs",
    "viewer",
    "runners",
)


def main(names: list[str]) -> None:
    if unknown := set(names) - set(NAMES):
        sys.exit(f"no benchmark is named {', '.join(unknown)}; there are {', '.join(NAMES)}")
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}, Python {sys.version.split()[0]}\n")
    print("| What | orca | Beside | That | Ratio | Goal |\n|---|--:|---|--:|--:|---|")
    for name in names or NAMES:
        with tempfile.TemporaryDirectory(prefix="orca-bench-") as folder:
            for line in import_module(f"benchmarks.{name}").lines(Path(folder)):
                print(line, flush=True)


main(sys.argv[1:])
