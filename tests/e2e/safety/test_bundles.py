"""The real program refuses a hostile bundle with 2 s of CPU time, its start included, and 1 GB of memory."""

import sys

import pytest

from tests.share.hostile import cases, save
from tests.share.recorded import contents
from tests.support.project import ORCA

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the memory cap")
KINDS = ("dots", "link", "git bomb", "zip bomb", "alternates", "mounts", "workdir /etc")


def test_each_kind_of_hostile_bundle_is_refused_within_the_caps(project, tmp_path):
    project.program = ("prlimit", "--cpu=2", f"--as={10**9}", *ORCA)
    bundles = cases(tmp_path)
    project.orca("import", save(tmp_path / "run.zip", bundles["control with files"][0]))
    project.orca("gc", "--keep", "0", env=project.env | {"DOCKER_HOST": f"unix://{tmp_path}/none"})
    for kind in KINDS:
        content, reason = bundles[kind]
        path = save(tmp_path / "run.zip", content)
        before = contents(tmp_path)
        assert reason in project.orca("import", path, code=1).err.partition("is refused")[2], kind
        assert contents(tmp_path) == before, kind
