import os
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from orca.base.errors import OrcaError
from orca.workspace import scan
from orca.workspace.cache import purge_cache
from orca.workspace.snapshot_store import SnapshotStore
from orca.workspace.transfer import search_store
from tests.workspace.helpers import assert_sound, contents, git, paths, repository, write

KEY = "-----BEGIN OPENSSH PRIVATE KEY-----\nAAAA\n"
ODD = os.fsdecode(b"caf\xe9.txt")


@pytest.fixture
def settled(monkeypatch):
    """Every file looks old enough for its status to be trusted."""
    monkeypatch.setattr(scan.Scan, "_stable_stamp", lambda self, status: scan.stamp_of(status))


@pytest.fixture
def reads(monkeypatch):
    names, real = [], scan._content
    monkeypatch.setattr(scan, "_content", lambda fd, name: names.append(name) or real(fd, name))
    return names


def test_the_tree_is_the_one_that_git_writes(work, snapshotter, tmp_path):
    write(
        work,
        {"a b": "x\r\n", "北/🦀": "", ODD: "y", "a/b": "1", "a.b": "2", "a0": "3", "run": "#!", "n\nl": "4"},
    )
    (work / "run").chmod(0o755)
    (work / "link").symlink_to("/etc/passwd")
    (work / "empty").mkdir()
    taker = snapshotter()
    tree = taker.take().tree

    taker.shadow.checkout(tree, tmp_path / "copy")
    assert contents(tmp_path / "copy") == contents(work)
    assert os.access(tmp_path / "copy/run", os.X_OK)
    git(repository(work), "add", "-A")
    assert tree == git(work, "write-tree").strip()
    assert_sound(taker.shadow.path)
    for path in [taker.shadow.path, *taker.shadow.path.rglob("*")]:
        assert path.stat().st_mode & 0o777 == (0o700 if path.is_dir() else 0o600)


def test_an_empty_folder_has_the_empty_tree(snapshotter):
    taker = snapshotter()
    assert paths(taker, taker.take()) == set()
    assert_sound(taker.shadow.path)


def test_secrets_and_dependencies_stay_out_even_if_tracked_or_unignored(work, snapshotter):
    out = ".env .env.local a/.envrc .ssh/config .aws/c .netrc x.pem a/X.KEY id_rsa id_ecdsa_sk"
    out += " node_modules/m/i.js .orca/runs/r env/pyvenv.cfg env/lib/a.py"
    kept = {"id_generator.py": "def new(): ...", "keys.py": "", ".gitignore": "!.env\n!*.pem\n", "sub/a": ""}
    repository(work, dict.fromkeys(out.split(), "x") | {"id_deploy": KEY} | kept)
    repository(work / "sub", {"a": ""})
    taker = snapshotter()
    assert paths(taker, taker.take()) == set(kept)


def test_changes_have_line_counts_renames_and_line_endings(work, snapshotter):
    long = "".join(f"line {n}\n" for n in range(20))
    write(work, {"edit": "a\nb\n", "gone": "z", "old": "same\n", "near": long, "eol": "a\n", "bin": b"\0a"})
    taker = snapshotter()
    first = taker.take()
    (work / "gone").unlink()
    (work / "near").unlink()
    (work / "old").rename(work / "new")
    write(work, {"edit": "a\n+c\nd\n", "far": long + "more\n", "eol": "a\r\n", "bin": b"\0b", "add": "1\n2"})
    second = taker.take()

    assert first.changes == []
    assert [
        (c.path, c.status, c.insertions, c.deletions, c.old_path, c.eol_only) for c in second.changes
    ] == [
        ("add", "added", 2, 0, None, False),
        ("bin", "modified", 0, 0, None, False),
        ("edit", "modified", 2, 1, None, False),
        ("eol", "modified", 1, 1, None, True),
        ("far", "renamed", 1, 0, "near", False),
        ("gone", "deleted", 0, 1, None, False),
        ("new", "renamed", 0, 0, "old", False),
    ]
    assert SnapshotStore(taker.shadow.path).diff(first.tree, second.tree) == second.changes


def test_a_replay_of_a_subfolder_yields_the_recorded_trees(work, snapshotter, tmp_path):
    repository(
        work, {".gitignore": "*.log\n/app/out/\n", "app/kept.log": "1", "app/out/kept": "2", "app/a": ""}
    )
    write(
        work, {".git/info/exclude": "*.tmp\n", "app/b.log": "", "app/out/b": "", "app/.gitignore": ".git*\nq"}
    )
    recording = snapshotter(work / "app")
    first = recording.take()
    assert paths(recording, first) == {"kept.log", "out/kept", "a", ".gitignore"}
    recording.shadow.checkout(first.tree, tmp_path / "copy")
    replay = snapshotter(tmp_path / "copy", base=(recording.shadow, first.tree))
    assert replay.take().tree == first.tree

    for step in (
        {"c.log": "", "c.tmp": "", "out/c": "", "q": "", "kept.log": "3"},
        {".gitignore": "a", "a": "4"},
    ):
        write(work / "app", step)
        write(tmp_path / "copy", step)
        last = recording.take()
        assert replay.take().tree == last.tree
    assert paths(recording, last) == {"kept.log", "out/kept", "a", ".gitignore", "q"}
    assert_sound(replay.shadow.path)


