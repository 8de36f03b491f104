"""The driver and its results file, over a backend that only hands out rows."""

import asyncio
import tracemalloc

import pytest

from orca import OrcaError
from orca.compare.driver import BackendLost, drive
from orca.compare.jobs import Grid, Task, Variant
from orca.compare.results import open_results
from orca.trace.store import Store
from tests.compare.models import row

TASK = Task(name="t", run="run_0123456789ab", from_seq=1)


class Rows:
    """A backend whose rows have the given fields, by model."""

    def __init__(self, slots=1, **fields):
        self.slots, self.fields, self.ran, self.now, self.most = slots, fields, 0, 0, 0

    async def baseline(self, task):
        return "fail"

    async def run(self, job):
        self.ran, self.now = self.ran + 1, self.now + 1
        self.most = max(self.most, self.now)
        await asyncio.sleep(0)
        self.now -= 1
        return row(
            job.variant.name, task=job.task.name, repeat=job.repeat, **self.fields.get(job.variant.name, {})
        )


async def compare(folder, backend, models="ab", repeat=3, resume=False, budget=None, task=TASK):
    said = []
    with open_results(
        Store(folder), Grid([task], [*map(Variant.of_model, models)], repeat), resume=resume
    ) as results:
        await drive(results, backend, said.append, lambda progress: None, budget)
        return results.rows(), said


async def test_each_fork_runs_once_and_no_more_than_the_slots_at_a_time(tmp_path):
    rows, _ = await compare(tmp_path, backend := Rows(slots=4))
    assert [(r["model"], r["repeat"]) for r in rows] == [(m, n) for m in "ab" for n in (1, 2, 3)]
    assert (backend.ran, backend.most) == (6, 4)


async def test_a_new_slot_is_used_before_any_fork_has_ended(tmp_path):
    backend, both = Rows(slots=1), asyncio.Barrier(2)
    quick = backend.run

    async def run(job):
        backend.slots = 2
        await both.wait()
        return await quick(job)

    backend.run = run
    rows, _ = await compare(tmp_path, backend, repeat=1)
    assert len(rows) == 2


async def test_a_backend_that_is_lost_in_a_baseline_ends_the_comparison(tmp_path):
    async def baseline(task):
        raise BackendLost("it has gone")

    backend = Rows()
    backend.baseline = baseline
    with pytest.raises(BackendLost):
        await compare(tmp_path, backend)
    assert not backend.ran


async def test_resume_runs_what_is_missing_or_torn_or_was_an_error(tmp_path):
    await compare(tmp_path, Rows(a={"verdict": "error"}))
    (path,) = (tmp_path / ".orca/compare").iterdir()
    path.write_bytes(path.read_bytes()[:-9])
    rows, _ = await compare(tmp_path, backend := Rows(), "abc", resume=True)
    assert backend.ran == 3 + 1 + 3 and [r["verdict"] for r in rows] == ["pass"] * 9
    assert (await compare(tmp_path, backend := Rows(), "abc", resume=True))[0] == rows and not backend.ran


async def test_results_of_another_check_are_not_resumed(tmp_path):
    await compare(tmp_path, Rows())
    stricter = Task(name=TASK.name, run=TASK.run, from_seq=1, verify="make test")
    await compare(tmp_path, backend := Rows(), resume=True, task=stricter)
    assert backend.ran == 6


async def test_a_budget_counts_earlier_spending_and_treats_the_models_alike(tmp_path):
    rows, said = await compare(tmp_path, Rows(), budget=1)
    assert [r["model"] for r in rows] == ["a", "b"] and "4 of 6 forks were not started" in said[0].message
    assert len((await compare(tmp_path, Rows(), budget=2, resume=True))[0]) == 4


async def test_a_budget_stops_at_a_cost_that_is_unknown(tmp_path):
    rows, said = await compare(tmp_path, Rows(a={"cost": None}), budget=100)
    assert len(rows) == 1 and "--budget cannot hold" in said[0].message


def test_a_comparison_that_is_running_cannot_be_resumed(tmp_path):
    store, grid = Store(tmp_path), Grid([TASK], [Variant.of_model("a")])
    with open_results(store, grid), pytest.raises(OrcaError, match="still running"):
        open_results(store, grid, resume=True).__enter__()


async def test_rows_do_not_pile_up_in_memory(tmp_path):
    heavy = Rows(slots=8)
    light = heavy.run

    async def run(job):
        return await light(job) | {"stopped": str(job.repeat) * 4000}

    heavy.run = run
    with open_results(Store(tmp_path), Grid([TASK], [Variant.of_model("a")], 1000)) as results:
        tracemalloc.start()
        try:
            await drive(results, heavy, print, lambda progress: None)
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        assert len(results) == 1000 and peak < results.path.stat().st_size / 10
