import os
import random
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orca.base.errors import OrcaError
from orca.workspace.snapshot_store import SnapshotStore, StoreError
from orca.workspace.store.delta import apply_delta, make_delta
from orca.workspace.store.objects import FILE, FOLDER, GITLINK, LINK, MIB, object_id
from orca.workspace.transfer import copy_store, rewrite_store, search_store
from tests.workspace.helpers import assert_sound, commit, contents, git, loose, loose_tree, repository, write


@pytest.fixture
def store(tmp_path):
    return tmp_path / "fs"


@pytest.mark.parametrize("packing", [None, "true", "false"], ids=["loose", "offset deltas", "id deltas"])
def test_stores_that_git_wrote_are_read(work, packing):
    repository(work)
    text, versions = os.urandom(2000).hex(), {}
    for number in range(4):
        text += f"\n{number}"
        commit(work, {"a/b": text})
        versions[git(work, "write-tree").strip()] = text.encode()
    if packing:
        git(work, "-c", f"repack.useDeltaBaseOffset={packing}", "repack", "-adfq")
    shadow = SnapshotStore(work / ".git")
    for tree, content in versions.items():
        assert shadow.read(tree, "a/b") == content
        assert shadow.read(tree, "a") is shadow.read(tree, "a/b/c") is None
        assert shadow.trees.measure(bytes.fromhex(tree)).size == len(content)


def test_a_missing_store_has_nothing(store):
    assert not SnapshotStore(store).has("1" * 40)
    assert not SnapshotStore(store).has("../x")


def test_a_store_that_is_still_growing_is_read(work, snapshotter):
    taker = snapshotter(write(work, {"a": "1"}))
    reader = SnapshotStore(taker.shadow.path)
    assert reader.read(taker.take().tree, "a") == b"1"
    write(work, {"a": "2"})
    assert reader.read(taker.take().tree, "a") == b"2"


@pytest.fixture
def every_change(work, snapshotter, tmp_path):
    """A copy of a folder from before changes of every kind, the snapshotter and both trees."""
    odd = os.fsdecode(b'q"\xff\n')
    write(
        work,
        {"t x": "a\r\nb", "bin": b"\0\1", "mode": "", "gone": "", "f": "f", "d/x": "x", odd: "1\n", "l": "l"},
    )
    taker = snapshotter()
    before = taker.take().tree
    taker.shadow.checkout(before, tmp_path / "copy")
    for name in ("gone", "f", "d/x", "l"):
        (work / name).unlink()
    (work / "d").rmdir()
    (work / "l").symlink_to("bin")
    (work / "mode").chmod(0o755)
    write(
        work, {"t x": "a\r\nc", "bin": os.urandom(200) + b"\0", "f/y": "y", "d": "d", odd: "2\n", "new": ""}
    )
    return tmp_path / "copy", taker, before, taker.take().tree


def test_git_applies_a_patch(every_change, snapshotter):
    copy, taker, before, after = every_change
    git(copy, "apply", stdin=taker.shadow.patch(before, after))
    assert snapshotter(copy).take().tree == after
    assert taker.shadow.patch(before, after, ["f"]).count(b"diff --git") == 2


def test_a_folder_is_corrected(every_change, snapshotter):
    copy, taker, _, after = every_change
    live = snapshotter(write(copy, {".env": "kept", "extra/deep/file": ""}))
    taker.shadow.correct(copy, live.shadow, live.take().tree, after)
    assert live.take().tree == after
    assert (copy / ".env").exists()
    assert not (copy / "extra").exists()


def test_a_correction_does_not_write_through_a_link(work, snapshotter, tmp_path):
    taker = snapshotter(write(work, {"d/a": "1"}))
    wanted = taker.take().tree
    write(work, {"d/a": "2"})
    current = taker.take().tree
    outside = (work / "d").rename(tmp_path / "outside")
    (work / "d").symlink_to(outside)
    with pytest.raises(OrcaError, match="cannot restore"):
        taker.shadow.correct(work, taker.shadow, current, wanted)
    assert contents(outside) == {"a": b"2"}


def test_a_correction_deletes_no_file_that_snapshots_leave_out(work, snapshotter):
    taker = snapshotter(write(work, {"d": "1"}))
    wanted = taker.take().tree
    (work / "d").unlink()
    write(work, {"d/a": "2", "d/.env": "kept"})
    with pytest.raises(OrcaError, match="holds ignored files"):
        taker.shadow.correct(work, taker.shadow, taker.take().tree, wanted)
    assert (work / "d/.env").exists()


def named(name):
    return lambda store: loose_tree(store, (FILE, name, loose(store, "blob", b"x")))


def nested(store, width, depth, content=b"x"):
    mode, oid = FILE, loose(store, "blob", content)
    for _ in range(depth):
        mode, oid = FOLDER, loose_tree(store, *((mode, b"%d" % number, oid) for number in range(width)))
    return oid


def link_then_folder(store):
    return loose_tree(store, (LINK, b"a", loose(store, "blob", b"..")), (FOLDER, b"a", named(b"x")(store)))


def borrowed(store):
    write(store, {"objects/info/alternates": f"{store.parent}/other/objects\n"})
    return loose_tree(store, (FILE, b"a", loose(store.parent / "other", "blob", b"canary")))


def linked(store):
    oid = loose(store.parent / "other", "blob", b"canary")
    (store / "objects").mkdir(parents=True)
    (store / "objects" / oid.hex()[:2]).symlink_to(store.parent / "other/objects" / oid.hex()[:2])
    return loose_tree(store, (FILE, b"a", oid))


