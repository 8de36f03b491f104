import json
import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orca.base.errors import OrcaError
from orca.trace import jsonio, log
from orca.trace.events import FsSnapshot
from orca.trace.reader import Trace
from orca.trace.validation import validator
from tests.trace.runs import exchange, finish, start

ENVELOPE = {"seq": 99, "ts": "2026-01-01T00:00:00Z", "mono_us": 0, "turn": 0, "type": "note", "actor": "orca"}


@pytest.fixture
def run(tmp_path):
    writer = start(tmp_path)
    exchange(writer, "q" * 5000)
    return finish(writer)


def line(**fields):
    return json.dumps(ENVELOPE | fields).encode() + b"\n"


def add(run, data):
    with (run / "events.jsonl").open("ab") as file:
        file.write(data)


def edit_manifest(run, **fields):
    path = run / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


def test_the_published_example_reads_as_documented(shared):
    trace = Trace(shared / "traces" / "run_9f2c14a03b71")
    assert (len(trace.events), trace.problems, trace.integrity()) == (26, [], "verified")
    assert [point.seq for point in trace.checkpoints()] == [1, 13, 14, 15, 16, 17, 20, 23, 24, 25]
    assert [response.seq for _, response in trace.exchanges()] == [3, 7, 11, 19, 22]
    assert isinstance(trace.payload(trace.event(2)), dict)
    assert isinstance(trace.payload(trace.event(14)), str)
    assert trace.body(trace.event(6)) is None
    for event in trace.events:
        validator("event").validate(event.raw())
    for name in ("manifest", "redactions"):
        validator(name).validate(json.loads((trace.dir / f"{name}.json").read_text()))


BAD_LINES = {
    "null": b"null\n",
    "not utf-8": b"\xff\xfe\n",
    "deep": line()[:-2] + b',"payload":' + b"[" * 200 + b"]" * 200 + b"}\n",
    "very deep": b"[" * 200_000 + b"\n",
    "nan": line(attrs={"n": float("nan")}),
    "overflow": line()[:-2] + b',"payload":1e999}\n',
    "type": line(type="model.dream"),
    "key": line(**{"\x1b[2J\udc80": 1}),
    "year": line(ts="+275760-09-13T00:00:00Z"),
    "month": line(ts="2026-13-01T00:00:00Z"),
    "offset": line(ts="0001-01-01T00:00:00+23:00"),
    "clock": line(mono_us=10**30),
    "repeated seq": line(seq=0),
    "cycle": line(causes=[99]),
}


@pytest.mark.parametrize("bad", BAD_LINES.values(), ids=BAD_LINES)
def test_a_bad_line_is_listed_and_costs_no_other(run, bad):
    add(run, bad + line(seq=100))
    trace = Trace(run)
    assert [event.seq for event in trace.events] == [0, 1, 2, 3, 100]
    (problem,) = trace.problems
    assert str(problem).startswith("events.jsonl line 5: ")
    assert str(problem).isprintable()
    assert trace.integrity() == "mismatch"


def test_a_log_cut_anywhere_keeps_its_whole_lines(run):
    whole = (run / "events.jsonl").read_bytes()
    for size in range(0, len(whole), 7):
        (run / "events.jsonl").write_bytes(whole[:size])
        trace = Trace(run)
        assert len(trace.events) == whole[: size + 1].count(b"\n")
        assert {problem.message for problem in trace.problems} <= {"it is cut short"}


def test_a_bom_crlf_and_blank_lines_change_nothing(run):
    before = Trace(run)
    for name in ("events.jsonl", "manifest.json"):
        (run / name).write_bytes(b"\xef\xbb\xbf" + (run / name).read_bytes().replace(b"\n", b"\r\n\r\n"))
    after = Trace(run)
    assert (after.events, after.manifest, after.problems) == (before.events, before.manifest, [])


junk = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=4),
    lambda inner: (
        st.lists(inner, max_size=4)
        | st.dictionaries(st.sampled_from(["$blob", "$body", "bytes", "tree", "format", "media_type"]), inner)
    ),
    max_leaves=6,
)
types = st.sampled_from(["model.request", "model.response", "fs.snapshot", "net.request", "run.start"])
changes = st.dictionaries(st.sampled_from([*ENVELOPE, "attrs", "causes"]), junk, max_size=1)