def test_a_submodule_keeps_what_it_tracks(work, snapshotter, tmp_path):
    library = repository(tmp_path / "library", {"data.log": "x"})
    repository(work, {".gitignore": "*.log"})
    git(work, "submodule", "add", "-q", library, "lib")
    taker = snapshotter()
    assert paths(taker, taker.take()) == {".gitignore", ".gitmodules", "lib/data.log"}


def test_what_cannot_be_stored_is_reported_once(work, snapshotter):
    write(work, {"a": "", "GIT~1": "", "d/" * 130 + "deep": ""})
    with open(work / "huge", "wb") as file:
        file.truncate(1 << 30)
    os.mkfifo(work / "pipe")
    taker = snapshotter()
    first = taker.take()
    assert paths(taker, first) == {"a"}
    assert dict(first.skipped) == {
        "huge": "larger than 64 MiB",
        "pipe": "not a regular file",
        "GIT~1": "a name that git refuses",
        "d/" * 128 + "d": "nested deeper than 128 folders",
    }
    assert taker.take().skipped == []


UNPRIVILEGED = """
import os, pathlib, tempfile
from orca.workspace.scratch import remove_tree
from orca.workspace.snapshots import Snapshotter
if os.getuid() == 0:
    os.setuid(65534)
top = pathlib.Path(tempfile.mkdtemp(dir="/tmp"))
for name, mode in {"w/shut/x": 0o600, "w/blind/x": 0o600, "w/private": 0o600, "w/closed": 0}.items():
    (top / name).parent.mkdir(parents=True, exist_ok=True)
    (top / name).touch(mode)
(top / "w/shut").chmod(0)
(top / "w/blind").chmod(0o400)
taker = Snapshotter(top / "w", top / "fs", cache=False)
snapshot = taker.take()
print(sorted(snapshot.skipped), [path for path, _, _ in taker.shadow.files(snapshot.tree)])
remove_tree(top)
print(top.exists())
"""


def test_unreadable_files_and_folders_are_reported_and_cleaned_up():
    done = subprocess.run([sys.executable, "-c", UNPRIVILEGED], capture_output=True, text=True)
    skipped = [("blind/x", "unreadable"), ("closed", "unreadable"), ("shut", "unreadable")]
    assert done.stdout == f"{skipped} ['private']\nFalse\n", done.stderr


def test_too_many_files_are_refused(work, snapshotter, monkeypatch):
    monkeypatch.setattr(scan, "MAX_ENTRIES", 2)
    write(work, dict.fromkeys("abc", ""))
    with pytest.raises(OrcaError, match="more than 2 files"):
        snapshotter().take()


def test_links_swapped_in_under_a_snapshot_are_never_followed(work, snapshotter, tmp_path):
    outside = write(tmp_path / "outside", {"file": "canary"})
    stop = threading.Event()

    def churn():
        while not stop.is_set():
            write(work, {"folder/file": "ours", "file": "ours"})
            shutil.rmtree(work / "folder")
            (work / "file").unlink()
            (work / "folder").symlink_to(outside)
            (work / "file").symlink_to(outside / "file")
            (work / "folder").unlink()
            (work / "file").unlink()

    taker = snapshotter()
    with ThreadPoolExecutor() as pool:
        running = pool.submit(churn)
        try:
            for _ in range(300):
                taker.take()
        finally:
            stop.set()
        running.result()
    assert search_store(taker.shadow.path, lambda data: data == b"canary") == []
    assert_sound(taker.shadow.path)


def test_an_edit_that_keeps_size_and_time_is_seen(work, snapshotter):
    taker = snapshotter()
    for number in range(100, 200):
        write(work, {"a": str(number)})
        os.utime(work / "a", ns=(0, 0))
        assert taker.shadow.read(taker.take().tree, "a") == b"%d" % number


def test_only_changed_files_are_read_again(work, snapshotter, settled, reads):
    write(work, {"a/x": "1", "a/y": "1", "b/z": "1"})
    taker = snapshotter()
    taker.take()
    reads.clear()
    write(work, {"a/x": "22"})
    assert [change.path for change in taker.take().changes] == ["a/x"]
    assert reads == [b"x"]


