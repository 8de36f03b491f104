"""The commits, stashes and tags of a replay have their recorded ids."""

import shutil
import time

import pytest

from tests.support.git_steps import git_user, place, record_steps, tool_outputs
from tests.support.origin import ScriptedOrigin, say
from tests.support.runs import sh

pytestmark = pytest.mark.docker

OLD = "1500000000"
FROM_PYTHON = (
    "import subprocess; subprocess.run(['/usr/bin/git', 'commit', '--allow-empty', '-qm', 'Py'], env={})"
)
DATES = "git log -1 --format='%H %at %ct'"
STEPS = {
    "commit": f"echo 1 > a && git add a && git commit -qm A && {DATES}",
    "old": f"git switch -qc side @~ && touch b && git add b && git commit -qm B --date=@{OLD} && {DATES}",
    "amend": f"git -c core.abbrev=9 -C . commit -q --amend -m B2 && {DATES}",
    "rebase": f"git rebase -q main && {DATES}",
    "merge": f"git switch -q main && git merge -q --no-ff -m M side && {DATES}",
    "stash": "echo 3 >> a && git stash -q && git rev-parse stash",
    "tag": "git tag -a v1 -m One && git rev-parse v1",
    "alias": f"git -c alias.ci=commit ci -q --allow-empty -m Alias && {DATES}",
    "program": f'python3 -c "{FROM_PYTHON}" && {DATES}',
    "given": f"GIT_COMMITTER_DATE='@{OLD} +0000' git commit -q --allow-empty -m Given && {DATES}",
    "elsewhere": "git clone -q . /tmp/c && cd /tmp/c && git config user.name A && git config user.email a@b"
    f" && git revert --no-edit origin/side >/dev/null && {DATES}",
}


def dates(output):
    return [int(word) for word in output.split()[-2:]]


def wait_for_next_second():
    time.sleep(1 - time.time() % 1)


def test_a_replay_and_a_forks_prefix_make_the_recorded_commits(tmp_path):
    project = git_user(tmp_path)
    project.commit()
    began = int(time.time())
    steps = record_steps(project, STEPS)
    assert all(output.startswith("exit 0\n") for output in steps.outputs.values()), steps.outputs
    now = range(began, int(time.time()) + 1)
    for name in ("commit", "merge", "alias", "program", "elsewhere"):
        assert all(date in now for date in dates(steps[name]))
    for name in ("old", "amend", "rebase"):
        assert dates(steps[name])[0] == int(OLD) and dates(steps[name])[1] in now
    assert dates(steps["given"])[1] == int(OLD)

    wait_for_next_second()
    replay = project.replayed(steps.run_id)["traceRunId"]
    assert tool_outputs(project.trace(replay)) == list(steps.outputs.values())

    began = int(time.time())
    script = [sh("unused"), sh(f"git commit -q --allow-empty -m Live && {DATES}"), say("Done.")]
    with ScriptedOrigin(script) as origin:
        project.use(origin)
        seq = steps.trace.exchanges()[1].request.seq
        fork = project.orca("replay", steps.run_id, "--from", seq, "--json").json["forkRunId"]
    prefix, live = tool_outputs(project.trace(fork))
    assert prefix == steps["commit"] and min(dates(live)) >= began


@pytest.mark.parametrize("flags", [(), ("--no-sandbox",)])
def test_a_git_from_outside_the_system_is_given_its_dates_too(tmp_path, flags):
    project = git_user(tmp_path)
    place(tmp_path / "tools", {"git": f'#!/bin/sh\nexec {shutil.which("git")} "$@"\n'})
    project.on_path(tmp_path / "tools")
    project.commit()
    commit = "git log -1 --format='%H %at %ct' $(git commit-tree -m A 'HEAD^{tree}')"
    steps = record_steps(project, {"commit": commit}, *flags)
    wait_for_next_second()
    replay = project.replayed(steps.run_id, *flags, *(["--in-place"] if flags else []))["traceRunId"]
    assert tool_outputs(project.trace(replay)) == [steps["commit"]] and dates(steps["commit"])[0] > int(OLD)
