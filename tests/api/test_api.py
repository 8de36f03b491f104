"""The `Orca` class does all that the command line does, and never prints or exits."""

import ast
import inspect
import json
import re
from pathlib import Path

import pytest
import typer

import orca
from orca import Options, Orca, OrcaError, UsageError, cli
from orca.cli.app import app
from tests.report.story import Story

PACKAGE = Path(orca.__file__).parent
METHODS = {name for name, _ in inspect.getmembers(Orca, inspect.isfunction) if not name.startswith("_")}
RENAMED = {"import": "import_run", "image build": "build_image", "adapter check": "check_adapter"}
WITHOUT_METHOD = {"help", "version", "mcp"}  # these speak of the program, and not of a project


def commands(group=None, prefix=""):
    if group is None:
        cli.run(["help"])  # registers them all
        group = typer.main.get_command(app)
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{name} ")
        else:
            yield prefix + name, command


def test_every_command_has_json_and_a_method():
    found = dict(commands())
    assert {"record", "image build", "mcp"} <= found.keys()
    assert [
        name for name, command in found.items() if not any("--json" in p.opts for p in command.params)
    ] == []
    wanted = {RENAMED.get(name, name.replace(" ", "_")) for name in found.keys() - WITHOUT_METHOD}
    assert wanted - METHODS == set()


def test_the_manual_names_the_public_surface():
    manual = (PACKAGE.parent / "docs" / "api.md").read_text()
    assert set(re.findall(r"^\| `(\w+)\(", manual, re.MULTILINE)) == METHODS
    assert [name for name in orca.__all__ if f"`{name}`" not in manual or not getattr(orca, name)] == []


def test_nothing_below_the_command_line_can_print_or_exit():
    banned = {
        "print",
        "input",
        "exit",
        "quit",
        "SystemExit",
        "sys.exit",
        "os._exit",
        "sys.stdout",
        "sys.stderr",
    }
    sources = [path for path in PACKAGE.rglob("*.py") if path.relative_to(PACKAGE).parts[0] != "cli"]
    found = [
        f"{path.relative_to(PACKAGE)}:{node.lineno}"
        for path in sources
        for statement in ast.parse(path.read_text()).body
        if not (isinstance(statement, ast.If) and "__main__" in ast.unparse(statement.test))  # a program
        for node in ast.walk(statement)
        for used in [node.func if isinstance(node, ast.Call) else node]
        if isinstance(node, ast.Call | ast.Attribute) and isinstance(used, ast.Name | ast.Attribute)
        if ast.unparse(used) in banned
    ]
    assert len(sources) > 100 and found == []


def test_methods_return_what_json_prints_in_silence(tmp_path, monkeypatch, capfd):
    story = Story(tmp_path, {"a.txt": "a\n"})
    story.turn("rm a.txt")
    run, api = story.end(), Orca(tmp_path)
    results = {(name,): getattr(api, name)() for name in ("list", "events", "checkpoints", "show", "graph")}
    results |= {("diff",): api.diff(), ("audit",): api.audit(), ("blame", "a.txt"): api.blame(run, "a.txt")}
    assert api.export()["bytes"] == (tmp_path / "trace.html").stat().st_size
    for method in (api.show, api.replay, api.export, api.scrub, api.audit):
        with pytest.raises(OrcaError, match="there is no run"):
            method("run_0123456789ab")
    assert capfd.readouterr() == ("", "")
    monkeypatch.chdir(tmp_path)
    for argv, result in results.items():
        assert cli.run([*argv, "--json"]) == 0
        assert json.loads(capfd.readouterr().out) == result


def test_a_string_is_never_taken_letter_by_letter(tmp_path):
    Story(tmp_path).end()
    api = Orca(tmp_path)
    slips = {
        "match": lambda: api.scrub(match="secret"),
        "ignore_changes": lambda: api.replay(ignore_changes="*.log"),
        "args": lambda: api.record("exec", "true"),
        "paths": lambda: api.diff(paths="a.txt"),
        "models": lambda: api.setup(models="gpt-5"),
        "mount": lambda: Options(mount="/data"),
    }
    for name, slip in slips.items():
        with pytest.raises(UsageError, match=f"^{name} takes a list"):
            slip()


@pytest.mark.parametrize("name", ["cpus", "pids", "timeout", "max_turns", "max_cost"])
def test_no_number_lifts_a_limit(name):
    for value in (-1, float("nan"), float("inf"), *[0] * (name != "max_cost")):
        with pytest.raises(UsageError, match=f"^--{name.replace('_', '-')} must be a number"):
            Options(**{name: value})


@pytest.mark.docker
def test_an_agent_speaks_only_through_the_callbacks(project, capfd):
    heard, logs = [], []
    api = Orca(project.dir, on_output=lambda stream, data: heard.append((stream, data)), on_log=logs.append)
    assert api.record("exec", ["sh", "-c", "echo out; exit 3"])["exitCode"] == 3
    assert heard == [("stdout", b"out\n")] and logs
    assert Orca(project.dir).replay()["exitCode"] == 3
    assert capfd.readouterr() == ("", "")