def test_an_edited_ignore_file_reaches_folders_that_did_not_change(work, snapshotter, settled):
    write(work, {".gitignore": "*.log", "a/b/x.log": "", "a/b/y": ""})
    taker = snapshotter()
    taker.take()
    taker.take()
    write(work, {".gitignore": "# nothing"})
    assert "a/b/x.log" in paths(taker, taker.take())


def test_a_long_run_stays_small(work, snapshotter):
    write(work, {f"file{number}": str(number) for number in range(200)})
    text = os.urandom(20_000).hex()
    taker = snapshotter()
    trees = []
    for turn in range(250):
        text += f"\nturn {turn}"
        write(work, {"notes": text})
        trees.append(taker.take().tree)
    files = [path for path in taker.shadow.path.rglob("*") if path.is_file()]
    assert len(files) <= 10
    assert sum(path.stat().st_size for path in files) < 150_000
    assert SnapshotStore(taker.shadow.path).read(trees[123], "notes").endswith(b"turn 123")
    assert_sound(taker.shadow.path)


RECORDER = """
import itertools, pathlib, sys
from orca.workspace.snapshots import Snapshotter
work, store = map(pathlib.Path, sys.argv[1:])
taker = Snapshotter(work, store, cache=False)
for turn in itertools.count():
    (work / f"turn{turn}").write_text(str(turn))
    print(taker.take().tree, flush=True)
"""


def test_a_killed_recorder_keeps_every_snapshot_and_leaves_git_alone(work, tmp_path):
    repository(repository(work, {"a": ""}) / "nested", {"b": ""})
    before = contents(work)
    command = [sys.executable, "-c", RECORDER, work, tmp_path / "fs"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as recorder:
        trees = [recorder.stdout.readline() for _ in range(20)]
        recorder.send_signal(signal.SIGKILL)
        trees += recorder.stdout.readlines()
    for turn, tree in enumerate(trees):
        assert SnapshotStore(tmp_path / "fs").read(tree.strip(), f"turn{turn}") == b"%d" % turn
    git(tmp_path / "fs", "--git-dir=.", "fsck", "--full")
    assert before.items() <= contents(work).items()


@pytest.fixture
def large(work):
    return write(work, {f"d{number % 3}/f{number}": os.urandom(400) for number in range(300)})


def packs(taker):
    """Its packs, the largest first."""
    return sorted(taker.shadow.path.glob("objects/pack/*.pack"), key=lambda pack: -pack.stat().st_size)


def test_a_later_run_shares_packs_and_reads_nothing(large, snapshotter, settled, reads):
    first, later = snapshotter(cache=True), snapshotter(cache=True)
    tree = first.take().tree
    reads.clear()
    assert later.take().tree == tree
    assert reads == []
    shared = {pack.stat().st_ino for pack in packs(first)}
    copied = [pack.stat().st_size for pack in packs(later) if pack.stat().st_ino not in shared]
    assert sum(copied) < sum(pack.stat().st_size for pack in packs(first)) / 4


def test_a_later_run_holds_nothing_of_an_earlier_one(large, snapshotter, settled, orca_home):
    write(large, {"d0/leak": "canary"})
    snapshotter(cache=True).take()
    (large / "d0/leak").unlink()
    later = snapshotter(cache=True)
    assert later.take().tree == snapshotter().take().tree
    assert_sound(later.shadow.path)
    for store in (later.shadow.path, large / ".orca/store"):
        assert search_store(store, lambda data: data in (b"canary", b"leak")) == []
    purge_cache(large)
    assert not list(orca_home.glob("cache/snapshots/*"))


def test_damage_to_an_old_run_does_not_spread(large, snapshotter, settled):
    first = snapshotter(cache=True)
    first.take()
    with open(packs(first)[0], "r+b") as pack:
        pack.seek(5000)
        pack.write(bytes(100))
    later = snapshotter(cache=True)
    later.take()
    assert_sound(later.shadow.path)


def test_eight_recordings_share_the_cache_while_it_is_purged(large, snapshotter):
    def record(taker):
        tree = taker.take().tree
        with suppress(OSError):
            purge_cache()
        return tree

    expected = snapshotter(cache=True).take().tree
    takers = [snapshotter(cache=True) for _ in range(8)]
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(record, takers)) == {expected}
    for taker in takers:
        assert_sound(taker.shadow.path)


def test_a_folder_outside_git_is_snapshotted_without_heavy_imports(work, tmp_path):
    script = (
        "import pathlib, sys; from orca.workspace import snapshots, stage;"
        "w, t = map(pathlib.Path, sys.argv[1:]);"
        "stage.stage_in_place(w, t, 'run').close(); snapshots.Snapshotter(w, t / 'fs', cache=True).take();"
        "print({'pygit2', 're2', 'dotenv'} & set(sys.modules))"
    )
    write(work, {"a": ""})
    assert subprocess.check_output([sys.executable, "-c", script, work, tmp_path], text=True) == "set()\n"
