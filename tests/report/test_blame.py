"""`orca blame`, the search behind `orca bisect`, and the answers when there is nothing to find."""

import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orca.run.bisect import SHORT_RUN, first_change
from tests.report.story import Story

FILES = {"a.txt": "one\ntwo\nthree\n", "src/b.py": "b\n", "gen.sh": "echo made > a.txt"}


def causes(orca, path):
    changes = orca("blame", path, "--json").json["changes"]
    return [[(cause["summary"], cause["evidence"]) for cause in change["causes"]] for change in changes]


@pytest.mark.parametrize(
    ("command", "path", "evidence"),
    [
        ("echo x >> ./a.txt", "a.txt", "names the path"),
        ("rm *.txt", "a.txt", "*.txt matches the path"),
        ("rm ?.txt", "a.txt", "?.txt matches the path"),
        ("find . -name '*.py' -delete", "src/b.py", "*.py matches the path"),
        ("rm -r src/", "src/b.py", "names its folder src"),
        ("sh gen.sh", "a.txt", ""),
    ],
)
def test_the_writer_is_found_among_calls_that_could_not_write_it(orca, tmp_path, command, path, evidence):
    story = Story(tmp_path, FILES)
    write = ("Write", {"file_path": "other.md", "content": f"see {path}"})
    story.turn(("Read", {"file_path": path}), f"cat {path}", command, write)
    story.end()
    assert causes(orca, path) == [[(command, evidence)]]


def test_it_says_when_several_calls_could_be_the_cause(orca, tmp_path):
    story = Story(tmp_path, FILES | {"idle.sh": ""})
    story.turn("sh idle.sh", "sh gen.sh")
    story.end()
    assert causes(orca, "a.txt") == [[("sh idle.sh", ""), ("sh gen.sh", "")]]
    assert "Any of these 2 calls could be the cause" in orca("blame", "a.txt").out
    graph = orca("graph", "--json").json
    assert not [edge for edge in graph["edges"] if graph["nodes"][edge["to"]]["type"] == "fs.change"]


@pytest.mark.parametrize(
    "bystander",
    [
        ("Write", {"file_path": "notes.md", "content": "Then run rm a.txt"}),
        "echo rm a.txt",
        "cd src && ls ../a.txt 2>/dev/null | wc -l 2>&1",
    ],
)
@pytest.mark.parametrize("shims", [True, False])
def test_a_call_that_only_quotes_the_command_is_not_blamed(orca, tmp_path, bystander, shims):
    story = Story(tmp_path, FILES)
    _, call = story.turn(bystander, "rm a.txt", shims=shims)
    story.end()
    (change,) = orca("blame", "a.txt", "--json").json["changes"]
    assert [cause["seq"] for cause in change["causes"]] == [call]


def test_twin_calls_get_a_command_each(orca, tmp_path):
    story = Story(tmp_path, FILES)
    story.turn("sh gen.sh", "sh gen.sh")
    story.end()
    (change,) = orca("blame", "a.txt", "--json").json["changes"]
    assert [cause["commands"] for cause in change["causes"]] == [["sh gen.sh"]] * 2


@pytest.mark.parametrize("other", ["cat a.txt && sh idle.sh", "sh idle.sh 'SELECT * FROM t'"])
def test_a_read_or_a_quoted_star_is_no_evidence(orca, tmp_path, other):
    story = Story(tmp_path, FILES | {"idle.sh": ""})
    story.turn(other, "sh gen.sh")
    story.end()
    assert causes(orca, "a.txt") == [[(other, ""), ("sh gen.sh", "")]]


def test_a_call_that_is_a_program_can_read_in_a_shell_and_edit_beside_it(orca, tmp_path):
    """As Codex writes them."""
    code = (
        'await tools.exec_command({cmd: "cat a.txt"}); await tools.apply_patch("*** Delete File: a.txt\\n")'
    )
    story = Story(tmp_path, FILES)
    story.turn(("exec", code))
    story.add("shell.result", [story.add("shell.exec", command="cat a.txt")], exit_code=0)
    (story.work / "a.txt").unlink()
    story.snapshot()
    story.end()
    assert causes(orca, "a.txt") == [[(code, "names the path")]]


def test_an_unknown_tool_can_reach_past_its_path(orca, tmp_path):
    story = Story(tmp_path, FILES)
    (story.work / "a.txt").write_text("made\n")
    story.turn(("run_script", {"path": "gen.sh"}))
    story.end()
    assert causes(orca, "a.txt") == [[("gen.sh", "")]]


