"""A replay in which a tool or the instructions changed is not reproduced, and the first reason says which."""

import pytest

from tests.support.origin import ScriptedOrigin, call, say
from tests.support.project import Project
from tests.support.runs import AGENT, record_agent, record_claude, sh

pytestmark = pytest.mark.docker

RULES = [f"Rule {number}: keep the change small, and say why you made it." for number in range(19)]


def not_reproduced(project, *flags, run="last"):
    result = project.orca("replay", run, "--json", *flags, code=1).json
    assert not result["reproduced"]
    return result["reasons"]


def install(folder, name, text):
    folder.mkdir(exist_ok=True)
    (folder / name).write_text(text)
    (folder / name).chmod(0o755)


def test_a_tool_that_prints_something_else_and_still_exits_0(project, tmp_path):
    tools = tmp_path / "tools"
    install(tools, "checker", "#!/bin/sh\necho 12 passed in 0.31s\n")
    script = [sh(f"{tools}/checker | tee out.txt"), sh("cat out.txt"), say("Done.")]
    record_agent(project, script, "--mount", tools)

    install(tools, "checker", "#!/bin/sh\necho 12 passed in 11.20s\n")
    project.replayed("last", "--ignore-changes", "out.txt")
    for now in ("", "echo error: no licence"):
        install(tools, "checker", f"#!/bin/sh\n{now}\n")
        first, *_, last = not_reproduced(project)
        assert "checker" in first and "12 passed" in first and "record again" in first
        assert last == "the final files differ: out.txt"
    lenient = project.replayed("last", "--lenient", "--ignore-changes", "out.txt")
    assert "--lenient" in lenient["unchecked"][0]


def test_a_member_of_a_pipeline_that_ends_otherwise_or_is_missing_and_prints_the_same(project, tmp_path):
    tools = tmp_path / "tools"
    install(tools, "checker", "#!/bin/sh\nexit 0\n")
    script = [sh(f"yes | head -1; {tools}/checker 2>/dev/null | tail -1"), say("Done.")]
    record_agent(project, script, "--mount", tools)
    install(tools, "checker", "#!/bin/sh\nexit 3\n")
    (reason,) = not_reproduced(project)
    assert reason.startswith("checker in `yes") and "exited with 3, and exited with 0" in reason
    (tools / "checker").unlink()
    first = not_reproduced(project)[0]
    assert first.startswith("checker is missing: ") and "--complete" not in first


def test_a_loop_or_a_background_job_excuses_only_its_own_programs(project, tmp_path):
    install(tools := tmp_path / "tools", "checker", "#!/bin/sh\n")
    check = f"{tools}/checker 2>/dev/null | tail -1"
    commands = [
        f"until test -d /tmp; do sleep 0.1; done; {check}",
        f"echo a | while read name; do {check}; done",
        f"sleep 300 > /dev/null 2>&1 & sleep 0.2; {check}",
    ]
    polling = "for n in 1 2; do [ $FAST ] && break; sleep 0.1; done"
    record_agent(project, [*map(sh, [polling, *commands]), say("Done.")], "--mount", tools)
    (tools / "checker").unlink()
    for command, reason in zip(commands, not_reproduced(project, "--env", "FAST=1"), strict=True):
        assert f"checker in `{command[:20]}" in reason and "did not start" in reason


def test_a_silent_build_that_no_longer_writes_its_ignored_output_is_pointed_out(project):
    project.write({".gitignore": "dist\nlogs\n"})
    build = "mkdir logs; mktemp -p logs > /dev/null; [ $IDLE ] || echo 1 > dist/app.js"
    project.write({"dist/old.js": ""})
    record_agent(project, [sh(build), say("Done.")])
    (said,) = project.replayed("last", "--env", "IDLE=1")["unchecked"]
    assert said.endswith("only the recording changed dist/app.js")


def test_a_background_program_that_starts_only_after_its_shell_has_ended(project):
    job = "mkfifo /tmp/go; { read line < /tmp/go; exec tail -f /dev/null; } > /dev/null 2>&1 &"
    start = "[ $WHEN != {} ] || echo > /tmp/go; sleep 0.5".format
    record_agent(
        project, [sh(f"{job} {start('early')}"), sh(start("late")), say("Done.")], "--env", "WHEN=early"
    )
    project.replayed("last", "--env", "WHEN=late")
    assert "tail in `mkfifo" in not_reproduced(project, "--env", "WHEN=never")[0]


def test_a_bundle_that_is_replayed_where_there_is_no_pytest(project, tmp_path):
    # -S leaves out the system's packages, so the only pytest is the one that is mounted.
    install(tmp_path / "site", "pytest.py", "print('3 passed in 0.02s')")
    flags = "--mount", tmp_path / "site", "--env", f"PYTHONPATH={tmp_path / 'site'}"
    record_agent(project, [sh("python3 -S -m pytest -q 2>&1 | tail -5"), say("Done.")], *flags)
    project.orca("export", "--format", "bundle", "-o", tmp_path / "run.zip")
    first = not_reproduced(Project.under(tmp_path / "elsewhere"), run=tmp_path / "run.zip")[0]
    assert first.startswith("pytest is missing: ") and "--setup" in first and "--complete" in first


def test_an_agent_whose_own_source_changed(project, tmp_path):
    def agent(rules, description="Run a command."):
        source = AGENT.read_text().replace('"stream": STREAM', f'"system": {chr(10).join(rules)!r}')
        install(tmp_path / "src", "agent.py", source.replace("Run a command.", description))

    agent([*RULES, "Never push."])
    with ScriptedOrigin([sh("true"), say("Done.")]) as origin:
        project.use(origin)
        project.orca("record", "--mount", tmp_path / "src", "--", "python3", tmp_path / "src/agent.py", "Go")
    for rules in (["You are a pirate."], [*RULES, "Always push."]):
        agent(rules)
        (reason,) = not_reproduced(project)
        assert reason.startswith("the system prompt differs") and rules[-1] in reason
    agent([*RULES, "Never push."], "Run a command twice.")
    assert not_reproduced(project)[0].startswith("the definition of the tool shell differs")


@pytest.mark.agents
@pytest.mark.parametrize("name", ["CLAUDE.md", "CLAUDE.local.md"])
def test_claudes_instructions_were_given_the_opposite_meaning(project, name):
    project.write({name: "Never push.\n", ".gitignore": "CLAUDE.local.md\n"})
    project.commit()
    record_claude(project, [call("Bash", {"command": "true"}), say("Done.")])
    project.write({name: "Always push.\n"})
    (reason,) = not_reproduced(project, "--in-place", "--ignore-changes", "CLAUDE.md")
    assert reason.startswith("the instructions differ") and "Always push" in reason
