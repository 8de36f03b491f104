import os
import subprocess
import sys
from pathlib import Path

import pytest

from orca.base.errors import OrcaError
from orca.workspace.ignored.dependencies import harvest
from orca.workspace.scratch import remove_tree, scratch_folder, sweep
from orca.workspace.stage import check_workdir, stage_in_place
from tests.workspace.helpers import contents, git, repository, write


def source(stage, name):
    return next(mount.source for mount in stage.mounts if mount.target.endswith("/" + name))


def test_home_and_system_folders_are_refused(work, tmp_path, monkeypatch, orca_home):
    monkeypatch.setenv("HOME", str(work))
    for folder in (work, tmp_path, Path("/"), Path("/etc"), orca_home, work / "missing"):
        with pytest.raises(OrcaError):
            check_workdir(folder)
    check_workdir(write(work / "project", {"a": ""}))


def test_only_plausible_secrets_are_named(work, runs):
    lines = [
        "API_KEY=first-secret",
        "PORT=3000",
        "DEBUG=true",
        "NODE_ENV=development",
        "export DB_PASSWORD='two words' # comment",
        'TOKEN="line\\nbreak"',
        "DATABASE_URL=postgres://app:hunter22@db/app",
        "POSTGRES_PASSWORD=postgres",
        "KEY_FILE=/etc/app/key",
        "AUTHOR=Some Body",
        "KEYBOARD=dvorak",
        "VENDOR=a1b2c3d4e5f6a7b8c9d0e1f2",
    ]
    write(work, {".env": "\ufeff" + "\r\n".join(lines), "api/.env.example": "API_KEY=your-key-here"})
    expected = ["first-secret", "two words", "line\nbreak", "hunter22", "a1b2c3d4e5f6a7b8c9d0e1f2"]
    assert runs.record(work).secrets == expected


def test_no_credential_or_program_comes_from_the_projects_config(work, runs, tmp_path):
    repository(work, {"a": ""})
    write(tmp_path, {"private": "canary"})
    for name, value in {
        "remote.origin.url": "https://user:canary@example.com/a.git?token=canary",
        "remote.origin.pushurl": "https://canary@example.com/a.git",
        "remote.other.url": "git@example.com:a.git",
        "branch.main.remote": "https://canary@example.com/a.git",
        "http.extraheader": "Authorization: canary",
        "url.https://canary@example.com/.insteadof": "https://example.com/",
        "core.fsmonitor": "canary",
        "core.excludesfile": str(tmp_path / "private"),
        "user.name": 'A "B" \\ C',
    }.items():
        git(work, "config", name, value)
    private = source(runs.record(work), ".git")
    assert not [
        data for data in (contents(private) | contents(runs.last / "workspace")).values() if b"canary" in data
    ]
    assert git(tmp_path, "config", "-f", private / "config", "remote.other.url") == "git@example.com:a.git\n"
    assert git(tmp_path, "config", "-f", private / "config", "user.name") == 'A "B" \\ C\n'


def gitdir_file(work, other):
    write(work, {".git": f"gitdir: {other}/.git\n"})


def anothers_worktree(work, other):
    git(other, "worktree", "add", "-q", other.parent / "theirs")
    write(work, {".git": (other.parent / "theirs/.git").read_bytes()})


def own_backlink(work, other):
    files = {"gitdir": f"{work}/.git", "commondir": f"{other}/.git", "HEAD": "ref: refs/heads/main"}
    write(write(work, {".git": "gitdir: x/worktrees/w"}) / "x/worktrees/w", files)


def alternates(work, other):
    write(repository(work), {".git/objects/info/alternates": f"{other}/.git/objects\n"})


def commondir(work, other):
    write(repository(work), {".git/commondir": f"{other}/.git\n"})


def linked_objects(work, other):
    remove_tree(repository(work) / ".git/objects")
    (work / ".git/objects").symlink_to(other / ".git/objects")


def piped_config(work, other):
    (repository(work) / ".git/config").unlink()
    os.mkfifo(work / ".git/config")


