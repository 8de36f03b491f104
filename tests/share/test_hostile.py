"""Each hostile bundle is refused within 2 s of CPU time, by a process with 1 GB of memory."""

import json
import subprocess
import sys

from tests.share.hostile import cases, save
from tests.share.recorded import contents

IMPORTER = """
import json, pathlib, resource, signal, sys
if sys.platform == "linux":
    resource.setrlimit(resource.RLIMIT_AS, (10**9, 10**9))
from orca.api.sharing import Sharing
from orca.base.errors import OrcaError
import orca.share.importing
outcomes = {}
for project in pathlib.Path(sys.argv[1]).glob("*/project"):
    signal.setitimer(signal.ITIMER_PROF, 2)  # kills it after that much CPU time
    try:
        Sharing(project).import_run(project.parent / "run.zip")
    except OrcaError as error:
        outcomes[project.parent.name] = error.message
print(json.dumps(outcomes))
"""


def test_hostile_bundles_are_refused_and_leave_nothing(tmp_path, orca_home):
    expected = {}
    for name, (content, reason) in cases(tmp_path).items():
        folder = tmp_path / name.replace("/", "_")
        (folder / "project").mkdir(parents=True)
        save(folder / "run.zip", content)
        expected[folder.name] = reason
    before = contents(tmp_path).keys()

    outcomes = json.loads(subprocess.check_output([sys.executable, "-c", IMPORTER, tmp_path]))

    assert outcomes.keys() == {name for name, reason in expected.items() if reason}
    for name, message in outcomes.items():
        assert expected[name] in message.partition("is refused")[2], name
        assert message.isprintable()
    written = {path for path in contents(tmp_path).keys() - before if not path.parts[0].startswith("control")}
    assert {path.parts[1:] for path in written} == {("project", ".orca", ".gitignore")}
    assert contents(orca_home) == {}
