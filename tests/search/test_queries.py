"""`orca list` and `orca search`."""

from datetime import datetime, timedelta

import pytest

from orca import UsageError


def ids(rows):
    return [row["runId"] for row in rows]


@pytest.fixture
def runs(work):
    """An old run of Codex's with a fork and a replay, and a new one of Claude Code's that failed."""
    work.start({"src/app.py": "x = 1\n"}, git=False)
    then = datetime(2026, 3, 5, 23, 30).astimezone()
    old = work.story(prompt="Größe ändern", adapter={"id": "codex"}, clock=lambda: then)
    old.turn("echo y = 2 >> src/app.py; touch scratch", say="I will raise the limit to 100%.")
    old.turn("rm scratch", say="The limit? I had to raise it.")
    old.end()
    new = work.story(prompt="Write \x1b]0;title\x07 docs", adapter={"id": "claude-code"})
    new.turn(("Write", {"file_path": "README.md", "content": "Hello\n"}), say="A bad byte: \udcff \0 end")
    new.end(3)
    later = {"adapter": {"id": "codex"}, "parent_run": old.id, "prompt": "Größe ändern"}
    fork = work.story(**later, fork_point=2, fork_model="other", clock=lambda: then + timedelta(2))
    fork.turn("ls", say="I will raise the limit to 100%.", source="trace")
    fork.turn("true", say="No limit is needed.", source="live")
    fork.end()
    replay = work.story(**later, clock=lambda: then + timedelta(3))
    replay.turn("ls", say="I will raise the limit to 100%.", source="trace")
    return old.id, new.id, fork.id, replay.id


def test_the_list_says_what_each_run_was_and_puts_forks_under_their_parent(work, runs):
    old, new, fork, replay = runs
    rows = {row["runId"]: row for row in work.project.orca("list", "--json").json}
    assert list(rows) == [new, replay, fork, old]
    facts = ("kind", "agent", "prompt", "filesChanged", "outcome", "turns")
    assert [rows[old][name] for name in facts] == ["recording", "codex", "Größe ändern", 1, "ok", 3]
    assert [rows[run]["outcome"] for run in (new, replay)] == ["exit 3", "unfinished"]
    assert (
        rows[old]["cost"] == work.orca.show(old)["usage"]["cost"] > rows[fork]["cost"] > rows[replay]["cost"]
    )
    printed = work.project.orca("list").out
    assert [line[:18].strip() for line in printed.splitlines()] == [
        "RUN",
        new,
        old,
        f"└ {fork}",
        f"└ {replay}",
    ]
    assert "[fork at 2, other]" in printed and "\x1b" not in printed
    assert f"[fork of {old} at 2" in work.project.orca("list", "--since", "2026-03-06").out


def test_filters(work, runs):
    old, new, fork, replay = runs
    cases = [
        ({"agent": "Claude"}, [new]),
        ({"until": "2026-03-05"}, [old]),
        ({"until": "2026-03-05 23:00"}, []),
        ({"since": "2026-03-06", "until": "7d"}, [replay, fork]),
        ({"since": "Yesterday"}, [new]),
        *(
            ({"path": path}, [old])
            for path in ("src", "./src/", "*.py", str(work.project.dir / "src/app.py"))
        ),
        ({"path": "scratch"}, []),
        ({"path": "README.md", "agent": "codex"}, []),
    ]
    assert [(wanted, ids(work.orca.list(**wanted))) for wanted, _ in cases] == cases
    assert "write it as 2026-01-31" in work.project.orca("list", "--since", "03/05/2026", code=2).err


def test_search_finds_each_kind_once_and_the_phrase_first(work, runs):
    old, new, fork, _ = runs

    def found(text, **options):
        return [(hit["runId"], hit["kind"], hit["turn"]) for hit in work.orca.search(text, **options)]

    assert found("GRÖßE") == [(old, "prompt", 1)]
    assert found("src/app") == [(old, "command", 1), (old, "path", 1)]
    assert found("src/app", kinds=["path"]) == [(old, "path", 1)]
    assert found("limit") == [(fork, "reply", 2), (old, "reply", 1), (old, "reply", 2)]
    assert found("raise it") == [(old, "reply", 2), (old, "reply", 1)]
    assert found("limit", path="src", limit=1) == found("100%") == [(old, "reply", 1)]
    assert found("byte end") == [(new, "reply", 1)]
    assert found("l_mit") == found("ra%it") == found("' OR 1=1 --") == []
    hit = work.orca.search("scratch", kinds=["command"])[-1]
    assert "rm scratch" in str(work.orca.show_event(hit["runId"], hit["seq"])["sections"])
    printed = work.project.orca("search", "docs", "title").out
    assert new in printed and "\\x1b]0;title" in printed
    assert "more matches" in work.project.orca("search", "limit", "--limit", 1).err
    for text, options in [(" ", {}), ("x " * 40, {}), ("x", {"kinds": ["tool"]}), ("x", {"limit": 0})]:
        with pytest.raises(UsageError):
            work.orca.search(text, **options)
