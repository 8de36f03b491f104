"""Scrub and gc, for what was typed, piped in, or kept for resuming."""

import os
from dataclasses import asdict

import pytest

from orca.base.dirs import write_private
from orca.capture.input.entries import Cue, InputStep, read_entries
from orca.home.conversations import saved_sessions_dir
from orca.permissions import grants
from orca.share.gc import collect
from orca.trace.notes import PipedInput
from orca.trace.reader import Trace
from orca.trace.store import Store
from tests.share.recorded import recorded
from tests.trace.runs import finish, start


def with_note(project, payload, **attrs):
    writer = start(project)
    writer.append("note", "user", turn=0, attrs=attrs, payload=payload)
    return finish(writer)


def typed(project, *steps):
    cue = Cue(0, False, False, (24, 80))
    return with_note(project, [asdict(InputStep(*step, cue)) for step in steps], rule="typed", kind="prompt")


def shelved(project, number, name=".jsonl", text="", age=0):
    path = (
        saved_sessions_dir(project)
        / f"claude-code/.claude/projects/p/{number:08}-0000-0000-0000-{0:012}{name}"
    )
    write_private(path, text.encode())
    os.utime(path, (path.stat().st_mtime - age,) * 2)
    return path


def test_text_in_a_binary_pipe_is_removed(project, orca):
    run = with_note(project, ("in Zürich".encode() + b"\xff").decode("latin-1"), rule="stdin", binary=True)
    result = orca.scrub(match=["Zürich"])
    assert (result["removed"], result["clean"]) == (1, True)
    payload = Trace(run).payload(Trace(run).of(PipedInput)[0])
    assert payload.startswith("in <secret:") and payload.endswith(">\xff")


def test_a_pipe_of_wide_text_is_no_all_clear(project, orca):
    with_note(project, "Acme Bank".encode("utf-16").decode("latin-1"), rule="stdin", binary=True)
    assert not orca.scrub(match=["Acme"])["clean"]


def test_text_that_was_typed_in_pieces_is_no_all_clear(project, orca):
    typed(project, ("text", "Bill Acme "), ("paste", "Bank"), ("key", "\r"))
    assert "in pieces" in orca.scrub(match=["Acme Bank"])["reverted"][0]["reason"]
    assert orca.scrub(match=["Acme Bank", "Acme", "Bank"])["clean"]


@pytest.mark.parametrize("word", ["paste", "shown"])
def test_a_word_of_the_steps_own_leaves_them_readable(project, orca, word):
    run = typed(project, ("paste", "Hello"))
    assert not orca.scrub(match=[word])["clean"]
    assert read_entries(Trace(run))[0].text == "Hello"


def test_scrub_names_a_kept_conversation_that_holds_the_text(project, orca, logs):
    recorded(project, "Zürich")
    holding, _ = shelved(project, 1, text='{"text": "Z\\u00fcrich"}'), shelved(project, 2, text="Bern")
    orca.scrub(match=["Zürich"], drop_fs=True)
    assert [log.message.rpartition(": ")[2] for log in logs if log.event == "scrub.conversation"] == [
        str(holding)
    ]


def test_conversations_go_with_the_runs_that_had_them(project):
    for _ in range(2):
        grants.remember(finish(start(project)), {})
    old = shelved(project, 1, age=3600)
    recent = [shelved(project, 2, "/subagents/a.jsonl", age=3600), shelved(project, 2, age=-60)]

    def left(keep, dry_run=False):
        collect(Store(project), older_than=None, keep=keep, dry_run=dry_run)
        return [path for path in (old, *recent) if path.exists()]

    assert left(None) == left(0, dry_run=True) == [old, *recent]
    assert left(1) == recent
    assert left(0) == []