@settings(max_examples=150)
@given(st.lists(st.tuples(types, junk, junk, changes), max_size=4), st.binary(max_size=20))
def test_no_log_raises_anything_but_an_orca_error(tmp_path_factory, rows, tail):
    run = finish(start(tmp_path_factory.mktemp("project")))
    for seq, (type, value, payload, change) in enumerate(rows, 2):
        add(run, line(**{"seq": seq, "type": type, "attrs": {"tree": value}, "payload": payload} | change))
    add(run, tail)
    trace = Trace(run)
    assert len(trace.events) + len(trace.problems) >= 2 + len(rows)
    assert {point.tree for point in trace.checkpoints()} <= {None}
    for event in trace.events:
        assert not isinstance(event, FsSnapshot) or isinstance(event.tree, str)
        for read in (trace.payload, trace.body, trace.body_bytes):
            try:
                read(event)
            except OrcaError as error:
                assert f"event {event.seq}" in error.message


@pytest.mark.parametrize(
    ("limit", "value"), [("MAX_LINE", 50), ("MAX_EVENTS", 3), ("MAX_LOG", 300), ("MAX_VALUES", 20)]
)
def test_a_log_past_a_limit_is_refused(run, monkeypatch, limit, value):
    monkeypatch.setattr(log, limit, value)
    with pytest.raises(OrcaError, match="has more than"):
        Trace(run)


def test_overlapping_exchanges_pair_by_cause_and_old_ones_by_position(tmp_path):
    writer = start(tmp_path)
    asked = [writer.append("model.request", "agent", turn=1) for _ in range(4)]
    for causes in ([asked[1]], [], [], [0]):
        writer.append("model.response", "model", turn=1, causes=causes)
    pairs = [
        (request.seq, response and response.seq) for request, response in Trace(finish(writer)).exchanges()
    ]
    assert pairs == [(1, 6), (2, 5), (3, 7), (4, None)]


def test_checkpoints_end_at_a_request_that_was_never_answered(tmp_path):
    writer = start(tmp_path)
    writer.append("fs.snapshot", "orca", turn=0, attrs={"tree": "a" * 40})
    writer.append("model.request", "agent", turn=1)
    writer.append("fs.snapshot", "orca", turn=1, attrs={"tree": "b" * 40})
    assert Trace(finish(writer)).checkpoints() == [(1, 0, "a" * 40)]


def test_a_changed_blob_is_refused_unless_orcareplay_scrubbed_it(run):
    next(run.glob("blobs/*/*")).write_text('"<redacted:scrub:0a1b2c3d>"')
    (run / "redactions.json").write_text('{"policy_version": 1, "records": [{"rule": "scrub", "count": 1}]}')
    trace = Trace(run)
    with pytest.raises(OrcaError, match="does not match its hash"):
        trace.body(trace.event(1))
    events = run / "events.jsonl"
    events.write_bytes(events.read_bytes().replace(b',"format":2', b""))
    assert Trace(run).body(trace.event(1)) == "<redacted:scrub:0a1b2c3d>"


def test_a_blob_id_cannot_name_a_path(run):
    add(run, line(payload={"$blob": "sha256:../../manifest.json", "bytes": 1}))
    trace = Trace(run)
    with pytest.raises(OrcaError, match="not a SHA-256"):
        trace.payload(trace.event(99))


@pytest.mark.parametrize("pattern", ["manifest.json", "events.jsonl", "blobs", "blobs/*", "blobs/*/*"])
def test_no_link_is_followed(run, tmp_path, pattern):
    path = next(run.glob(pattern))
    path.symlink_to(path.rename(tmp_path / "outside"))
    with pytest.raises(OrcaError, match="cannot read"):
        trace = Trace(run)
        trace.body(trace.event(1))


def test_a_pipe_in_place_of_the_log_does_not_hang(run):
    (run / "events.jsonl").unlink()
    os.mkfifo(run / "events.jsonl")
    with pytest.raises(OrcaError, match="not a regular file"):
        Trace(run)


@pytest.mark.parametrize("fields", [{"mounts": ["/"]}, {"run_id": "../x"}, {"argv": "sh"}])
def test_a_bad_manifest_names_the_field(run, fields):
    edit_manifest(run, **fields)
    with pytest.raises(OrcaError, match=rf"manifest\.json of {run.name}: {next(iter(fields))}"):
        Trace(run)


def test_a_newer_format_asks_for_an_upgrade(run):
    events = run / "events.jsonl"
    original = events.read_bytes()
    events.write_bytes(original.replace(b'"format":2', b'"format":3'))
    with pytest.raises(OrcaError, match="newer format"):
        Trace(run)
    events.write_bytes(original)
    edit_manifest(run, schema_version="1.0.0", novelty=True)
    with pytest.raises(OrcaError, match="newer format") as caught:
        Trace(run)
    assert "upgrade" in caught.value.hint


def test_values_are_counted_before_they_are_built_and_text_is_not_mistaken_for_them():
    with pytest.raises(ValueError, match="values"):
        jsonio.loads(b"[" + b"[]," * 5_000_000 + b"0]")
    assert jsonio.count_values(jsonio.dumps(['\\",[{' * 5000, 1])) == 2
