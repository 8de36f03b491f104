"""Saved rows: when they are taken up again, and what scrub and gc do to them."""

import json

import pytest

from orca import Orca
from orca.base.options import Options
from orca.compare import conditions
from orca.compare.conditions import Conditions
from orca.compare.jobs import Grid, Task, Variant
from orca.compare.results import open_results
from orca.redact.redactor import Redactor
from orca.trace.store import Store
from orca.trace.writer import TraceWriter
from tests.compare.models import row

PARENT, FORK = "run_0123456789ab", "run_0123456789ac"
MODELS = ["claude-x", "gpt-x"]
GRID = Grid([Task(name="t", run=PARENT, from_seq=1)], [*map(Variant.of_model, MODELS)])


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path)
    for run in (PARENT, FORK):
        writer = TraceWriter(
            store, Redactor(), run_id=run, adapter={"id": "exec"}, argv=["x"], cwd="/w", env={}
        )
        writer.seal(0)
    return store


def save(store, rows, **options):
    with open_results(store, GRID, Conditions(store, GRID, Options(**options))) as results:
        for made in rows:
            results.add(made)
        return results.path


def resumed(store, **options):
    with open_results(store, GRID, Conditions(store, GRID, Options(**options)), resume=True) as results:
        assert results.outdated + len(results) == 2
        return [made["model"] for made in results.rows()]


def test_resume_keeps_only_the_rows_that_would_be_made_the_same_way(store, monkeypatch):
    monkeypatch.setenv("MODE", "fast")
    save(store, map(row, MODELS), env=["MODE", "API_TOKEN=old"])
    same = {"env": ["API_TOKEN=renewed", "MODE=fast"]}
    assert resumed(store, **same) == MODELS
    assert resumed(store, **same, upstream_openai="http://localhost:1") == ["claude-x"]
    assert resumed(store, **same, timeout=5) == resumed(store, **same, image="host") == []
    monkeypatch.setenv("MODE", "slow")
    assert resumed(store, env=["MODE", "API_TOKEN=old"]) == []


def test_resume_notices_a_tag_that_has_moved(store, monkeypatch):
    monkeypatch.setattr(conditions, "id_of", lambda name: "sha256:new")
    save(store, [row("claude-x", image="sha256:old"), row("gpt-x", image="sha256:new")], image="tools")
    assert resumed(store, image="tools") == ["gpt-x"]


def test_a_comparison_that_got_nowhere_does_not_hide_an_earlier_one(store):
    save(store, map(row, MODELS))
    save(store, [])
    assert resumed(store) == MODELS


@pytest.mark.parametrize("run", [PARENT, FORK])
def test_scrub_reaches_the_saved_rows(store, run):
    quoting = row("gpt-x", forkRunId=FORK, protectedEdits=["tests/acme.py"], stopped="acme")
    path = save(store, [row("claude-x", "error", forkRunId=FORK, error="no acme here"), quoting])
    orca = Orca(store.project)
    orca.scrub(run, match=["acme"], dry_run=True)
    assert path.read_text().count("acme") == 3
    with open_results(store, GRID, resume=True):
        assert not orca.scrub(run, match=["acme"])["clean"]
    assert orca.scrub(run, match=["acme"])["clean"] and "acme" not in path.read_text()
    assert [json.loads(line)["verdict"] for line in path.read_text().splitlines()] == ["error", "pass"]


def test_gc_takes_quotes_with_their_fork_and_rows_with_their_parent(store, monkeypatch):
    monkeypatch.setattr("orca.runtime.sweep.sweep_containers", lambda dry_run: [])
    lost = row("gpt-x", forkRunId="run_ffffffffffff", protectedEdits=["acme.py"])
    path = save(store, [row("claude-x", forkRunId=FORK, protectedEdits=["kept.py"]), lost])
    Orca(store.project).gc()
    assert "kept.py" in path.read_text() and "acme" not in path.read_text()
    assert resumed(store) == MODELS
    Orca(store.project).gc(keep=0)
    assert not path.exists()
