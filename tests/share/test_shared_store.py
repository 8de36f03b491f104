"""`gc` and `scrub` on the content that a project's runs share."""

import os
import random
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from orca.permissions import grants
from orca.share.gc import free_shared
from orca.trace.store import Store
from orca.workspace.ignored.start_state import RecordedGit, StartState, load_start_state
from orca.workspace.kept.sets import KeptFiles
from orca.workspace.repo.gitstate import GitState
from orca.workspace.snapshots import Snapshotter
from orca.workspace.store.chunks import open_chunks
from orca.workspace.store.objects import StoreError
from orca.workspace.transfer import search_store
from tests.share.recorded import command, files_of
from tests.trace.runs import finish, start
from tests.workspace.helpers import assert_sound, write

TEXT = "Acme Bank"


def begin(project):
    """An open run that has snapshotted the project, and kept its `dist` folder."""
    writer = start(project)
    snapshots = Snapshotter(project, writer.dir / "fs", cache=True)
    writer.append("fs.snapshot", "orca", turn=0, attrs={"tree": snapshots.take().tree})
    snapshots.close()
    KeptFiles(writer.dir, own=True).keep("ignored", project, [b"dist"])
    return writer


def own_run(project):
    run = finish(begin(project))
    grants.remember(run, {})
    time.sleep(0.002)  # Runs are ordered by the millisecond.
    return run


def kept(run):
    return KeptFiles(run, own=True).read("ignored")


def in_store(project, text):
    """Whether any object or chunk of the shared store holds the text, needed or not."""
    with open_chunks(project / ".orca/store/chunks") as chunks:
        if any(text.encode() in chunks.read(chunk) for chunk in chunks._places):
            return True
    return bool(search_store(project / ".orca/store", lambda data: text.encode() in data))


@pytest.fixture
def project(project):
    chance = random.Random(0)
    write(project, {f"src/{number}": chance.randbytes(4000) for number in range(40)})
    return write(project, {".gitignore": "dist", "dist/same": "same", "dist/log": TEXT, "src/names": TEXT})


def test_gc_frees_what_only_the_removed_runs_needed(project, orca):
    own_run(project)
    write(project, {"dist/log": "other", "src/names": "other"})
    second = own_run(project)
    assert orca.gc()["bytes"] == 0 and in_store(project, TEXT)

    assert orca.gc(keep=1, dry_run=True)["bytes"] == orca.gc(keep=1)["bytes"] < 100_000
    assert not in_store(project, TEXT)
    assert kept(second) == {b"dist/log": b"other", b"dist/same": b"same"}
    assert_sound(second / "fs")
    assert kept(own_run(project)) == kept(second)

    orca.gc(keep=0)
    assert [path.name for path in (project / ".orca/store").rglob("*") if path.is_file()] == [".gitignore"]


def test_scrub_removes_the_text_from_the_shared_store(project, orca):
    write(project, {f"dist/{TEXT}.txt": "", "dist/large": os.urandom(1 << 20) + TEXT.encode()})
    run = own_run(project)
    searched = orca.scrub(match=[TEXT])
    assert (searched["fsRemaining"], searched["clean"]) == (4, False)

    assert orca.scrub(match=[TEXT], rewrite_fs=True)["clean"]
    assert not in_store(project, TEXT)
    assert kept(run)[b"dist/log"] == files_of(run)["src/names"] != TEXT.encode()
    assert kept(run)[b"dist/same"] == b"same" and len(kept(run)) == 4
    assert grants.lookup(run) == {}
    assert kept(own_run(project))[b"dist/log"] == TEXT.encode()


def test_scrub_names_the_other_runs_that_keep_the_text_in_the_store(project, capsys):
    first, second = own_run(project), own_run(project)
    assert second.name in command(project, capsys, "scrub", first.name, "--match", TEXT, "--drop-fs")[2]
    assert kept(second)[b"dist/log"] == files_of(second)["src/names"] == TEXT.encode()
    assert first.name not in command(project, capsys, "scrub", second.name, "--match", TEXT, "--drop-fs")[2]
    assert not in_store(project, TEXT)


def test_scrub_and_gc_spare_what_running_recordings_need(project, orca):
    old, stop = own_run(project), threading.Event()

    def tidy():
        orca.scrub(old.name, match=[TEXT], rewrite_fs=True)
        while not stop.is_set():
            free_shared(Store(project))

    with ThreadPoolExecutor(1) as pool:
        tidying = pool.submit(tidy)
        try:
            running = [begin(write(project, {"dist/number": str(number)})) for number in range(8)]
        finally:
            stop.set()
    tidying.result()
    assert orca.gc(keep=0)["removed"] == [old.name]
    for number, run in enumerate(map(finish, running)):
        assert (kept(run)[b"dist/log"], kept(run)[b"dist/number"]) == (TEXT.encode(), b"%d" % number)
        assert files_of(run)["src/names"] == TEXT.encode()


def test_a_strangers_run_is_never_answered_from_the_users_store(project):
    with pytest.raises(StoreError, match="has kept no ignored"):
        KeptFiles(own_run(project), own=False).read("ignored")


def test_a_store_that_came_with_a_clone_never_answers_for_the_users_files(project):
    shutil.rmtree(own_run(project))
    for path in (project / ".orca/store").rglob("*"):
        if path.suffix in (".pack", ".chunks"):  # The indexes still claim every object and chunk.
            data = path.read_bytes()
            path.write_bytes(data[:12] + bytes(byte ^ 1 for byte in data[12:-150]) + data[-150:])
    run = own_run(project)
    assert kept(run) == {b"dist/log": TEXT.encode(), b"dist/same": b"same"}
    assert_sound(run / "fs")


@pytest.mark.parametrize("how", ["scrub", "delete"])
def test_a_start_state_that_is_gone_from_the_store_is_named_and_not_half_used(project, orca, how):
    git = RecordedGit(b"", False, GitState({b"HEAD": b"", b"index": b"DIRC" + TEXT.encode()}, None, None))
    state, writer = StartState([git], secrets=[b".env"], statuses={b"a": (0o600, 1)}), start(project)
    state.save(writer.dir, shared=True)
    grants.remember(run := finish(writer), {})
    assert load_start_state(run) == state and not (run / "workspace/git").exists()
    if how == "scrub":
        assert orca.scrub(match=[TEXT], rewrite_fs=True)["clean"] and not in_store(project, TEXT)
    else:
        shutil.rmtree(project / ".orca/store")
    left = load_start_state(run)
    assert (left.repositories, left.secrets) == ([], [b".env"])
    assert list(left.left_out) == ["the git state and the files' times"]
