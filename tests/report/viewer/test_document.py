"""What goes into the page, and the `export` command."""

import json
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orca.api import Orca
from orca.match.results import Difference
from orca.report.viewer import parts
from orca.report.viewer.conversation import History
from orca.report.viewer.page import document
from orca.trace.store import Store
from tests.report.viewer.hostile import write_run
from tests.trace import runs


def shown(writer, type):
    writer.seal(0)
    store = Store(writer.dir.parents[2])
    events = document(store, store.open("last"))["events"]
    return [event["parts"] for event in events if event["type"] == type]


@pytest.mark.parametrize(
    ("dialect", "field"), [("anthropic", "messages"), ("openai", "messages"), ("openai-responses", "input")]
)
def test_each_request_shows_only_its_new_words_even_if_they_were_said_before(tmp_path, dialect, field):
    writer, history = runs.start(tmp_path), []
    prompts = ["start", *["go on"] * 5, "stop"]
    for turn, prompt in enumerate(prompts):
        history.append({"role": "user", "content": prompt})
        for _ in ("first try", "retry"):
            body = json.dumps({"model": "m", field: history})
            writer.append("model.request", "agent", turn=turn, attrs={"dialect": dialect}, body=body)
        history.append({"role": "assistant", "content": f"step {turn}"})

    said = [[p["text"] for p in request if p["kind"] == "user"] for request in shown(writer, "model.request")]

    assert said[::2] == [[prompt] for prompt in prompts]
    assert not any(said[1::2])


@given(
    st.lists(st.tuples(st.integers(0, 2), st.integers(0, 2), st.lists(st.text('ab"]},: \\', max_size=4)))),
    st.sampled_from([None, 1]),
)
def test_history_leaves_out_only_messages_that_it_has_read(steps, indent):
    history, threads, read = History(), [[], [], []], []
    for thread, undone, added in steps:
        messages = threads[thread] = threads[thread][: len(threads[thread]) - undone] + added
        body = {"system": {"messages": [1]}, "messages": messages, "after": [thread]}
        rest, skipped = history.read(json.dumps(body, indent=indent))
        assert rest == body | {"messages": messages[skipped:]}
        assert not skipped or any(earlier[:skipped] == messages[:skipped] for earlier in read)
        read.append(messages)


def test_history_reads_a_bounded_tail_of_threads_that_take_turns():
    history = History()
    for length in range(50):
        for name in "ab":
            rest, _ = history.read(json.dumps({"messages": [name] * length}))
            assert len(rest["messages"]) <= 5


def test_the_matchers_differences_are_split_into_their_sides(tmp_path):
    differences = [Difference("system", 'say "a"; b', "", "date"), Difference("messages[1]", "x\ny", "z")]
    writer = runs.start(tmp_path)
    writer.append("divergence", "orca", turn=1, attrs={"detail": "; ".join([*map(str, differences), "more"])})

    assert [(part["title"], part["text"]) for part in shown(writer, "divergence")[0]] == [
        ("system (date)", 'say "a"; b\n'),
        ("messages[1]", "x\\ny\nz"),
        ("", "more"),
    ]


def test_typed_input_and_mcp_messages_show_their_words(tmp_path):
    writer = runs.start(tmp_path)
    typed = {"rule": "typed", "kind": "prompt", "text": "Fix it"}
    writer.append("note", "user", turn=1, attrs=typed, payload=[{"keys": "Fix it\r"}])
    answer = {"id": 1, "result": {"content": [{"type": "text", "text": "two\nlines"}, {"type": "image"}]}}
    writer.append("mcp.response", "tool", turn=1, payload=answer)

    [[result, whole]], [[prompt]] = shown(writer, "mcp.response"), shown(writer, "note")

    assert (prompt["kind"], prompt["text"]) == ("user", "Fix it")
    assert result["text"] == "two\nlines" and json.loads(whole["text"]) == answer


def test_a_page_that_is_too_large_shortens_its_longest_texts_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "MAX_PART", 4000)
    monkeypatch.setattr(parts, "MAX_TOTAL", 5000)
    writer, logs = runs.start(tmp_path), []
    for text in ("a " * 3000, "short", "b " * 3000):
        writer.append("tool.result", "harness", turn=1, payload=text)

    kept = [(len(part["text"]), part["cut"]) for (part,) in shown(writer, "tool.result")]
    Orca(tmp_path, on_log=logs.append).export()

    assert kept == [(2000, 4000), (5, 0), (2000, 4000)]
    assert "only the first 2,000 characters of 2 texts" in logs[-1].message


def test_a_lost_payload_is_named_in_its_place(tmp_path):
    writer = runs.start(tmp_path)
    writer.append("tool.result", "harness", turn=1, payload="word " * 2000)
    next(writer.dir.glob("blobs/*/*")).unlink()
    [[part]] = shown(writer, "tool.result")
    assert part["kind"] == "notice" and "cannot read the payload of event 1" in part["text"]


def test_export_writes_each_format_under_its_own_name(tmp_path):
    orca, run = Orca(tmp_path), write_run(tmp_path, "plain")
    for format in ("html", "bundle", "v0", "otlp"):
        orca.export(format=format)

    assert (tmp_path / "trace.html").read_text().startswith("<!doctype html>")
    assert zipfile.is_zipfile(tmp_path / f"{run}.orca.zip") and zipfile.is_zipfile(tmp_path / f"{run}.v0.zip")
    assert json.loads((tmp_path / "trace.otlp.json").read_text())["resourceSpans"]


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        ("run_000000000000", 1, "run_000000000000"),
        ("-o run.zip", 2, "--format bundle"),
        ("-o missing/run.html", 1, "its folder exists"),
        ("-o planted.html", 1, "a link"),
        ("--sign key.pem", 2, "only a bundle"),
        ("--to 3", 2, "add --card"),
        ("--card a.gif", 2, ".svg or .png"),
        ("--card --to 999", 1, "999"),
    ],
)
def test_export_refuses_with_a_reason_and_writes_nothing(tmp_path, monkeypatch, capsys, words, code, message):
    from orca import cli

    write_run(tmp_path, "plain")
    (tmp_path / "planted.html").symlink_to("elsewhere")
    monkeypatch.chdir(tmp_path)

    assert cli.run(["export", *words.split()]) == code
    assert message in capsys.readouterr().err
    assert sorted(path.name for path in tmp_path.iterdir()) == [".orca", "planted.html"]
