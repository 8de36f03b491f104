"""The sandbox's flags, from the command line to the engine."""

import pytest

from orca.trace.processes import tracing_gap
from tests.runtime.second_engine import second_engine
from tests.support.origin import say
from tests.support.runs import record_agent, sh

pytestmark = pytest.mark.docker


def test_limits_hold_and_a_replay_keeps_them(project):
    flags = ["--memory", "200m", "--pids", "64", "--cpus", "0.9", "--disk", "2m"]
    script = "head -c 3000000 /dev/zero > /tmp/big; wc -c < /tmp/big; python3 -c 'b\"x\" * (400 << 20)'"
    done = project.orca("record", "exec", *flags, "--", "sh", "-c", script, code=137)
    assert int(done.out) == 2 << 20 and "memory" in done.err
    replay = project.trace(project.replayed()["traceRunId"])
    assert replay.run_start.attrs["limits"] == {"memory": 200 << 20, "pids": 64, "cpus": 0.9, "disk": 2 << 20}


def test_a_run_is_recorded_and_replayed_under_gvisor(project):
    with second_engine() as project.env["DOCKER_HOST"]:
        script = [sh("dmesg | grep -om1 gVisor > kernel.txt"), say("Done.")]
        done = record_agent(project, script, "--runtime", "runsc", code=None)
        if "failed to create" in done.err:
            pytest.skip(f"runsc does not start here: {done.err}")
        assert project.trace(project.replayed()["traceRunId"]).run_start.attrs["runtime"] == "runsc"
    assert (project.dir / "kernel.txt").read_text() == "gVisor\n"
    assert "gVisor" in tracing_gap(project.trace(done.json["runId"]))


def test_what_a_replay_reports_counts_against_the_disk_limit(project):
    code = """
import os, subprocess, time
if "FLOOD" in os.environ:
    for _ in range(40):
        subprocess.run(["sh", "-c", ": " + "word " * 20_000])
    time.sleep(100)
"""
    project.orca("record", "exec", "--", "python3", "-c", code)
    done = project.orca("replay", "--env", "FLOOD=1", "--disk", "1m", code=125)
    assert "more than the disk limit" in done.err
