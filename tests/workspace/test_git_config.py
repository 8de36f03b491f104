"""What the sandbox gets of the host's git setup, asked of real git with no container."""

import os
import subprocess

import pytest

from orca.workspace.repo import config, hostgit
from orca.workspace.repo.collect import SetupCollector
from orca.workspace.repo.hostgit import Setting
from orca.workspace.repo.repository import Unusable, find_repository
from tests.support.git_steps import place
from tests.workspace.helpers import git, repository, write

HOOK = "#!/bin/sh\nexit 1\n"


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    for name in ("XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "EMAIL", "GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    return write(tmp_path / "home", {".gitconfig": ""})


def collect(folder):
    collector = SetupCollector(folder)
    collector.add(b"", find_repository(folder))
    return collector


def everything(collector):
    setup = collector.setup
    trees = (setup.home, setup.copies, setup.workdir, *setup.repositories.values())
    return b"\n".join(file.data for tree in trees for file in tree.values()).decode()


def inside(collector, name):
    """The values that git in the sandbox finds for a setting."""
    text = collector.setup.home["config"].data + collector.setup.repositories[""]["config"].data
    return git("/", "config", "-f", "-", "-z", "--get-all", name, stdin=text, check=False).split("\0")[:-1]


@pytest.mark.parametrize("value", ["", " a ", 'a "b" \\ c', "a#b;c", "a\nb\tc", "é\udcff", "a  b"])
def test_a_value_and_a_subsection_are_written_as_they_were_read(work, value):
    name = 'diff.a "b".c\\.xfuncname'
    git(repository(work), "config", name, value)
    assert inside(collect(work), name) == [value]


@pytest.mark.parametrize(
    ("url", "public"),
    [
        ("https://token@a.test/x.git?private_token=b", "https://a.test/x.git"),
        ("HTTPS://me:p@ss@a.test/x@1.git", "HTTPS://a.test/x@1.git"),
        ("ssh://git:password@a.test:22/x", "ssh://git@a.test:22/x"),
        ("git@a.test:x.git", "git@a.test:x.git"),
        ("../a#b@c.git", "../a#b@c.git"),
    ],
)
def test_a_url_loses_its_credentials_and_nothing_else(url, public):
    assert config.public_url(url) == public


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("http.https://a.test/.extraheader", "X-Thing: CANARY"),
        ("url.https://me:CANARY@a.test/.insteadof", "https://a.test/"),
        ("lfs.https://me:CANARY@a.test/lfs.access", "basic"),
        ("sendemail.smtppass", "CANARY"),
        ("hub.oauthtoken", "CANARY"),
        ("alias.pr", "!curl -H 'Authorization: Bearer CANARY123' https://a.test"),
        ("alias.pr", "!GH_TOKEN=ghp_CANARY0123456789abcdef gh pr list"),
        ("filter.x.clean", "upload --with ghp_CANARY0123456789abcdef"),
    ],
)
def test_a_credential_stays_out_wherever_it_is_set(name, value):
    kept, _ = config.for_sandbox([Setting(name, value), Setting("interactive.singlekey", "true")])
    assert b"CANARY" not in config.encode(kept) and b"singlekey" in config.encode(kept)
    assert name != "filter.x.clean" or "exit 1" in kept[0].value


def test_each_value_comes_once_and_the_last_one_wins(work, home):
    text = '[x]\nmany = 1\n[includeIf "gitdir:/"]\npath = more\n[x]\none = after\n'
    write(home, {".gitconfig": text, "more": "[x]\nmany = 2\none = included\n"})
    git(repository(work), "config", "x.many", "3")
    collector = collect(work)
    assert (inside(collector, "x.many"), inside(collector, "x.one")[-1]) == (["1", "2", "3"], "after")


def test_a_worktrees_own_config_counts(work):
    git(main := repository(work.parent / "main", {"a": ""}), "worktree", "add", "-qb", "topic", work)
    git(main, "config", "extensions.worktreeConfig", "true")
    git(work, "config", "--worktree", "user.email", "here@example.com")
    place(main, {".git/hooks/pre-commit": HOOK})
    collector = collect(work)
    assert inside(collector, "user.email")[-1] == "here@example.com"
    assert collector.setup.repositories[""]["hooks/pre-commit"] == (HOOK.encode(), "program")


def test_no_identity_is_made_up_for_a_user_who_forbids_that(work, home):
    git(work, "init", "-q")
    assert inside(collect(work), "user.name") == ["orca"]
    write(home, {".gitconfig": "[user]\nuseConfigOnly\n"})
    assert inside(collect(work), "user.name") == []


@pytest.mark.parametrize(
    "arrange",
    [
        "git config include.path ~/private/config",
        "git config includeIf.onbranch:other.path ~/private/config",
        "ln -s ~/private/config link; git config include.path ../link",
        "printf '[include]\\npath = ~/private/config' > near; git config include.path ../near",
        "git config core.excludesFile ~/private/config",
        "git config core.attributesFile ~/private/config",
        "git config commit.template ../home/private/config",
        "git config core.hooksPath ~/private",
        "git config init.templateDir ~/private",
        "git config alias.x '!~/private/script'",
        "rm -r .git/hooks; ln -s ~/private .git/hooks",
        "ln -s ~/private/script .git/hooks/pre-commit",
        "git config http.extraHeader CANARY; ln -s ../config .git/hooks/pre-commit",
        "git config http.extraHeader CANARY; git config core.hooksPath .git",
        "ln -s ~/private link; git config --global core.hooksPath link",
    ],
)
def test_a_project_cannot_name_a_host_file_into_the_sandbox(work, home, arrange):
    place(home, {"private/config": "[a]\nb = CANARY\n", "private/script": "#!/bin/sh\nCANARY\n"})
    subprocess.run(["sh", "-ec", arrange], cwd=repository(work), check=True)
    assert "CANARY" not in everything(collect(work))


