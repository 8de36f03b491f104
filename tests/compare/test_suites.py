"""What a suite's variants, repos and hidden files come to, and what is refused. No container starts."""

import pytest

from orca import Orca, OrcaError
from orca.replay.stored_run import StoredRun
from orca.trace.store import Store
from tests.compare.test_planning import grid, record

TASK = '[[task]]\nrepo = "."\nagent = "claude"\nprompt = "Fix it"\n'
CHECKED = f'verify = "true"\n{TASK}'
VARIANT = f'{TASK}[[variant]]\nname = "v"\n'


def starting_files(project, suite):
    project.write({"s.toml": suite})
    (task,) = grid(project.dir, ["s.toml"]).tasks
    run = StoredRun.open(Store(project.dir).resolve(task.run))
    return task, {path: run.shadow.blob(blob).decode() for path, _, blob in run.shadow.files(run.trees[0])}


def test_a_repo_is_taken_as_it_is_or_at_a_commit_and_without_its_hidden_files(project):
    project.write({"a.py": "old", "tests/t.py": "old test", ".gitignore": "*.log"})
    project.commit()
    project.write({"a.py": "new", "tests/t.py": "new test", "x.log": "", ".env": "TOKEN=abcdefgh"})
    task, now = starting_files(project, f'{CHECKED}hidden = ["tests"]')
    assert now == {".gitignore": "*.log", "a.py": "new"}
    assert task.hidden == (("tests/t.py", b"new test", False),)
    earlier, then = starting_files(project, f'{CHECKED}hidden = ["tests"]\ncommit = "HEAD"')
    assert then == {".gitignore": "*.log", "a.py": "old", "tests/t.py": "old test"}
    assert starting_files(project, f'{CHECKED}hidden = ["tests"]')[0].run == task.run != earlier.run


def test_starting_files_are_never_last_and_do_not_replay(project):
    run = record(project.dir)
    task, _ = starting_files(project, TASK)
    assert Store(project.dir).resolve("last").name == grid(project.dir, [], ["a"]).tasks[0].run == run
    with pytest.raises(OrcaError, match="only the starting files"):
        Orca(project.dir).replay(task.run)


@pytest.mark.parametrize("table", ['with = { "CLAUDE.md" = "b.md" }', "[variant.with]\nCLAUDE.md = 'b.md'"])
def test_models_come_first_and_a_file_name_needs_no_quotes(project, table):
    project.write({"b.md": "Be brief.", "s.toml": f'models = ["m"]\n{VARIANT}{table}'})
    short, long = grid(project.dir, ["s.toml"]).variants
    assert (short.name, short.model, long.files) == ("m", "m", (("CLAUDE.md", b"Be brief.", False),))


@pytest.mark.parametrize(
    ("suite", "message"),
    [
        (f"{VARIANT}modle = 'x'", "variant 1 modle: there is no such key"),
        (
            f"{VARIANT}with = {{ 'CLAUDE.md' = 'lost.md' }}",
            "variant v: with CLAUDE.md: there is no file lost.md",
        ),
        (f"{VARIANT}with = {{ '../x' = 'a.py' }}", "outside the workdir"),
        (f"{VARIANT}with = {{ '/etc/x' = 'a.py' }}", "outside the workdir"),
        (f"{VARIANT}with = {{ 'out/x' = 'a.py' }}", "out is a link"),
        (f"{VARIANT}agent = 'cluade'", "cluade"),
        (f"{VARIANT}agent = 'aider'", "does not know how to give aider a task"),
        (f"{VARIANT}[[variant]]\nname = 'v'", "2 variants are called v"),
        (f"{TASK}[variant]\nname = 'v'", r"as a \[\[variant\]\] table"),
        (f"{CHECKED}hidden = ['lost.py']", "hidden lost.py: there is no file"),
        (f"{CHECKED}hidden = {{ '.git/config' = 'a.py' }}", "no part of a run's files"),
        (f"{TASK}hidden = ['a.py']", "`hidden` files are for a check"),
        (f"{TASK}commit = 'HEAD'", "is in no git repository"),
        (f"{TASK}from = 3", "`from` needs a recording"),
        (f"models = ['m']\n{TASK}run = 'last'", "both `run` and `repo`"),
        (TASK.replace('"."', '"lost"'), "there is no folder .*lost"),
        (TASK.replace('prompt = "Fix it"', ""), "task 1: it has no `prompt`"),
    ],
    ids=lambda value: "" if "\n" in value else value,
)
def test_a_suite_that_cannot_work_is_refused(project, suite, message):
    project.write({"a.py": "", "s.toml": suite})
    (project.dir / "out").symlink_to(project.home)
    with pytest.raises(OrcaError, match=message):
        Orca(project.dir).compare("s.toml")
    assert not (project.dir / ".orca/compare").exists()


def test_the_command_refuses_before_it_looks_for_an_engine(project):
    project.write({"a.py": "", "s.toml": f"{VARIANT}with = {{ '../x' = 'a.py' }}"})
    project.env["DOCKER_HOST"] = f"unix://{project.home}/no-engine.sock"
    assert "outside the workdir" in project.orca("compare", "s.toml", code=2).err
