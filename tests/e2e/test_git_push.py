"""--allow-push, with real git and remotes of the test's own: over https, over ssh and in a folder."""

import base64
import subprocess
from urllib.parse import urlsplit

import pytest

from orca.trace.notes import GitRemoteUse
from tests.support.git_steps import git_user, on_host, place, record_steps, tool_outputs
from tests.support.origin import ScriptedOrigin, say
from tests.support.runs import sh
from tests.support.tls import PrivateCA, WebOrigin

pytestmark = pytest.mark.docker

PASSWORD = "CANARY-password"
SSH = '#!/bin/sh\ngrep -q CANARY ~/key || exit 255\nfor last do :; done\nexec sh -c "$last"\n'
"""Stands in for ssh: given the key, it runs the command on this machine."""
COMMIT = "git commit -q --allow-empty -m"


def git_server(root, *, password=PASSWORD):
    """Answers as `git http-backend` does, to a client that has the password."""

    def answer(seen):
        headers = {name.lower(): value for name, value in seen.headers.items()}
        expected = f"Basic {base64.b64encode(f'ada:{password}'.encode()).decode()}"
        if password and headers.get("authorization") != expected:
            return 401, {"WWW-Authenticate": 'Basic realm="git"'}, b""
        env = {
            "GIT_PROJECT_ROOT": str(root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "ada",
            "REQUEST_METHOD": seen.method,
            "PATH_INFO": urlsplit(seen.target).path,
            "QUERY_STRING": urlsplit(seen.target).query,
            "CONTENT_TYPE": headers.get("content-type", ""),
            "HTTP_GIT_PROTOCOL": headers.get("git-protocol", ""),
        }
        output = subprocess.check_output(["git", "http-backend"], input=seen.body, env=env)
        head, _, body = output.partition(b"\r\n\r\n")
        return 200, dict(line.split(": ", 1) for line in head.decode().splitlines()), body

    return answer


def with_remotes(folder, *names):
    project = git_user(folder)
    project.commit()
    for name in names:
        on_host(project, f"git clone -q --bare . ../{name}.git")
    return project


def subjects(project, remote, ref="main"):
    return on_host(project, f"git -C ../{remote}.git log --format=%s {ref}").split()


def all_refs(project):
    return on_host(project, "for each in ../*.git; do git -C $each for-each-ref; done")


STEPS = {
    "https": f"{COMMIT} One; git push -u web main && git status -sb",
    "secret in the URL": "git push -q inline main:inline",
    "ssh": "git tag -am Version v1; git push -q --follow-tags shell main main:extra",
    "delete": "git push shell :extra",
    "dry run": "git push -q --dry-run shell main:never",
    "behind": "git push folder main",
    "pull": "git pull -q --rebase folder main && git log --format=%s && git push -q folder main",
    "declined": "git push folder main:protected",
    "stale lease": "git push -q --force-with-lease=main:HEAD~2 web main",
    "lease": "git push -q --force-with-lease web main",
    "hook": "git push -q web main:wip",
    "not granted": "git push other main",
    "no fetch": "git fetch other",
    "moved": 'git remote set-url folder "$(git remote get-url other)"; git push folder main',
    "inside": "git init -q --bare /tmp/r; git remote set-url other /tmp/r; git push -q other main",
    "search": "git config --list | grep 'CANAR[Y]'; env | grep 'CANAR[Y]'; grep -Rs 'CANAR[Y]' .git ~",
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("push")
    project, ca = with_remotes(folder, "web", "shell", "folder", "other"), PrivateCA(folder)
    place(project.home, {"ssh": SSH, "key": "CANARY-key"})
    place(
        folder, {"folder.git/hooks/update": '#!/bin/sh\n[ $1 != refs/heads/protected ] || ! echo "Not there"'}
    )
    place(project.dir, {".git/hooks/pre-push": "#!/bin/sh\n! grep -q wip || ! echo 'no wip'"})
    with WebOrigin(git_server(folder), ca.server_context("127.0.0.1")) as server:
        address = f"127.0.0.1:{server.port}"
        place(project.home, {".git-credentials": f"https://ada:{PASSWORD}@{address}\n"})
        on_host(
            project,
            f"""
            git config --global credential.helper store
            git config --global http.sslCAInfo {ca.path}
            git config --global core.sshCommand ~/ssh
            git config --global ssh.variant simple
            git config --global url.git@git.test:{folder}/.insteadOf work:
            git config core.sshCommand 'touch ~/ran-on-host; false'
            git remote add web https://{address}/web.git
            git remote add inline https://ada:{PASSWORD}@{address}/web.git
            git remote add shell work:shell.git
            git remote add folder ../folder.git
            git remote add other ../other.git
            cd ../folder.git
            git config user.name Bob; git config user.email bob@git.test
            git update-ref HEAD $(git commit-tree -p HEAD -m Theirs HEAD:)
            """,
        )
        grants = [word for name in ("web", "inline", "shell", "folder") for word in ("--allow-push", name)]
        return record_steps(project, STEPS, *grants)


def test_a_push_reaches_each_kind_of_remote(run):
    assert "main -> main" in run["https"] and run["https"].endswith("## main...web/main\n")
    assert subjects(run.project, "web", "inline") == subjects(run.project, "shell") == ["One", "Start"]
    assert "[deleted]" in run["delete"] and run["dry run"] == "exit 0\n"
    refs = on_host(run.project, "git -C ../shell.git for-each-ref --format='%(refname)'")
    assert refs.split() == ["refs/heads/main", "refs/tags/v1"]


def test_a_push_that_is_behind_is_rejected_until_the_agent_pulls(run):
    assert run["behind"].startswith("exit 1\n") and "(fetch first)" in run["behind"]
    assert run["pull"] == "exit 0\nOne\nTheirs\nStart\n"
    assert subjects(run.project, "folder") == ["One", "Theirs", "Start"]


def test_the_remotes_hooks_the_projects_hook_and_a_lease_have_their_say(run):
    assert "remote: Not there" in run["declined"] and "(hook declined)" in run["declined"]
    assert run["hook"].startswith("exit 1\nno wip\n")
    assert "(stale info)" in run["stale lease"] and run["lease"] == "exit 0\n"
    assert subjects(run.project, "web") == ["One", "Theirs", "Start"]


def test_only_a_granted_remote_is_reached_at_the_url_that_it_began_with(run):
    for step in ("not granted", "no fetch"):
        assert not run[step].startswith("exit 0") and "--allow-push other" in run[step]
    assert "grants only the URL" in run["moved"]
    assert subjects(run.project, "other") == ["Start"]
    assert run["inside"] == "exit 0\n"


def test_credentials_stay_on_the_host_where_the_projects_config_runs_nothing(run):
    assert "CANARY" not in "".join(run.outputs.values())
    assert not [x for x in run.trace.dir.rglob("*") if x.is_file() and b"CANARY" in x.read_bytes()]
    assert not (run.project.home / "ran-on-host").exists()
    assert "without core.sshcommand" in run.done.err


def test_each_push_is_an_event(run):
    told = [note.description for note in run.trace.of(GitRemoteUse)]
    assert told[0] == "pushed refs/heads/main to web"
    assert {
        "pushed refs/heads/extra (deleted) to shell",
        "fetched from folder",
        "failed to push refs/heads/protected to folder",
        "pushed refs/heads/main to web by force",
        "was not allowed to push to other",
    } <= {*told}
    assert told[0] in run.project.orca("show", run.run_id).out


@pytest.fixture
def pushes_undone(run):
    """The remotes lack two of the pushes, so that a repeated one would show. Afterwards they have them."""
    look = "git -C ../folder.git rev-parse HEAD; git -C ../shell.git rev-parse v1"
    head, tag = on_host(run.project, look).split()
    on_host(run.project, "git -C ../folder.git update-ref HEAD HEAD~2; git -C ../shell.git tag -d v1")
    yield
    on_host(run.project, f"git -C ../folder.git update-ref HEAD {head}; git -C ../shell.git tag v1 {tag}")


def test_a_replay_is_reproduced_and_a_fork_is_refused_and_neither_pushes(run, pushes_undone):
    project = run.project
    before = all_refs(project)
    replay = project.trace(project.replayed(run.run_id)["traceRunId"])
    assert {note.source for note in replay.of(GitRemoteUse)} == {"trace", "refused"}
    with ScriptedOrigin([sh(f"{COMMIT} Fork; git push folder main"), say("Done.")]) as origin:
        project.use(origin)
        fork = project.orca("replay", run.run_id, "--model", "claude-sonnet-4-5", "--json").json["forkRunId"]
    assert "only a recording" in tool_outputs(project.trace(fork))[0]
    assert all_refs(project) == before


def test_without_the_grant_a_public_remote_can_be_fetched_but_not_pushed_to(tmp_path):
    project = with_remotes(tmp_path, "web")
    with WebOrigin(git_server(tmp_path, password=None)) as server:
        on_host(project, f"git remote add origin http://127.0.0.1:{server.port}/web.git")
        steps = {"fetch": "git fetch -q; git branch -r", "push": f"{COMMIT} One; git push origin main"}
        run = record_steps(project, steps, "--allow-host", f"127.0.0.1:{server.port}")
    assert run["fetch"] == "exit 0\n  origin/main\n"
    assert run["push"].startswith("exit 128\n") and "--allow-push origin" in run["push"]
    assert "--allow-push origin" in run.done.err
    assert subjects(project, "web") == ["Start"]


def test_a_grant_that_cannot_hold_is_refused_before_the_run(tmp_path):
    project = with_remotes(tmp_path, "shared")
    on_host(project, "git remote add origin ../shared.git; git remote add here ./copy.git")
    for flags, said in (
        (["--allow-push", "orign"], "it has origin"),
        (["--allow-push", "here"], "outside its folder"),
        (["--allow-push", "origin", "--mount", f"{tmp_path}/shared.git:rw"], "can write"),
    ):
        assert said in project.orca("record", *flags, "--", "true", code=2).err
    assert not (project.dir / ".orca/runs").exists()


def test_a_partial_clone_fetches_what_it_lacks_and_pushes(tmp_path):
    project = with_remotes(tmp_path, "remote")
    on_host(
        project,
        f"""
        git config --global user.name Ada; git config --global user.email ada@git.test
        git -C ../remote.git config uploadpack.allowFilter true
        for last in 500 501; do seq $last > a; git add a; git commit -qm $last; done
        git push -q ../remote.git main; mv .git ../first.git
        git clone -q --filter=blob:none file://{tmp_path}/remote.git ../clone; mv ../clone/.git .
        cd ../clone; seq 502 > a; export GIT_DIR=../first.git
        git commit -qm Theirs a; git push -q ../remote.git main
        """,
    )
    steps = {
        "old": "git show HEAD~:a | tail -1",
        "new": f"git pull -q && {COMMIT} Mine && git push -q; tail -1 a",
    }
    run = record_steps(project, steps, "--allow-push", "origin")
    assert (run["old"], run["new"]) == ("exit 0\n500\n", "exit 0\n502\n")
    assert subjects(project, "remote")[:2] == ["Mine", "Theirs"]
