import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orca.api import Orca
from orca.base.errors import OrcaError
from orca.trace.reader import Trace
from tests.share.recorded import files_of, recorded
from tests.support.schemas import check_trace
from tests.trace.runs import finish, start


def read_as_v0(folder):
    """Each event with its payload, read with nothing but the v0 rules."""
    for line in (folder / "events.jsonl").read_bytes().splitlines():
        event = json.loads(line)
        payload = event.get("payload")
        if isinstance(payload, dict) and "$blob" in payload:
            digest = payload["$blob"].removeprefix("sha256:")
            payload = json.loads((folder / "blobs" / digest[:2] / digest).read_bytes())
        yield event, payload


def test_the_plain_form_needs_nothing_of_ours(project, orca, tmp_path):
    run = recorded(project, padding=200_000)
    assert (run / "bodies.zst").exists()
    orca.export("last", tmp_path / "plain", format="v0")
    original = Trace(run)
    assert [payload for _, payload in read_as_v0(tmp_path / "plain")] == [
        *map(original.payload, original.events)
    ]
    assert not (tmp_path / "plain" / "bodies.zst").exists()
    assert files_of(check_trace(tmp_path / "plain").dir) == files_of(run)


def test_a_zip_of_the_plain_form_can_be_imported(project, orca, receiver, tmp_path):
    run = recorded(project, padding=200_000)
    imported = receiver.import_run(orca.export("last", tmp_path / "plain.zip", format="v0")["path"])
    assert files_of(check_trace(imported["runDir"]).dir) == files_of(run)


def test_a_folder_that_holds_something_is_not_replaced(project, orca):
    recorded(project)
    with pytest.raises(OrcaError, match="exists already"):
        orca.export("last", project, format="v0")


@settings(max_examples=30)
@given(st.lists(st.integers(0, 5), max_size=12))
def test_overlapping_exchanges_pair_by_position(tmp_path_factory, steps):
    project = tmp_path_factory.mktemp("project")
    writer, asked, results = start(project), {}, []
    for call in steps:  # a number's first mention asks, and its second answers
        if call in asked:
            seq, name = asked.pop(call)
            answer = writer.append("model.response", "model", turn=1, causes=[seq], body=name)
            results = [writer.append("tool.call", "model", turn=1, causes=[answer])]
        else:
            name = f"call {writer.count}"
            asked[call] = writer.append("model.request", "agent", turn=1, causes=results, body=name), name
    finish(writer)
    Orca(project).export("last", project / "plain", format="v0")

    events = list(read_as_v0(project / "plain"))
    requests, responses = (
        [p for e, p in events if e["type"] == t] for t in ("model.request", "model.response")
    )
    assert len(requests) - len(responses) == len(asked)
    assert requests[: len(responses)] == responses
    assert len(check_trace(project / "plain").events) == writer.count
