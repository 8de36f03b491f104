"""Records the small agent running named git commands, for a user who has a git setup of their own."""

import subprocess
from dataclasses import dataclass

from orca.report import content
from orca.trace.events import ToolResultEvent
from tests.support.origin import say
from tests.support.project import Done, Project
from tests.support.runs import AGENT, record_agent, sh


def git_user(folder):
    """A project with agent.py in it. The user's system config is `folder/system`."""
    project = Project.under(folder)
    project.env |= {"GIT_CONFIG_SYSTEM": str(folder / "system")}
    project.write({"agent.py": AGENT.read_text()})
    return project


def on_host(project, script):
    """Run a shell script in the project, as the user."""
    done = subprocess.run(["bash", "-ec", script], cwd=project.dir, env=project.env, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode()


def place(folder, files):
    """Create files. One that starts with `#!` is executable."""
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
        (folder / name).chmod(0o755 if text.startswith("#!") else 0o644)


@dataclass
class Steps:
    """A recording. Indexing it by a step's name gives `exit CODE`, a newline and the step's output."""

    project: Project
    done: Done
    outputs: dict

    def __getitem__(self, name):
        return self.outputs[name]

    @property
    def run_id(self):
        return self.done.json["runId"]

    @property
    def trace(self):
        return self.project.trace(self.run_id)


def tool_outputs(trace):
    return [content.output(trace, result) for result in trace.of(ToolResultEvent)]


def record_steps(project, steps, *flags):
    """Record one command for each entry of `steps`."""
    done = record_agent(project, [*map(sh, steps.values()), say("Done.")], *flags)
    outputs = tool_outputs(project.trace(done.json["runId"]))
    return Steps(project, done, dict(zip(steps, outputs, strict=True)))