def test_what_was_left_running_stays_a_suspect_where_no_call_names_the_file(orca, tmp_path):
    story = Story(tmp_path, FILES | {"idle.sh": ""})
    story.turn("sh idle.sh &", "sh idle.sh 'a & b' 2>&1 && true")
    story.turn("sh gen.sh")
    story.turn("rm a.txt")
    story.end()
    assert causes(orca, "a.txt") == [
        [("sh gen.sh", ""), ("sh idle.sh &", "")],
        [("rm a.txt", "names the path")],
    ]


def test_a_killed_run_never_passes_its_last_snapshot_for_its_end(orca, tmp_path):
    story = Story(tmp_path, FILES)
    story.add("tool.call", name="Bash", input={"command": "rm a.txt"})
    unknown = "after seq 1 is unknown"
    for command in ("blame a.txt", "diff", "diff last last", "checkout out"):
        assert unknown in orca(*command.split()).err
    assert unknown in orca("show").out and "never" not in orca("blame", "a.txt").out
    assert orca("blame", "a.txt", "--json").json["cutOff"]
    story.end()
    assert not orca("blame", "a.txt").err


def test_it_says_when_no_call_could_be(orca, tmp_path):
    story = Story(tmp_path, FILES)
    (story.work / "a.txt").write_text("by hand\n")
    story.turn("ls")
    story.end()
    assert "No recorded call is known to write it" in orca("blame", "a.txt").out


def test_a_file_is_followed_back_through_a_rename(orca, tmp_path):
    story = Story(tmp_path, FILES)
    story.turn("echo four >> a.txt", say="It lacks a line.")
    story.turn("mv a.txt 'new name.txt'")
    story.end()
    edit, move = orca("blame", tmp_path / "new name.txt", "--json").json["changes"]
    assert (edit["turn"], edit["path"], move["turn"], move["oldPath"]) == (1, "a.txt", 2, "a.txt")
    assert '"It lacks a line." (in turn 1)' in orca("blame", "new name.txt").out


def test_a_subagent_is_not_quoted_for_the_main_agents_call(orca, tmp_path):
    story = Story(tmp_path, FILES)
    story.turn(say="Mine.")
    story.turn("ls", say="The subagent's.", agent_id="a1")
    story.turn("rm a.txt")
    story.end()
    assert '"Mine." (in turn 1)' in orca("blame", "a.txt").out
    assert "↳ Bash" in orca("show", "--turn", 2).out and "↳" not in orca("show", "--turn", 3).out


def test_a_path_that_never_changed_differs_from_a_slip(orca, tmp_path):
    run = Story(tmp_path, FILES).end()
    assert orca("blame", run, "src/b.py").out == f"src/b.py never changed in {run}.\n"
    assert "did you mean src/b.py?" in orca("blame", "b.py", code=1).err
    assert "src is a folder" in orca("blame", "src", code=1).err
    assert "PATH is missing" in orca("blame", run, code=2).err


COMMANDS = ["blame RUN a.txt", "bisect RUN --verify true", "diff RUN", "checkout RUN out"]


@pytest.mark.parametrize("command", [*COMMANDS, "show RUN", "graph RUN", "audit RUN", "diff RUN RUN"])
def test_a_missing_run(orca, tmp_path, command):
    assert "there are no runs" in orca(*command.replace("RUN", "last").split(), code=1).err
    Story(tmp_path).end()
    error = orca(*command.replace("RUN", "run_0123456789ab").split(), "--json", code=1).json["error"]
    assert "there is no run run_0123456789ab" in error["message"] and "orca list" in error["hint"]


@pytest.mark.parametrize("command", COMMANDS)
def test_a_run_without_snapshots(orca, tmp_path, command):
    run = Story(tmp_path, FILES, fs=False).end()
    err = orca(*command.replace("RUN", run).split(), code=1).err
    assert f"{run} has no snapshots" in err and "--no-fs" in err
    assert "unknown: there are no snapshots" in orca("show").out


def search(results, linear=False):
    tried = []

    async def passes(index):
        tried.append(index)
        return results[index]

    found = asyncio.run(first_change(len(results), passes, linear=linear))
    assert len(tried) == len(set(tried))
    return found, len(tried)


@given(st.lists(st.booleans(), min_size=1, max_size=40), st.booleans())
def test_the_search_finds_a_real_change(results, linear):
    found, _ = search(results, linear)
    first = next((index for index, result in enumerate(results) if result != results[0]), None)
    if linear:
        assert found == first
    elif found is None:
        assert first is None or (results[0] == results[-1] and len(results) > SHORT_RUN)
    else:
        assert results[found - 1] == results[0] != results[found]


def test_a_thousand_states_take_a_dozen_probes():
    assert search([True] * 613 + [False] * 387) == (613, 12)
