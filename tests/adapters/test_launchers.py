"""An agent that a task runner starts still has its own commands recorded."""

import json
import shutil

import pytest

from orca.trace.commands import shell_commands
from tests.support.origin import ScriptedOrigin, say
from tests.support.runs import AGENT, sh

pytestmark = pytest.mark.docker

FILES = {
    "agent.py": AGENT.read_text(),
    "Makefile": "agent:\n\tpython3 agent.py Go; :\nouter:\n\tnpm start; :\ntest:\n\techo ok; :\n",
    "package.json": json.dumps({"scripts": {"start": "python3 agent.py Go"}}),
}


@pytest.mark.parametrize("command", [["make"], ["npx", "-c", "python3 agent.py Go"], ["make", "outer"]])
def test_the_agents_commands_are_seen_and_not_the_launchers(project, command):
    if command != ["make"] and not shutil.which("npm", path=project.env["PATH"]):
        pytest.skip("needs npm")
    project.write(FILES)
    with ScriptedOrigin([sh("make test"), say("Done.")]) as origin:
        project.use(origin)
        project.orca("record", "generic", "--allow-host", f"{origin.host}:{origin.port}", "--", *command)
    assert [command.text for command in shell_commands(project.trace())] == ["make test"]
