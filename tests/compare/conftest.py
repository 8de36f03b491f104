"""One recording for each module: an agent that notes a line, looks at the bug, and gives up."""

from dataclasses import dataclass

import pytest

from tests.compare.models import GIVE_UP, checkpoint_after
from tests.support.origin import ScriptedOrigin
from tests.support.project import Project
from tests.support.runs import CALC, record_agent


@dataclass
class Failure:
    """`seq` is the checkpoint after the first turn."""

    project: Project
    run: str
    seq: int

    def against(self, script, *args, code=0, by_model=False):
        """Run orca with the script as every provider. Returns the result and the origin."""
        with ScriptedOrigin(script, by_model=by_model) as origin:
            self.project.use(origin)
            return self.project.orca(*args, code=code), origin

    def fork(self, script, *flags, **options):
        return self.against(script, "replay", self.run, "--json", "--from", self.seq, *flags, **options)

    def compare(self, script, *flags, code=0):
        models = ("--models", ",".join(script))
        return self.against(script, "compare", self.run, "--from", self.seq, *models, *flags, code=code)


@pytest.fixture(scope="module")
def failure(tmp_path_factory):
    project = Project.under(tmp_path_factory.mktemp("failure"))
    project.write(CALC)
    project.commit()
    run = record_agent(project, GIVE_UP).json["runId"]
    return Failure(project, run, checkpoint_after(project.trace(run), 1))