def test_what_keeps_commits_right_comes_even_from_a_file_that_only_the_project_names(work, home):
    files = {"id": "[user]\nemail = me@work.test\n", "attributes": "*.key filter=x\n*.txt text\n"}
    place(home, files | {"hooks/pre-commit": HOOK})
    for name, path in (
        ("include.path", "id"),
        ("core.attributesFile", "attributes"),
        ("core.hooksPath", "hooks"),
    ):
        git(repository(work), "config", name, home / path)
    collector = collect(work)
    assert inside(collector, "user.email")[-1] == "me@work.test"
    assert {file.data for file in collector.setup.copies.values()} == {b"*.key filter=x\n", HOOK.encode()}


def test_a_subfolder_gets_the_hooks_that_lie_above_it(work):
    place(work, {".githooks/pre-commit": HOOK, ".githooks/lib.sh": "shared"})
    git(repository(work, {"app/a": ""}), "add", "-A")
    git(work, "config", "core.hooksPath", ".githooks")
    copies = collect(work / "app").setup.copies
    assert {os.path.basename(path): file.kind for path, file in copies.items()} == {
        "pre-commit": "program",
        "lib.sh": "file",
    }


def test_a_git_that_lies_in_the_workdir_is_not_run(work, monkeypatch):
    place(repository(work), {"bin/git": f"#!/bin/sh\ntouch '{work}/ran'\n"})
    monkeypatch.setenv("PATH", f"{work}/bin:bin:{os.environ['PATH']}")
    assert "user@example.com" in everything(collect(work))
    assert not (work / "ran").exists()


def test_an_include_that_never_ends_is_given_up_on(work, monkeypatch):
    git(repository(work), "config", "include.path", "pipe")
    collector = SetupCollector(work)
    os.mkfifo(work / ".git/pipe")
    monkeypatch.setattr(hostgit, "_TIMEOUT", 0.2)
    with pytest.raises(Unusable, match="did not finish"):
        collector.add(b"", find_repository(work))


@pytest.mark.parametrize(
    ("arrange", "edit", "named"),
    [
        ("git config core.hooksPath hooks", "echo >> hooks/pre-commit", ["hooks/pre-commit"]),
        ("git config core.hooksPath hooks", "chmod -x hooks/pre-commit", ["hooks/pre-commit"]),
        ("git config core.hooksPath hooks", "touch hooks/pre-commit; echo >> app.py", []),
        ("git config core.hooksPath new/hooks", "ln -s . new", ["new"]),
        ("git config core.hooksPath .", "echo > post-merge; echo >> app.py", ["post-merge"]),
        ("git config --global core.hooksPath hooks", "echo > hooks/pre-push", ["hooks/pre-push"]),
        ("ln -s ../../check.py .git/hooks/pre-push", "echo >> check.py", ["check.py"]),
        ("ln -s ../../later .git/hooks/pre-push", "echo > later", ["later"]),
        ("git config include.path ../later", "echo > later", ["later"]),
        ("git config filter.x.clean 'python3 check.py'", "echo >> check.py", ["check.py"]),
        ("echo 'grep x app.py' > .git/hooks/pre-commit", "echo >> app.py", []),
        (
            "echo 'pre-commit hook-impl' > .git/hooks/pre-commit",
            "echo >> check.py; echo >> .pre-commit-config.yaml",
            [".pre-commit-config.yaml", "check.py"],
        ),
    ],
)
def test_an_edit_to_what_the_hosts_git_runs_is_noticed(work, arrange, edit, named):
    files = {"app.py": "", "check.py": "", ".pre-commit-config.yaml": "entry: python3 check.py"}
    place(repository(work), files | {"hooks/pre-commit": HOOK})
    subprocess.run(["sh", "-ec", arrange], cwd=work, check=True)
    collector = collect(work)
    subprocess.run(["sh", "-ec", edit], cwd=work, check=True)
    assert collector.host_run.changed() == named


@pytest.mark.parametrize(
    ("clean", "stored"),
    [
        ("tr a-z A-Z | cat", "PLAIN"),
        ("tr a-z A-Z || echo '|'", "PLAIN"),
        ("", "plain"),
        ("false", None),
        ("cat | no-such-program -k 'a|b' | cat", None),
        ('sed "s/^/$VAULT_KEY/"', None),
        ('sed "s/^/$(git config vault.password)/"', None),
    ],
)
def test_a_filter_stores_what_it_does_on_the_host_or_fails(work, clean, stored):
    on_host = [Setting("filter.x.clean", clean), Setting("vault.password", "made-up")]
    settings = config.with_strict_filters(config.for_sandbox(on_host)[0], {"VAULT_KEY": "made-up"})
    write(
        repository(work),
        {".git/config": config.encode(settings), ".gitattributes": "a filter=x", "a": "plain"},
    )
    git(work, "add", "a", check=stored is not None)
    assert git(work, "cat-file", "--filters", ":a", check=False) == (stored or "")