@pytest.mark.parametrize(
    "plant",
    [gitdir_file, anothers_worktree, own_backlink, alternates, commondir, linked_objects, piped_config],
)
def test_a_planted_dot_git_brings_in_no_other_repository(work, runs, tmp_path, plant):
    plant(work, repository(tmp_path / "other", {"a": "canary"}))
    stage = runs.record(work)
    assert all(mount.source.is_relative_to(stage.scratch) for mount in stage.mounts)
    assert not source(stage, ".git").is_dir() or not os.listdir(source(stage, ".git"))
    assert "no git repository" in stage.warnings[0]


@pytest.mark.parametrize("name", [".git", ".orca"])
def test_a_link_is_never_a_mount_point(work, runs, tmp_path, name):
    (work / name).symlink_to(repository(tmp_path / "other") / ".git")
    with pytest.raises(OrcaError, match=f"{name}"):
        runs.record(work)


def test_a_repository_at_home_or_one_that_ignores_the_folder_does_not_count(
    work, runs, tmp_path, monkeypatch
):
    repository(work, {"a/x": "", ".gitignore": "b/"})
    assert runs.record(write(work / "b", {"x": ""})).git is None
    assert runs.record(work / "a").git == {
        "head": git(work, "rev-parse", "HEAD").strip(),
        "branch": "main",
        "dirty": False,
    }
    monkeypatch.setenv("HOME", str(work))
    assert runs.record(work / "a").git is None


def test_the_last_of_two_recordings_removes_the_mount_point(work, runs):
    repository(work, {"app/a": ""})
    first, second = runs.record(work / "app"), runs.record(work / "app")
    first.close()
    assert (work / "app/.git").is_dir()
    second.close()
    assert not (work / "app/.git").exists()


def test_without_a_sandbox_nothing_is_mounted(work, tmp_path):
    repository(work, {"a": ""})
    write(work, {"a": "dirty", ".env": "TOKEN=abcdefgh"})
    stage = stage_in_place(work, tmp_path, "run", sandboxed=False)
    assert (stage.mounts, stage.finish(), stage.secrets, stage.git["dirty"]) == ([], [], ["abcdefgh"], True)


@pytest.fixture
def installed(work):
    (write(work / ".venv", {"pyvenv.cfg": "", "lib/python3/site-packages/a-1.dist-info/M": "", "bin/x": ""}))
    (work / ".venv/bin/python").symlink_to(os.path.realpath(sys.executable))
    (work / "out").mkdir()
    files = {
        "web/node_modules/m/package.json": "1",
        "vendor/v": "",
        "build/b": "",
        ".gitignore": "vendor\nbuild",
    }
    return write(work, files | {".env": "TOKEN=abcdefgh", ".aws/config": "c"})


def test_an_own_replay_gets_copies_of_what_the_recording_had(installed, runs, tmp_path):
    assert runs.record(installed).programs == [Path(sys.executable).resolve()]
    write(
        installed,
        {"node_modules/later": "", ".env.later": "", ".venv/lib/python3/site-packages/__pycache__/c": ""},
    )
    replay = runs.replay(installed)

    assert replay.warnings == []
    assert " ".join(sorted(os.listdir(replay.folder))) == ".aws .env .gitignore .orca .venv out vendor web"
    assert not (replay.folder / "vendor/v").samefile(installed / "vendor/v")
    assert source(replay, ".env").read_text() == "TOKEN=abcdefgh"
    assert not any(mount.writable for mount in replay.mounts)
    assert (replay.secrets, replay.programs) == (["abcdefgh"], [Path(sys.executable).resolve()])
    replay.close()
    assert not (replay.folder / ".env").exists()


def test_an_own_replay_has_the_recorded_permissions_and_times(work, runs):
    write(work, {"d/a": "1"})
    (work / "d/a").chmod(0o740)
    os.utime(work / "d/a", (1000, 1000))
    runs.record(work)
    write(work, {"d/a": "2"})
    status = (runs.replay(work).folder / "d/a").stat()
    assert (status.st_mode & 0o777, status.st_mtime) == (0o740, 1000)


def test_a_secret_file_that_cannot_be_mounted_is_named(work, runs):
    runs.record(write(work, {"a\n.key": ""}))
    assert "cannot mount this name" in runs.replay(work).warnings[0]


