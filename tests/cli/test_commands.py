"""The table of commands: what `--help` lists, and what a command loads."""

import subprocess
import sys

import typer

from orca import cli
from orca.cli.app import app
from orca.cli.commands import TASKS, commands_of, modules_for


def test_help_lists_every_command_once_under_its_task(capsys):
    assert cli.run(["help"]) == 0
    sections = [section.splitlines() for section in capsys.readouterr().out.split("\n\n")[3:]]
    listed = {heading: [row.split()[0] for row in rows] for heading, *rows in sections}
    assert listed == {f"{task}:": commands_of(task) for task in TASKS}
    names = [name for names in listed.values() for name in names]
    assert sorted(names) == sorted(typer.main.get_command(app).commands)


def test_the_table_names_the_module_that_defines_each_command():
    cli.run(["help"])
    for command in app.registered_commands:
        if command.name != "help":
            assert [f"orca.cli.{name}" for name in modules_for(command.name)] == [command.callback.__module__]


def test_a_command_loads_only_its_own_module():
    code = "import sys, orca.cli; orca.cli.run(['version']); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {name for name in modules_for(None) if f"orca.cli.{name}" in loaded} == {"listing"}


def test_help_loads_no_command_beyond_its_flags():
    code = "import sys, orca.cli; orca.cli.run(['--help']); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "orca.cli.auditing" in loaded
    assert not loaded & {"asyncio", "pydantic", "rich", "orca.api", "orca.report", "orca.wire"}
