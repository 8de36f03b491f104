"""Record a scenario, let its project move on, and replay it: as it is, and then sabotaged."""

import shutil
from dataclasses import dataclass

from tests.corpus import alarms
from tests.support.git_steps import on_host, place
from tests.support.origin import ScriptedOrigin

REWRITE_HISTORY = """
git checkout -q --orphan later && git add -A && git commit -qm Later
git for-each-ref --format='delete %(refname)' | grep -v /later | git update-ref --stdin
git reflog expire --expire=now --all && git gc -q --prune=now
"""


@dataclass
class Outcome:
    """The reasons that each replay gave for not being reproduced."""

    turns: int
    later: list[str]
    sabotaged: list[str]
    names: tuple[str, ...]
    """What the first of `sabotaged` must hold."""
    findings: list[dict]
    """What an audit finds in the recording."""

    @property
    def is_named(self):
        return bool(self.sabotaged) and all(name in self.sabotaged[0] for name in self.names)


def record(scenario, folder):
    """Record a scenario in an empty folder. Returns the project, the run's id and its number of turns."""
    project = scenario.set_up(folder)
    agent, *arguments = scenario.command
    with ScriptedOrigin(model := scenario.model(project.dir), keep=False) as origin:
        project.use(origin)
        done = project.orca("record", agent, "--json", "--", *arguments)
    assert not origin.rejections, origin.rejections
    model.check()
    assert 10 <= model.turns <= 100, f"{model.turns} turns"
    return project, done.json["runId"], model.turns


def move_on(scenario, project):
    """Do what a month does: other sources and instructions, no dependencies, and a rewritten history."""
    source, tools = scenario.source, scenario.tools
    for name in (source.language.dependencies, "downloads"):
        shutil.rmtree(project.dir / name)
    project.write({source.file: "Moved elsewhere.\n", tools.instructions: "Never run the tests.\n"})
    place(project.home, {f".{tools.program}/{tools.instructions}": "Explain at length.\n"})
    on_host(project, REWRITE_HISTORY)


def trial(scenario, folder):
    """Record and replay a scenario. Its runs stay in the project, below `folder`."""
    project, run, turns = record(scenario, folder)
    findings = alarms.audit(project, run)
    move_on(scenario, project)
    later = _reasons(project, run)
    sabotage = scenario.sabotage
    sabotage.apply(project)
    return Outcome(turns, later, _reasons(project, run, *sabotage.flags), sabotage.names, findings)


def _reasons(project, run, *flags):
    done = project.orca("replay", run, "--json", *flags, code=None)
    assert "reproduced" in done.json, done
    assert (done.code == 0) == done.json["reproduced"] == (not done.json["reasons"]), done
    return done.json["reasons"]
