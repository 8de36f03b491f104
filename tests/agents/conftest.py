import pytest

from orca.report.usage import usage
from tests.support import agents
from tests.support.origin import ScriptedOrigin
from tests.support.runs import CALC
from tests.support.schemas import check_trace


@pytest.fixture
def calc(project):
    """A repository with a failing check."""
    project.write(CALC | {".gitignore": "__pycache__/\n"})
    project.commit()
    return project


@pytest.fixture
def record(calc):
    """Record a real program from its pinned environment. The origin is gone when this returns."""

    def record(pins, script, *arguments):
        binaries = {"claude": agents.claude_bin, "codex": agents.codex_bin}
        calc.on_path(binaries[pins]() if pins in binaries else agents.install(pins) / "bin")
        with ScriptedOrigin(script) as origin:
            calc.use(origin)
            only_the_origin = ["--allow-host", f"{origin.host}:{origin.port}"]  # many would send telemetry
            done = calc.orca("record", "--json", *only_the_origin, *arguments)
        assert not origin.rejections, done
        trace = calc.trace(done.json["runId"])
        check_trace(trace.dir)
        assert trace.exchanges(), done
        if pins in binaries:
            assert not usage(trace, {})["unpriced"]
        return trace

    return record
