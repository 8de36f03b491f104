"""The user's git settings, hooks and filters in the sandbox, through the command line."""

import shutil
import zipfile
from pathlib import Path

import pytest

from orca.trace.notes import GitHooksChanged
from tests.support.git_steps import git_user, on_host, place, record_steps, tool_outputs
from tests.support.origin import ScriptedOrigin, say
from tests.support.project import Project
from tests.support.runs import sh

pytestmark = pytest.mark.docker

NO_TODO = "#!/bin/sh\nif git diff --cached | grep -q TODO; then echo 'no TODOs, please'; exit 1; fi\n"
HOME = {
    ".gitconfig": """
        [user]
            name = Ada Global
            email = ada@home.test
            signingKey = CANARY0
        [includeIf "hasconfig:remote.*.url:https://**/work/**"]
            path = .gitconfig-work
        [includeIf "gitdir:~/../"]
            path = nowhere
        [includeIf "gitdir/i:MY PROJECT/"]
            path = .gitconfig-folder
        [includeIf "onbranch:release/**"]
            path = .gitconfig-release
        [includeIf "gitdir:/some/other/client/"]
            path = .gitconfig-other
        [alias]
            last = log -1 --format=%s
            shout = "!f() { echo \\"$1\\" | tr a-z A-Z; }; f"
            mine = !~/scripts/mine
            unused = !echo PRIVATE-ALIAS
        [init]
            defaultBranch = trunk
        [commit]
            gpgSign = true
        [credential]
            helper = "!echo password=CANARY1"
        [github]
            token = CANARY2
        [filter "rot13"]
            clean = tr a-z n-za-m
            smudge = tr a-z n-za-m
            required = true
    """,
    ".gitconfig-work": "[user]\nemail = ada@work.test\n",
    ".gitconfig-folder": "[pull]\nrebase = true\n",
    ".gitconfig-release": "[user]\nname = Release Manager\n[core]\nhooksPath = ~/release-hooks\n",
    "release-hooks/pre-commit": NO_TODO.replace("please", "in a release"),
    ".gitconfig-other": "[user]\nemail = CANARY3@other.test\n",
    ".config/git/ignore": "*.scratch\n",
    ".config/git/attributes": "*.vault filter=rot13\n",
    "scripts/mine": "#!/bin/sh\necho my script\n",
    "private.ini": '[default]\naws = CANARY4\n[filter "elsewhere"]\nclean = sed s/CANARY5//\n',
    "id_rsa": "CANARY6\n",
}
ARRANGE = """
    git init -q -b main
    git remote add origin https://ada:CANARY7@git.test/work/app.git
    git config http.extraHeader 'Authorization: Bearer CANARY8'
    git config include.path ~/private.ini
    git config filter.absent.clean no-such-program
    git config filter.piped.clean 'no-such-program | cat'
    printf '%s\\n' 'vault.txt filter=rot13' '*.a filter=absent' '*.b filter=piped' '*.c filter=elsewhere' \\
        > .gitattributes
    echo secret > vault.txt
    git add -A; git commit -qm Start --no-gpg-sign
    ln -s ../../tools/commit-msg .git/hooks/commit-msg
    ln -s ~/id_rsa .git/hooks/post-merge
    git config core.fsmonitor 'touch ~/ran-on-host; false'
"""
STEPS = {
    "identity": "git commit -q --allow-empty -m First; git log -1 --format='%an <%ae> %G?'",
    "branch": "git switch -qc release/1; git config user.name; git switch -q main; git config user.name",
    "settings": "git config pull.rebase; git config merge.conflictStyle; git remote -v",
    "aliases": "git last; git shout hello; git mine",
    "ignored": "touch notes.scratch; git status --short",
    "temp": "git init -q /tmp/t; cd /tmp/t; git commit -q --allow-empty -m x; git log --format='%ae%d'",
    "rejected": "echo TODO > todo; git add todo; git commit -m Dirty",
    "accepted": "echo done > todo; git commit -qam Clean; git last",
    "released": "git switch -q release/1; echo TODO > late; git add late; git commit -qm Late; "
    "echo done > late; git commit -qam Late; git last; git switch -q main",
    "touched": "touch vault.txt; git commit -qam Touched --allow-empty; git cat-file -p HEAD:vault.txt",
    "edited": "echo more >> vault.txt; echo key > x.vault; git add x.vault; git commit -qam Edit; "
    "git cat-file -p HEAD:vault.txt; git cat-file -p HEAD:x.vault",
    **{
        name: f"echo plain > x.{suffix}; git add x.{suffix} 2>/tmp/said; code=$?; rm x.{suffix}; "
        "tail -1 /tmp/said; exit $code"
        for name, suffix in (("absent", "a"), ("piped", "b"), ("elsewhere", "c"))
    },
    "search": "git config --list | grep 'CANAR[Y]'; grep -Rs 'CANAR[Y]' .git ~ /run/orca-git",
    "plant": "echo 'touch ~/ran-on-host' > .git/hooks/pre-commit; git config alias.planted status; "
    "git config --global alias.planted status",
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    project = git_user(folder := tmp_path_factory.mktemp("setup"))
    place(folder, {"system": "[merge]\nconflictStyle = diff3\n"})
    place(project.home, HOME)
    place(project.dir, {"tools/commit-msg": '#!/bin/sh\nsed -i "1s/$/ (checked)/" "$1"\n'})
    on_host(project, ARRANGE)
    place(project.dir, {".git/hooks/pre-commit": NO_TODO})
    return record_steps(project, STEPS)


@pytest.mark.parametrize(
    ("step", "output"),
    [
        ("identity", "Ada Global <ada@work.test> N\n"),
        ("branch", "Release Manager\nAda Global\n"),
        (
            "settings",
            "true\ndiff3\n"
            + "".join(f"origin\thttps://git.test/work/app.git ({x})\n" for x in ("fetch", "push")),
        ),
        ("aliases", "First (checked)\nHELLO\nmy script\n"),
        ("ignored", ""),
        ("temp", "ada@home.test (HEAD -> trunk)\n"),
        ("accepted", "Clean (checked)\n"),
        ("released", "no TODOs, in a release\nLate\n"),
        ("touched", "frperg\n"),
        ("edited", "frperg\nzber\nxrl\n"),
    ],
)
def test_git_does_what_it_does_on_the_host(run, step, output):
    assert run[step] == f"exit 0\n{output}"


def test_a_pre_commit_hook_rejects_a_commit(run):
    assert run["rejected"] == "exit 1\nno TODOs, please\n"


@pytest.mark.parametrize("name", ["absent", "piped", "elsewhere"])
def test_a_filter_that_cannot_run_fails_by_name(run, name):
    assert run[name].startswith("exit 128\n") and f"clean filter '{name}' failed" in run[name]


def test_what_was_left_out_is_said_once(run):
    [line] = [line for line in run.done.err.splitlines() if "goes without" in line]
    assert line.count("unsigned") == 1 and "private.ini" in line


def test_no_credential_or_other_host_file_is_inside_or_stored(run):
    assert "CANARY" not in run["search"]
    assert not [x for x in run.trace.dir.rglob("*") if x.is_file() and b"CANARY" in x.read_bytes()]


def test_nothing_runs_on_the_host_or_reaches_it(run):
    assert not (run.project.home / "ran-on-host").exists()
    assert (run.project.dir / ".git/hooks/pre-commit").read_text() == NO_TODO
    assert "planted" not in on_host(run.project, "git config --list")
    assert "workspace.git_hooks_changed" not in run.done.json["warnings"]


def test_a_replay_and_a_fork_of_it_have_the_setup_of_the_recording(run):
    project = run.project
    (project.home / ".gitconfig").rename(project.home / "aside")
    (project.dir / ".git/hooks/pre-commit").rename(project.home / "hook")
    try:
        replay = project.replayed(run.run_id)["traceRunId"]
        with ScriptedOrigin([sh(f"git shout fork; {STEPS['rejected']}"), say("Done.")]) as origin:
            project.use(origin)
            fork = project.orca("replay", replay, "--model", "claude-sonnet-4-5", "--json").json["forkRunId"]
    finally:
        (project.home / "aside").rename(project.home / ".gitconfig")
        (project.home / "hook").rename(project.dir / ".git/hooks/pre-commit")
    assert tool_outputs(project.trace(fork)) == ["exit 1\nFORK\nno TODOs, please\n"]


def test_a_bundle_holds_none_of_it_and_a_stranger_gets_none(run, tmp_path):
    run.project.orca("export", run.run_id, "--format", "bundle", "-o", bundle := tmp_path / "run.orca")
    with zipfile.ZipFile(bundle) as archive:
        assert not [name for name in archive.namelist() if b"PRIVATE-ALIAS" in archive.read(name)]
    stranger = Project.under(tmp_path / "stranger")
    place(stranger.home, HOME)
    stranger.orca("import", bundle)
    with ScriptedOrigin([sh("git config user.email; git last; ls .git/hooks"), say("Done.")]) as origin:
        stranger.use(origin)
        fork = stranger.orca("replay", run.run_id, "--model", "claude-sonnet-4-5", "--json").json["forkRunId"]
    [output] = tool_outputs(stranger.trace(fork))
    assert "orca@localhost" in output and "'last' is not a git command" in output and "No such file" in output


def test_hooks_in_the_workdir_run_and_replay_and_an_edit_is_named(tmp_path):
    """The layout is husky's: git ignores the folder that `core.hooksPath` names."""
    project = git_user(tmp_path)
    files = {
        ".husky/_/.gitignore": "*",
        ".husky/_/pre-commit": '#!/bin/sh\nsh -e "$(dirname "$0")/../pre-commit"\n',
        ".husky/pre-commit": "sh tools/check.sh\n",
        "tools/check.sh": NO_TODO.partition("\n")[2],
        "shared.gitconfig": "[alias]\nlast = log -1 --format=%s\n",
    }
    place(project.dir, files)
    project.commit()
    on_host(project, "git config core.hooksPath .husky/_; git config include.path ../shared.gitconfig")
    steps = {name: STEPS[name] for name in ("rejected", "accepted")}
    edit = "echo >> tools/check.sh; echo >> shared.gitconfig; echo true > .husky/_/post-merge; echo >> todo"
    run = record_steps(project, steps | {"edit": edit})
    assert (run["rejected"], run["accepted"]) == ("exit 1\nno TODOs, please\n", "exit 0\nClean\n")
    assert "workspace.git_hooks_changed" in run.done.json["warnings"]
    assert "the agent changed .husky/_/post-merge, shared.gitconfig, tools/check.sh" in run.done.err
    assert len(run.trace.of(GitHooksChanged)) == 1
    project.replayed(run.run_id)


def with_tool(folder, program):
    if (found := shutil.which(program)) is None:
        pytest.skip(f"needs {program}")
    project = git_user(folder)
    project.on_path(Path(found).parent)
    project.commit()
    return project


def test_git_crypt_encrypts_and_its_key_is_not_stored(tmp_path):
    project = with_tool(tmp_path, "git-crypt")
    on_host(project, "git-crypt init; echo 'vault filter=git-crypt diff=git-crypt' > .gitattributes")
    run = record_steps(
        project, {"commit": "echo plain > vault; git add -A; git commit -qm Add; git rev-parse HEAD:vault"}
    )
    assert run["commit"] == "exit 0\n" + on_host(project, "git hash-object vault")
    assert "GITCRYPT" in on_host(project, "git cat-file -p $(git hash-object vault) | head -c 9")
    key = (project.dir / ".git/git-crypt/keys/default").read_bytes()
    assert not [path for path in run.trace.dir.rglob("*") if path.is_file() and key in path.read_bytes()]
    project.replayed(run.run_id)


def test_lfs_objects_go_in_come_back_and_are_pushed(tmp_path):
    project = with_tool(tmp_path, "git-lfs")
    on_host(
        project,
        "git lfs install; git lfs track '*.bin'; echo old > old.bin; git add -A; git commit -qm Old;"
        f"git init -q --bare -b main ../remote.git; git remote add origin file://{tmp_path}/remote.git",
    )
    steps = {
        "read": "rm old.bin; git checkout -q old.bin; cat old.bin",
        "write": "echo new > new.bin; git add -A; git commit -qm New; git show HEAD:new.bin | head -c 7",
        "push": "git push -q origin main",
        "later": "echo later > later.bin; git add -A; git commit -qm Later",
    }
    run = record_steps(project, steps, "--allow-push", "origin")
    assert [run["read"], run["write"], run["push"]] == ["exit 0\nold\n", "exit 0\nversion", "exit 0\n"]
    stored = {path.read_text() for path in (project.dir / ".git/lfs/objects").glob("*/*/*")}
    assert stored == {"old\n", "new\n", "later\n"}
    clone = f"git clone -q file://{tmp_path}/remote.git ../clone; cat ../clone/*.bin"
    assert on_host(project, clone) == "new\nold\n"
    project.replayed(run.run_id)
