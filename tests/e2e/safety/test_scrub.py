"""A scrubbed run still replays, and its bundle no longer holds the text."""

import pytest

from orca.workspace.snapshot_store import SnapshotStore
from tests.support.origin import say
from tests.support.project import Project
from tests.support.runs import record_agent, sh
from tests.support.schemas import check_trace

pytestmark = pytest.mark.docker
NAME = "Acme Bank"
MATCH = f"{NAME},Zoë"


def holds_the_name(trace):
    """Whether its events do, and whether its snapshots do."""
    shadow = SnapshotStore(trace.dir / "fs")
    blobs = (shadow.blob(oid) for tree in trace.trees() for _, _, oid in shadow.files(tree))
    in_events = any("Acme" in f"{trace.manifest}{e.attrs}{trace.payload(e)}" for e in trace.events)
    return in_events, any(b"Acme" in blob for blob in blobs)


def test_a_scrubbed_run_is_still_reproduced_and_still_the_users_own(project, tmp_path):
    project.write({"customers.txt": f"1 {NAME}, ask for Zoë\n"})
    project.commit()
    script = [sh("cat customers.txt"), sh(f"echo 'Dear {NAME}' > invoice.txt"), say(f"Billed {NAME}.")]
    record_agent(project, script, task=f"Bill {NAME} and tell Zoë")
    assert holds_the_name(project.trace()) == (True, True)

    assert not project.orca("scrub", "--match", MATCH, "--json").json["clean"]
    assert holds_the_name(check_trace(project.trace().dir)) == (False, True)
    assert project.trace(project.replayed()["traceRunId"]).run_start.attrs["trusted"]

    scrubbed = project.orca("scrub", "--match", MATCH, "--rewrite-fs", "--json").json
    assert (scrubbed["fsRemaining"], len(scrubbed["relatives"]), scrubbed["clean"]) == (0, 1, False)
    project.orca("export", "--format", "bundle", "-o", tmp_path / "run.zip")
    other = Project.under(tmp_path / "other")
    result = other.replayed(tmp_path / "run.zip", "--strict")
    assert holds_the_name(other.trace(result["runId"])) == (False, False)