def test_changed_dependencies_are_warned_of(installed, runs):
    runs.record(installed)
    write(
        installed,
        {"web/node_modules/m/package.json": "2", ".venv/lib/python3/site-packages/b-1.dist-info/M": ""},
    )
    changed = [f"{name} has changed since the recording" for name in (".venv", "web/node_modules")]
    assert runs.replay(installed).warnings == changed


def test_links_planted_since_the_recording_are_not_followed(installed, runs, tmp_path):
    runs.record(installed)
    outside = write(tmp_path / "outside", {"file": "TOKEN=canary1", "node_modules/m": "canary"})
    for name, target in {".env": outside / "file", "web": outside, "vendor": outside}.items():
        remove_tree(installed / name)
        (installed / name).symlink_to(target)
    replay = runs.replay(installed)
    assert not [
        data for data in contents(replay.scratch).values() if isinstance(data, bytes) and b"canary" in data
    ]
    assert replay.secrets == []
    assert len(replay.warnings) == 2


def test_a_strangers_run_gets_a_repository_made_from_the_snapshot_and_no_more(installed, runs):
    repository(installed, {"a": "1", "d/b": "2", "d.x": "3"})
    runs.record(installed)
    replay = runs.replay(None)
    assert set(os.listdir(replay.folder)) == {".git", ".gitignore", ".orca", "a", "d", "d.x"}
    assert all(mount.source.is_relative_to(replay.scratch) for mount in replay.mounts)
    assert "made from the snapshot" in replay.warnings[0]
    assert git(replay.folder, f"--git-dir={source(replay, '.git')}", "status", "-sb") == "## main\n"
    git(source(replay, ".git"), "--git-dir=.", "fsck", "--strict")


def test_a_replay_whose_commit_is_gone_says_so(work, runs):
    runs.record(repository(work, {"a": "1"}))
    remove_tree(work / ".git")
    replay = runs.replay(repository(work, {"b": "2"}))
    assert "no longer in the project" in replay.warnings[0]
    assert git(replay.folder, f"--git-dir={source(replay, '.git')}", "ls-files") == "a\n"


def test_a_setup_cache_is_copied_and_never_written(installed, runs, tmp_path):
    cache = tmp_path / "cache"
    cache.mkdir()
    harvest(installed, cache)
    bare = write(tmp_path / "bare", {".gitignore": "vendor\nbuild"})
    recording = runs.record(bare, dependencies=cache)
    assert contents(source(recording, "node_modules")) == {"m/package.json": b"1"}
    assert not source(recording, "vendor").is_relative_to(cache)
    assert set(os.listdir(runs.replay(None, dependencies=cache).folder)) >= {
        ".venv",
        "web",
        "vendor",
        "build",
    }
    recording.close()
    assert set(os.listdir(bare)) == {".gitignore", ".orca"}


def test_off_linux_the_hosts_dependencies_are_covered(installed, runs, monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    stage = runs.record(installed)
    assert [os.listdir(source(stage, name)) for name in (".venv", "node_modules", "vendor")] == [[], [], []]
    assert stage.programs == []
    assert "--setup" in stage.warnings[0]


def test_a_sweep_removes_only_the_folders_of_the_dead():
    script = "import os; from orca.workspace.scratch import *\nwith scratch_folder('dead') as f: os._exit(0)"
    subprocess.run([sys.executable, "-c", script], check=True)
    with scratch_folder("alive") as alive:
        [dead] = sweep(dry_run=True)
        assert dead.name.startswith("dead-") and dead.exists()
        assert sweep() == [dead]
        assert os.listdir(alive.parent) == [alive.name]
    assert not alive.exists()


def test_removal_follows_no_link_and_survives_any_depth(work, tmp_path):
    outside = write(tmp_path / "outside", {"a": "kept"})
    folder = os.open(work, os.O_RDONLY)
    for _ in range(1200):
        os.mkdir("deep", dir_fd=folder)
        parent, folder = folder, os.open("deep", os.O_RDONLY, dir_fd=folder)
        os.close(parent)
    os.symlink(outside, "link", dir_fd=folder)
    os.close(folder)
    remove_tree(work)
    assert not work.exists()
    assert contents(outside) == {"a": b"kept"}
