"""Run a scenario with the bare agent, let its project move on, and revive the log that the agent kept."""

from dataclasses import dataclass

from tests.logs.stories import final_files, work_files
from tests.support import agents
from tests.support.bare import run_offline

FAITHFUL_SHARE = 0.8
OLDER = {"sonnet": lambda: agents.claude_bin("claude-old"), "plain": lambda: agents.codex_bin("codex-old")}
"""The scenarios with older models are run, and revived, by an older version of their agent."""
TOO_NEW = {"sonnet-strsim-job", "sonnet-flask-compact"}
"""The older Claude Code writes no line when a job ends, and exits when a request is refused as too long."""


@dataclass
class Revival:
    """`reasons` is empty if orca called it faithful. `differing` names the final files that differ."""

    agent: str
    turns: int
    reasons: list[str]
    differing: list[str]

    def __str__(self):
        verdict = "NOT FAITHFUL" if self.reasons else "FALSELY FAITHFUL" if self.differing else "faithful"
        files = f"other files: {', '.join(self.differing)}" if self.differing else "the same files"
        return "\n    ".join([f"{self.turns:3} turns  {self.agent}: {verdict}, {files}", *self.reasons[:3]])


def move_on(scenario, project):
    """Four commits by the user: what the agent left, then changes to the files that it began with."""
    source, instructions = scenario.source.file, scenario.tools.instructions
    (readme,) = project.dir.glob("README*")
    mark = "#" if source.endswith(".py") else "//"

    def commit(subject):
        project.git("add", "-A")
        project.git("commit", "-q", "--allow-empty", "-m", subject)

    commit("Keep the agent's work")
    project.write({source: f"{mark} The user's heading.\n\n{(project.dir / source).read_text()}"})
    commit("Add a heading")
    project.write({instructions: "Never run the tests.\n", "later.txt": "The user's new file.\n"})
    commit("Change the instructions")
    readme.rename(project.dir / "ABOUT.txt")
    if examples := next(project.dir.glob("example*"), None):
        examples.rename(project.dir / "samples")
    commit("Rename the README and the examples")


def revival(scenario, folder):
    """The project stays below `folder`, with the log in its HOME, and the imported and the revived run."""
    project = scenario.set_up(folder)
    if (older := OLDER.get(scenario.tools.name)) and scenario.name not in TOO_NEW:
        project.on_path(older())
    model = scenario.model(project.dir)
    run_offline(project, model, [scenario.command], own_tmp=True, check=model.check)
    files = work_files(project)
    move_on(scenario, project)
    project.env = {name: value for name, value in project.env.items() if not name.endswith("_API_KEY")}
    (log,) = project.orca("import", "--all", "--json").json["runs"]
    assert not log["skipped"], log["skipped"]
    done = project.orca("revive", log["runId"], "--json", code=None)
    assert done.out and (done.code == 0) == done.json["faithful"] == (not done.json["reasons"]), done
    revived = final_files(project, done.json["runId"])
    differing = sorted({path for path, _ in revived.items() ^ files.items()})
    return Revival(f"{log['agent']} {log['agentVersion']}", log["turns"], done.json["reasons"], differing)


def score(outcomes, total):
    """Print the totals, and return the exit code."""
    faithful = sum(not (each.reasons or each.differing) for each in outcomes)
    falsely = sum(bool(each.differing and not each.reasons) for each in outcomes)
    print(f"\nRevived: {len(outcomes)} of {total}, by {', '.join(sorted({each.agent for each in outcomes}))}")
    print(f"Faithful, with the same final files: {faithful} of {total}")
    print(f"Called faithful, with other files: {falsely}")
    return int(falsely > 0 or len(outcomes) < total or faithful < FAITHFUL_SHARE * total)
