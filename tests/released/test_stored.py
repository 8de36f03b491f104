"""What a release stored still opens, whole. Never change a bundle here. Their model is scripted."""

import json
import zipfile
from pathlib import Path

import pytest

from orca import Orca
from orca.trace.layout import FORMAT

BUNDLES = [Path(__file__).with_name(f"format-{number}.zip") for number in range(1, FORMAT + 1)]
every_format = pytest.mark.parametrize("bundle", BUNDLES, ids=lambda path: path.stem)


@every_format
def test_a_run_in_a_store_opens_whole(project, bundle):
    with zipfile.ZipFile(bundle) as archive:
        archive.extractall(project.dir / ".orca/runs", [name for name in archive.namelist() if "/" in name])
    trace, orca = project.trace(), Orca(project.dir)
    assert (trace.integrity(), list(trace.problems), len(trace.events)) == ("verified", [], 45)

    requests = [json.loads(trace.body(exchange.request)) for exchange in trace.exchanges()]
    assert [len(request["messages"]) for request in requests] == [1, 3, 5, 7, 9, 11]
    long_output = "exit 0\n" + "".join(f"{number}\n" for number in range(1, 3001))
    assert all(request["messages"][2]["content"][0]["content"] == long_output for request in requests[1:])
    assert "Fixed add()." in trace.body(trace.of("model.response")[-1])
    assert [result.attrs["exit_code"] for result in trace.of("shell.result")] == [0, 0, 1, 0, 0]
    assert "-    return a - b\n+    return a + b\n" in orca.diff()["patch"]


@pytest.mark.docker
@every_format
def test_a_bundle_is_imported_and_reproduced(project, bundle):
    assert project.replayed(bundle, "--strict")["reused"] == 6
