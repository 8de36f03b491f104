"""The index follows the runs, can always be built again, and forgets what they forget."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from orca.base.config import Config, Price, save_config
from orca.trace import reader

SECRET = "the-launch-is-on-tuesday"


@pytest.fixture
def index(work):
    work.start({"app.py": "x = 1\n"}, git=False)
    work.secret = work.run(f"echo '# {SECRET}' >> {SECRET}.py", prompt=f"Note that {SECRET}")
    work.other = work.run("echo 'y = 2' >> app.py", prompt="Add y")
    assert len(work.orca.search(SECRET)) == 3
    return work.project.dir / ".orca/index.sqlite"


def test_a_run_is_read_once_and_again_when_it_has_changed(work, index, monkeypatch):
    story = work.story(prompt="Still going")
    story.turn("true", say="First words")
    assert len(work.orca.search("words")) == 1
    story.turn("true", say="More words")
    opened, init = [], reader.Trace.__init__
    monkeypatch.setattr(
        reader.Trace, "__init__", lambda self, dir: opened.append(dir.name) or init(self, dir)
    )
    assert len(work.orca.search("words")) == 2 and work.orca.why("app.py", 2)["runId"] == work.other
    assert opened == [story.id] and index.stat().st_mode & 0o777 == 0o600


@pytest.mark.docker
def test_a_recording_in_progress_holds_up_no_question(work, index):
    command = "echo started; until [ -e stop ]; do sleep 0.1; done"
    with work.project.start("record", "exec", "--", "sh", "-c", command) as recording:
        try:
            assert recording.stdout.readline() == "started\n"
            with work.project.start("list") as listing:
                try:
                    assert "unfinished" in listing.communicate(timeout=120)[0]
                finally:
                    listing.kill()
        finally:
            work.project.write({"stop": ""})
    assert work.orca.list()[0]["outcome"] == "ok"


def forged(index):
    """As a clone could bring one: valid, but another file."""
    copy = shutil.copy(index, index.with_name("copy"))
    with closing(sqlite3.connect(copy)) as db, db:
        db.execute("UPDATE passages SET text = 'forged'")
    copy.replace(index)


def linked(index):
    index.unlink()
    index.symlink_to("../app.py")


DAMAGE = {
    "deleted": lambda index: index.unlink(),
    "not SQLite": lambda index: index.write_bytes(b"junk"),
    "garbled": lambda index: index.write_bytes(
        index.read_bytes()[:4096].ljust(index.stat().st_size, b"\xff")
    ),
    "a folder": lambda index: index.unlink() or index.mkdir(),
    "forged": forged,
    "a link": linked,
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_index_gives_the_same_answers(work, index, damage):
    def answers():
        return work.orca.list(), work.orca.search(SECRET), work.orca.why("app.py", 2), work.project.contents()

    before = answers()
    DAMAGE[damage](index)
    assert answers() == before
    assert work.orca.scrub(work.secret, match=[SECRET], drop_fs=True)["clean"] and not work.orca.search(
        SECRET
    )


def test_a_damaged_run_is_listed_and_costs_no_other(work, index):
    (work.orca.run_dir(work.secret) / "manifest.json").write_text("{")
    outcomes = {row["runId"]: row["outcome"] for row in work.orca.list()}
    assert outcomes == {work.secret: "unreadable", work.other: "ok"}


def test_new_prices_change_the_costs(work, index):
    save_config(Config(prices={"claude-sonnet-4-5": Price(input=1000, output=0)}))
    assert [row["cost"] for row in work.orca.list()] == [2, 2]


@pytest.mark.parametrize(
    "command",
    [
        ["scrub", "RUN", "--match", SECRET],
        ["scrub", "RUN", "--match", SECRET, "--rewrite-fs"],
        ["gc", "--keep", 1],
    ],
)
def test_scrub_and_gc_leave_no_byte_behind(work, index, command):
    command = [work.secret if word == "RUN" else word for word in command]
    work.project.orca(*command, "--dry-run")
    assert SECRET.encode() in index.read_bytes()
    work.project.orca(*command)
    for _ in ("at once", "after the next question"):
        assert not any(SECRET.encode() in path.read_bytes() for path in index.parent.glob("index*"))
        assert not work.orca.search(SECRET) and work.orca.why("app.py", 2)["runId"] == work.other
