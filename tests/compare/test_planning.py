"""Suite files and flags: what they come to, and what is refused before anything runs."""

import json

import pytest

from orca import Options, Orca, OrcaError
from orca.compare.planning import Planner
from orca.compare.suite import settings_from
from orca.trace.store import Store
from tests.trace.runs import exchange, finish, start

REQUEST = json.dumps({"model": "m", "messages": [{"role": "user", "content": "Hi"}]})
SUITE = """models = ["a", "b"]
repeat = 5
verify = "make test"
protect = "tests/"

[[task]]
name = "naïve"
run = "last"
setup = "make deps"
protect = ["./Makefile"]
"""


def record(folder, **fields):
    writer = start(folder, **fields)
    exchange(writer, REQUEST)
    return finish(writer).name


@pytest.fixture
def run(tmp_path):
    return record(tmp_path)


def grid(folder, names, models=(), repeat=None, **flags):
    planner = Planner(Store(folder), Options(), settings_from(flags, ()), False, lambda log: None, None)
    return planner.grid(names, models, repeat)


@pytest.mark.parametrize("saved", [SUITE, "\ufeff" + SUITE, SUITE.replace("\n", "\r\n")])
def test_a_task_inherits_from_its_suite_and_flags_win(tmp_path, run, saved):
    (tmp_path / "s.toml").write_text(saved, newline="")
    planned = grid(tmp_path, ["s.toml"])
    (task,) = planned.tasks
    assert (task.name, task.run, task.setup, task.verify) == ("naïve", run, "make deps", "make test")
    assert (task.protect, len(planned)) == (("tests/", "/Makefile"), 10)
    flagged = grid(tmp_path, ["s.toml"], ["c, d,", "c"], 1, verify="true")
    assert ([variant.model for variant in flagged.variants], flagged.repeat, flagged.tasks[0].verify) == (
        ["c", "d"],
        1,
        "true",
    )


def test_last_is_never_the_previous_comparisons_fork(tmp_path, run):
    record(tmp_path, parent_run=run, fork_point=0)
    assert grid(tmp_path, ["last"], ["a"]).tasks[0].run == run


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"", r"no \[\[task\]\] table"),
        (b"[[tasks]]\nrun = 'last'", "tasks: there is no such key"),
        (b"[[task]]\nrun = 'last'\nverfy = 'x'", "task 1 verfy: there is no such key"),
        (b"[[task]]\nrun = 'last'\nfrom = '4'", "task 1 from: .* integer"),
        (b"[[task]]\nrun = last", "is not TOML.*line 2"),
        (b"[[task]]\nrun = 'run_000000000000'\nname = 'gone'", "gone: there is no run"),
        (b"[[task]]\nrun = 'lost.orca.zip'", "there is no bundle .*lost.orca.zip"),
        (b"[[task]]\nrun = 'last'\n[[task]]\nrun = 'last'", "2 tasks are called"),
        (SUITE.encode("utf-16"), "is not UTF-8"),
        (b"#" * (2 << 20), "is over 1 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_suite_file_is_refused_with_its_cause(tmp_path, run, text, message):
    (tmp_path / "s.toml").write_bytes(text)
    with pytest.raises(OrcaError) as refusal:
        Orca(tmp_path).compare("s.toml", models=["a"])
    assert refusal.match(message) and not (tmp_path / ".orca/compare").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"models": []}, "no models"),
        ({"repeat": 0}, "--repeat must be"),
        ({"options": Options(sandbox=False)}, "would work in the real project"),
        ({"jobs": 0}, "--jobs must be"),
        ({"verify": " "}, "--verify: it is empty"),
        ({"verify_timeout": 0}, "--verify-timeout: .* greater than 0"),
        ({"protect": ["tests/"]}, "there is none"),
        ({"budget": float("nan")}, "--budget must be"),
        ({"budget": 1}, "--budget cannot hold: unpriced has no known price"),
        ({"options": Options(max_cost=1)}, "--max-cost cannot hold: unpriced"),
    ],
)
def test_flags_that_cannot_work_are_refused(tmp_path, run, arguments, message):
    with pytest.raises(OrcaError, match=message):
        Orca(tmp_path).compare(run, **{"models": ["unpriced"]} | arguments)