NAMES = [b"..", b".", b".git", b".GIT", b"git~1", b".git. ", b".git::$x", b"a\\.git", ".g\u200cit".encode()]
HOSTILE = {
    **{repr(name): (named(name), "unsafe") for name in NAMES},
    "slash": (named(b"../x"), "malformed"),
    "link then folder": (link_then_folder, "repeated"),
    "billions of files": (lambda store: nested(store, 10, 10), "entries"),
    "terabytes": (lambda store: nested(store, 30, 3, bytes(MIB)), "MiB"),
    "deep": (lambda store: nested(store, 1, 200), "deeper"),
    "claims much": (lambda s: loose_tree(s, (FILE, b"a", loose(s, "blob", b"", claim=1 << 40))), "larger"),
    "wrong id": (lambda s: loose_tree(s, (FILE, b"a", loose(s, "blob", b"x", oid=b"1" * 20))), "its id"),
    "wrong kind": (lambda s: loose_tree(s, (FILE, b"a", named(b"x")(s))), "not a blob"),
    "alternates": (borrowed, "missing"),
    "linked objects": (linked, "missing"),
}


@pytest.mark.parametrize(("build", "why"), HOSTILE.values(), ids=HOSTILE)
def test_hostile_stores_are_refused(store, tmp_path, build, why):
    tree, shadow = build(store).hex(), SnapshotStore(store)
    for use in (
        lambda: shadow.checkout(tree, tmp_path / "out/copy"),
        lambda: shadow.diff(None, tree),
        lambda: shadow.patch(None, tree),
        lambda: copy_store(store, tmp_path / "imported", [tree]),
    ):
        with pytest.raises(StoreError, match=why):
            use()
    assert contents(tmp_path / "out") == {}


def test_an_import_refuses_a_bomb_that_is_within_the_absolute_limits(store, tmp_path):
    with pytest.raises(StoreError, match="entries"):
        copy_store(store, tmp_path / "imported", [nested(store, 50, 3).hex()])
    assert not (tmp_path / "imported").exists()


def test_gitlinks_are_passed_over(store, tmp_path):
    tree = loose_tree(store, (FILE, b"a", loose(store, "blob", b"x")), (GITLINK, b"sub", b"1" * 20)).hex()
    assert copy_store(store, tmp_path / "imported", [tree]) == [tree]
    SnapshotStore(tmp_path / "imported").checkout(tree, tmp_path / "copy")
    assert os.listdir(tmp_path / "copy") == ["a"]


def test_a_damaged_pack_gives_the_right_bytes_or_an_error(work, snapshotter):
    taker, versions = snapshotter(), {}
    for number in range(3):
        write(work, {"a": "some text\n" * (30 + number)})
        versions[taker.take().tree] = (work / "a").read_bytes()
    files = {path: path.read_bytes() for path in sorted(taker.shadow.path.glob("objects/pack/*"))}

    @settings(max_examples=300)
    @given(st.sampled_from(list(files)), st.integers(1, 300), st.binary(max_size=3), st.booleans())
    def damage(path, back, noise, cut):
        whole = files[path]
        path.write_bytes(whole[:-back] + noise + (b"" if cut else whole[-back:][len(noise) :]))
        for tree, content in versions.items():
            with suppress(StoreError):
                assert SnapshotStore(taker.shadow.path).read(tree, "a") == content
        path.write_bytes(whole)

    damage()
    assert {tree: SnapshotStore(taker.shadow.path).read(tree, "a") for tree in versions} == versions


@given(st.lists(st.binary(min_size=30, max_size=200), min_size=1, max_size=8), st.data())
def test_a_delta_rebuilds_its_object(pieces, data):
    base = b"".join(pieces)
    edited = b"".join(data.draw(st.lists(st.sampled_from(pieces) | st.binary(max_size=9))))
    delta = make_delta(base, edited)
    assert delta is None or apply_delta(base, delta) == edited
    assert apply_delta(base, make_delta(base, base)) == base


@given(st.integers(0, 2**32), st.integers(0, 4000), st.integers(0, 100), st.binary(max_size=100))
def test_one_small_edit_always_gives_a_small_delta(seed, at, removed, added):
    base = random.Random(seed).randbytes(4000)
    edited = base[:at] + added + base[at + removed :]
    delta = make_delta(base, edited)
    assert len(delta) < 400 and apply_delta(base, delta) == edited


def test_a_copy_holds_only_what_its_trees_reach(work, snapshotter, store):
    taker = snapshotter(write(work, {"a": "canary"}))
    taker.take()
    write(work, {"a": "clean"})
    tree = taker.take().tree
    assert copy_store(taker.shadow.path, store, [tree, "1" * 40]) == [tree]
    assert search_store(taker.shadow.path, lambda data: b"canary" in data) == [
        object_id("blob", b"canary").hex()
    ]
    assert search_store(store, lambda data: b"canary" in data) == []
    assert_sound(store)


def test_a_rewrite_reaches_contents_names_and_ignore_rules(work, snapshotter, store):
    write(repository(work), {"d/canary.txt": "x", "a": "a canary", ".git/info/exclude": "canary.log"})
    taker = snapshotter()
    tree = taker.take().tree
    assert len(search_store(taker.shadow.path, lambda data: b"canary" in data)) == 3
    ids = rewrite_store(taker.shadow.path, store, [tree], lambda data: data.replace(b"canary", b"bird"))
    assert search_store(store, lambda data: b"canary" in data) == []
    assert SnapshotStore(store).read(ids[tree], "a") == b"a bird"
    assert SnapshotStore(store).read(ids[tree], "d/bird.txt") == b"x"
    assert_sound(store)
