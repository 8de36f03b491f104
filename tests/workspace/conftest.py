import json
from contextlib import ExitStack, closing

import pytest

from orca.workspace.snapshots import Snapshotter
from orca.workspace.stage import stage_in_place, stage_scratch


@pytest.fixture
def work(tmp_path):
    folder = tmp_path / "my project"
    folder.mkdir()
    return folder


@pytest.fixture
def snapshotter(work, tmp_path_factory):
    def make(folder=work, cache=False, base=None):
        return Snapshotter(folder, tmp_path_factory.mktemp("run") / "fs", cache=cache, base=base)

    return make


class Runs:
    """Stages a recording as a run does, and then replays of the last one."""

    def __init__(self, new_folder, stack):
        self._new, self._stack = new_folder, stack

    def record(self, folder, **options):
        stage = self._stack.enter_context(
            closing(stage_in_place(folder, self._new("stage"), "run_1", **options))
        )
        self.last, self.workdir = self._new("run"), str(folder)
        stage.save(self.last)
        (self.last / "manifest.json").write_text(json.dumps({"git": stage.git}))
        self.tree = Snapshotter(folder, self.last / "fs", cache=False).take().tree
        return stage

    def replay(self, project, **options):
        stage = stage_scratch(
            self.last, self.tree, self.workdir, self._new("stage"), project=project, **options
        )
        return self._stack.enter_context(closing(stage))


@pytest.fixture
def runs(tmp_path_factory):
    with ExitStack() as stack:
        yield Runs(tmp_path_factory.mktemp, stack)
