"""caller.py SCHEDULER CERT FORKS: compare, and print the seconds and the megabytes at each result."""

import json
import sys
import time

import psutil

from orca import Orca

began, figures = None, []


def note(progress):
    global began
    if progress.running and began is None:
        began = time.perf_counter()
    if progress.row:
        figures.append([time.perf_counter() - began, psutil.Process().memory_info().rss / 1e6])


scheduler, cert, forks = sys.argv[1:]
rows = Orca().compare(
    models=["claude-haiku-4-5"], repeat=int(forks), scheduler=scheduler, cert=cert, on_progress=note
)
assert {row["verdict"] for row in rows} == {"pass"}, rows
assert len({Orca().run_dir(row["forkRunId"]) for row in rows}) == int(forks)
print(json.dumps(figures))
