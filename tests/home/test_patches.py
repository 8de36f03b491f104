"""The user's unstaged changes outlive a pre-commit that is killed while it has them parked."""

import pytest

from tests.e2e.faults.test_recovery import killed
from tests.support import agents
from tests.support.git_steps import on_host
from tests.support.homes import contents, save
from tests.support.watch import eventually

pytestmark = [pytest.mark.docker, pytest.mark.heavy]

SLOW_HOOK = """
repos:
  - repo: local
    hooks:
      - {id: slow, name: slow, entry: "sh -c 'touch started; sleep 600'", language: system}
"""
COMMIT = "touch new; git add new; git commit -m New"


@pytest.fixture
def cache(project):
    project.on_path(agents.install("python-project") / "bin")
    project.write({".pre-commit-config.yaml": SLOW_HOOK, "mine": "old\n"})
    project.commit()
    project.write({"mine": "an hour's work\n"})
    on_host(project, "PRE_COMMIT_HOME=../elsewhere pre-commit install")
    return project.home / ".cache/pre-commit"


def assert_parked(project, patch):
    assert (project.dir / "mine").read_text() == "old\n"
    project.git("apply", patch)
    assert (project.dir / "mine").read_text() == "an hour's work\n"


def test_only_new_patches_reach_the_hosts_cache(project, cache):
    save(cache, {"patch1-1": "earlier"})
    others = "cd ~/.cache/pre-commit; echo x | tee patch1-1 patch2-2.py; ln -s README patch3-3"
    script = f"{COMMIT} & until [ -e started ]; do sleep 0.1; done; {others}"
    project.orca("record", "--", "sh", "-c", script)
    files = contents(cache)
    assert files.pop("patch1-1") == b"earlier"
    [patch] = files
    assert_parked(project, cache / patch)


def test_the_next_command_keeps_it_after_a_crash_even_if_the_host_has_no_cache_yet(project, cache):
    killed(project, COMMIT, lambda: eventually((project.dir / "started").exists))
    project.orca("gc")
    [patch] = cache.iterdir()
    assert_parked(project, patch)


def test_no_patch_is_written_through_a_link_in_a_writable_mount(project, tmp_path):
    mounted, elsewhere = tmp_path / "mounted", tmp_path / "elsewhere"
    for folder in (mounted, elsewhere):
        folder.mkdir()
    project.env["XDG_CACHE_HOME"] = str(mounted / "cache")
    project.env["ORCA_HOME"] = str(tmp_path / "orca")
    script = (
        "mkdir -p ~/.cache/pre-commit && echo x > ~/.cache/pre-commit/patch1-1 && "
        f"mkdir {mounted}/cache && ln -s {elsewhere} {mounted}/cache/pre-commit"
    )
    project.orca("record", "--mount", f"{mounted}:rw", "--", "sh", "-c", script)
    assert not list(elsewhere.iterdir())
