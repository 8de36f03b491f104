"""A trace is untrusted: whatever its fields hold, a report neither crashes nor drives the terminal."""

import json
import random
import re
import shlex
import sys
from typing import get_args

import pytest

from orca.trace.models import EventType
from tests.report.story import Story

EVIL = "E\x1b]52;c;aGk=\x07\x1b[2J\x9b1A\r\x08\u202e\nV"
ACTS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e]")
OUR_COLOURS = re.compile(r"\x1b\[(?:[012]|3[1236])m")
KEYS = """path old_path status name input command argv cwd host port method reason error message rule kind
level detail model upstream stop_reason signal cause tree server tool paths ref dropped parent_run from to
node mode sandbox engine limits mounts enforced allow_host exit_code input_tokens output_tokens duration_ms
bytes changes blocked helper turns count text agent_id parent verdict entries""".split()  # noqa: SIM905
NOTES = ("typed", "stdin", "verify", "mcp_instrumented", "mcp_exited", "git_commits", "git_commits_refused")
TYPES = get_args(EventType)


def reports(orca, story, other):
    """The output of every report on the run."""
    seqs = range(story.writer.count)
    commands = [["show"], ["show", "--all"], ["show", "--usage"], ["graph"], ["audit"], ["diff"]]
    commands += [["show", "--path", "."], *(["show", "--seq", seq] for seq in seqs)]
    for command in [*([name, story.id, *flags] for name, *flags in commands), ["diff", story.id, other]]:
        yield orca(*command, code=None)
    yield orca("blame", story.id, EVIL, code=None)
    yield orca("export", story.id, "--format", "otlp", code=None)


def test_no_field_drives_the_terminal(orca, tmp_path, monkeypatch):
    story = Story(tmp_path, {EVIL: EVIL}, prompt=EVIL, argv=[EVIL], adapter={"id": EVIL}, fork_model=EVIL)
    story.turn((EVIL, {EVIL: EVIL}), f"cat ./*; rm ./*; make test {shlex.quote(EVIL)}", say=EVIL, model=EVIL)
    for type in TYPES:
        story.add(type, [3], EVIL, **dict.fromkeys([EVIL, *KEYS], EVIL))
    for rule in NOTES:
        story.add("note", [], EVIL, **dict.fromkeys(KEYS, EVIL) | {"rule": rule})
    story.turn()
    story.add("run.end", exit_code=1, cause=EVIL)
    story.writer.seal(1)
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.delenv("NO_COLOR", raising=False)
    seen = 0
    for done in reports(orca, story, Story(tmp_path).end()):
        assert not ACTS.search(OUR_COLOURS.sub("", done.out + done.err)), done
        seen += "\\x1b" in done.out
    assert seen > len(TYPES)


@pytest.mark.parametrize("seed", range(3))
def test_fields_of_the_wrong_type_crash_nothing(orca, tmp_path, seed):
    pick = random.Random(seed).choice
    odd = [
        None,
        True,
        -1,
        10**400,
        1.5,
        "",
        "x",
        "\ud800",
        [],
        [[1], None],
        {},
        {"path": {"a": []}},
        "docker",
    ]
    story = Story(tmp_path, {"a": "a"})
    story.turn("rm a")
    for type in TYPES:
        story.add(type, [pick(range(story.writer.count))], pick(odd[4:]))
    story.end()
    path = story.writer.dir / "events.jsonl"
    events = [json.loads(line) for line in path.read_text().splitlines()]
    for event in events:
        event["attrs"] = {key: pick(odd) for key in KEYS} | (event.get("attrs", {}) if seed else {})
    path.write_text("".join(json.dumps(event) + "\n" for event in events))
    assert "have changed since" in orca("show").out
    assert sum(done.code == 0 for done in reports(orca, story, story.id)) > len(TYPES)
