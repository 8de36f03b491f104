"""The rules for masking keys, merging memory and keeping setups. No agent runs here."""

import shutil

import pytest

from orca.adapters.claude import CLAUDE
from orca.adapters.claude_extras import project_name
from orca.adapters.extras import Memory
from orca.home.agent_home import AgentHome
from orca.home.bring_back import bring_back, merged
from orca.home.saved import SavedSetups
from orca.home.secrets import MASK, masked
from orca.home.setup import File, Setup, collect_setup
from orca.run import launch
from orca.workspace.scratch import scratch_folder
from tests.support.homes import GITHUB_TOKEN, hook, save


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        (f"gh auth login --with-token <<< {GITHUB_TOKEN}", GITHUB_TOKEN),
        ('PAGER_TOKEN="0a1b2c3d4e5f60718293"', "0a1b2c3d4e5f60718293"),
        ("curl -H 'Authorization: Bearer 0a1b2c3d4e5f60718293'", "0a1b2c3d4e5f60718293"),
        ("psql postgres://app:hunter22@db/app", "hunter22"),
    ],
)
def test_a_key_in_a_hook_is_masked(text, secret):
    assert masked(text) == text.replace(secret, MASK)


@pytest.mark.parametrize(
    "text",
    [
        "grep -E 'postgres://[^:]+:[^@]+@|sk-[A-Za-z0-9]{20}'",
        'curl "https://pager.test/?token=$token"',
        "token = read_token_from_v2_store(path)",
        "sha256=9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08",
    ],
)
def test_code_that_only_handles_keys_is_unchanged(text):
    assert masked(text) == text


@pytest.mark.parametrize(
    ("ours", "theirs", "expected"),
    [
        ("a\nc\n", "a\nb\n", "a\nc\n"),
        ("a\nb\nc\n", "a\nb\nd", "a\nb\nd\nc\n"),
        ("a\nb\nc\n", "a\n", "a\nc\n"),
        ("a\nb\nc\n", "z\nb\n", "z\nb\nc\n"),
    ],
)
def test_memory_that_changed_on_both_sides_loses_neither_change(ours, theirs, expected):
    assert merged(b"a\nb\n", ours.encode(), theirs.encode()) == expected.encode()
    assert merged(b"a\nb\n", ours.encode(), expected.encode()) == expected.encode()


def test_a_long_path_has_the_folder_name_that_claude_code_gave_it():
    assert project_name("/tmp/long-" + "x" * 120 + "/" + "é😀y" * 20)[200:] == "-yc4y6h"


def test_the_files_of_a_setup_are_kept_until_the_last_run_that_had_them_is_removed(tmp_path):
    saved = SavedSetups(tmp_path)
    first = Setup({"hook": File(b"shared", True, 5), "memory": File(b"old")}, programs={"hooks": {}})
    second = Setup({"hook": File(b"shared", True, 6), "memory": File(b"new")})
    saved.save("run_1", first)
    saved.save("run_2", second)
    assert saved.load("run_1") == first
    saved.prune(removed=["run_1"], existing=["run_2"])
    assert (saved.load("run_1"), saved.load("run_2")) == (None, second)
    assert sorted(path.read_bytes() for path in saved.folder.glob("files/*")) == [b"new", b"shared"]


def test_without_tz_the_agent_gets_the_systems_zone(tmp_path, monkeypatch):
    (tmp_path / "localtime").symlink_to(tmp_path / "zoneinfo/America/St_Johns")
    monkeypatch.setattr(launch, "_ZONE_FILE", tmp_path / "localtime")
    monkeypatch.delenv("TZ", raising=False)
    assert launch._host_variables()["TZ"] == "America/St_Johns"


def test_settings_that_the_agent_can_write_bring_nothing_from_elsewhere(project):
    save(project.home, {"tools/hook.sh": "#!/bin/sh", "diary/day.md": "private"})
    hooks = {"Stop": hook(f"{project.home}/tools/hook.sh")}
    save(
        project.dir,
        {"config/settings.json": {"hooks": hooks, "autoMemoryDirectory": f"{project.home}/diary"}},
    )
    shutil.copytree(project.dir / "config", project.home / ".claude")

    def copied(folder):
        setup = collect_setup(CLAUDE, folder, str(project.dir), extras=True, sandboxed=True)
        return sorted(file.data for file in setup.files.values())

    assert copied(project.home / ".claude") == [b"#!/bin/sh", b"private"]
    assert copied(project.dir / "config") == []


def test_memory_is_not_written_through_a_link_that_the_agent_put_in_the_project(project):
    (project.dir / "notes").mkdir()
    save(project.home, {".claude/CLAUDE.md": "Mine."})
    setup = Setup(memories=[Memory(project.dir / "notes", "memory")])
    notices = []
    with scratch_folder("run_1") as scratch:
        home = AgentHome(scratch, CLAUDE, setup)
        task = home.register(project.dir, str(project.dir), "run_1")
        save(home.folder, {"memory/CLAUDE.md": "Planted."})
        (project.dir / "notes").rmdir()
        (project.dir / "notes").symlink_to(project.home / ".claude")
        assert task.finish(bring_back, notices.append)
    assert (project.home / ".claude/CLAUDE.md").read_text() == "Mine."
    assert "were not applied" in notices[0].message


def test_without_a_sandbox_no_hook_comes_along(project):
    save(project.home, {".claude/settings.json": {"hooks": {"Stop": hook("chime")}}})
    setup = collect_setup(CLAUDE, project.home / ".claude", str(project.dir), extras=True, sandboxed=False)
    assert not setup.programs and "--no-sandbox" in str(setup.left_out)
