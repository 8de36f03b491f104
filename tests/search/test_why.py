"""`orca why`, on real files and real git. Above all, it must not give the user's lines to a run."""

import json
import shutil

import pytest

APP = "def total(prices):\n    result = sum(prices)\n    return result\n"
MEAN = "def mean(prices):\n    result = total(prices) / len(prices)\n    return result\n"
ADD_MEAN = f"cat >> app.py <<'END'\n{MEAN}END"
USERS = "def users_own(prices):\n    result = max(prices) - min(prices)\n    return result\n"


def write(path, text):
    return "Write", {"file_path": path, "content": text}


def test_it_names_the_run_the_prompt_and_the_words(work):
    work.start({"app.py": APP})
    run = work.run("ls", ADD_MEAN, prompt="Add a mean")
    work.commit()
    commit = work.project.git("rev-parse", "HEAD").strip()
    work.commit({"app.py": f"import math\n{APP}{MEAN}"})
    why = work.project.orca("why", f"{work.project.dir}/app.py:6:12:", "--json").json
    assert why == work.orca.why("./app.py", 6)
    wanted = {"runId": run, "prompt": "Add a mean", "said": "Step 2.", "turn": 2, "commit": commit}
    assert why.items() >= wanted.items() and why["evidence"] == "call"
    printed = work.project.orca("why", "app.py:6").out
    assert all(text in printed for text in (run, "Add a mean", "Step 2.", f"--seq {why['seq']}"))
    assert "No run wrote this line" in work.project.orca("why", "app.py:4").out


@pytest.mark.parametrize("fs", [True, False], ids=["snapshots", "calls"])
@pytest.mark.parametrize("git", [True, False], ids=["git", "no-git"])
def test_equal_lines_of_the_users_are_told_apart(work, fs, git):
    work.start({"app.py": APP}, git=git)
    run = work.run(ADD_MEAN, fs=fs)
    text = "\ufeff" + (USERS + APP + MEAN + USERS).replace("\n", "\r\n")
    (work.project.dir / "app.py").write_bytes(text.encode())
    assert work.authors("app.py") == dict.fromkeys((7, 8, 9), run)


def test_lines_are_followed_through_renames_moves_and_indentation(work):
    work.start({"app.py": APP, "other.py": USERS})
    run = work.run(ADD_MEAN)
    work.project.git("mv", "app.py", "early.py")
    assert work.authors("early.py") == dict.fromkeys((4, 5, 6), run)
    work.commit()
    work.commit({"early.py": APP, "other.py": MEAN + USERS})
    work.project.write({"other.py": "class Prices:\n" + (MEAN + USERS).replace("    ", "\t\t")})
    assert work.authors("other.py") == dict.fromkeys((2, 3, 4), run) and not work.authors("early.py")
    assert work.orca.why("other.py", 2)["writtenTo"] == "app.py"


def test_a_line_that_the_user_changed_copied_or_typed_again_is_theirs(work):
    work.start({"app.py": APP})
    run = work.run(ADD_MEAN)
    work.commit({"copy.py": MEAN})
    work.commit({"app.py": APP + MEAN.replace("len(", "count(")})
    assert work.authors("app.py") == {4: run, 6: run} and not work.authors("copy.py")
    work.commit({"app.py": APP})
    work.project.write({"app.py": APP + MEAN})
    assert not work.authors("app.py")


def test_a_line_that_was_dropped_before_the_commit_is_the_users_when_it_returns(work):
    work.start({"app.py": APP})
    run = work.run(ADD_MEAN)
    work.commit({"app.py": APP + MEAN.replace("len(", "count(")})
    work.commit({"app.py": APP + MEAN})
    assert work.authors("app.py") == {4: run, 6: run}


def test_lines_outlive_a_rebase_and_a_squash(work):
    work.start({"app.py": APP})
    work.project.git("switch", "-qc", "topic")
    run = work.run(ADD_MEAN)
    work.commit()
    work.project.git("switch", "-q", "main")
    work.commit({"app.py": USERS + APP})
    work.project.git("rebase", "-q", "main", "topic")
    assert work.authors("app.py") == dict.fromkeys((7, 8, 9), run)
    work.project.git("checkout", "-q", "--orphan", "squashed")
    work.commit()
    assert work.authors("app.py") == dict.fromkeys((7, 8, 9), run)


def test_the_latest_of_two_runs_wrote_what_both_did(work):
    work.start({"app.py": APP})
    work.run(ADD_MEAN)
    work.project.git("checkout", "app.py")
    second = work.run(ADD_MEAN)
    third = work.run("sed -i 's/len(prices)/len(set(prices))/' app.py")
    assert work.authors("app.py") == {4: second, 5: third, 6: second}
    assert work.orca.why("app.py", 5)["evidence"] == "command"


@pytest.mark.parametrize(
    "steps",
    [
        ["cp app.py new.py"],
        ["cat app.py > new.py"],
        ["mv app.py new.py"],
        [write("new.py", APP + USERS), write("app.py", "")],
        [write("app.py", ""), write("new.py", USERS + APP)],
    ],
    ids=["cp", "cat", "mv", "write-then-remove", "remove-then-write"],
)
def test_a_run_is_not_the_author_of_what_it_moves_or_copies(work, steps):
    work.start({"README": "Prices\n"})
    work.project.write({"app.py": APP + USERS})
    work.run(*steps)
    assert not work.authors("new.py")


def test_what_git_brings_back_keeps_its_author(work):
    work.start({"app.py": APP})
    story = work.story()
    shutil.copytree(work.project.dir / ".git", story.work / ".git")
    (story.work / "app.py").write_text(USERS + APP)
    story.snapshot(by_user=True)
    (call,) = story.turn(f"cat >> app.py <<'END' && git stash\n{MEAN}END")
    story.turn("git stash pop")
    shutil.rmtree(story.work / ".git")
    assert work.finish(story) and work.authors("app.py") == dict.fromkeys((7, 8, 9), story.id)
    assert work.orca.why("app.py", 8)["seq"] == call


@pytest.mark.parametrize("meanwhile", [None, "sleep 0", "sh test.sh", write("app.py", APP + MEAN)])
def test_an_edit_during_a_run_is_the_users(work, meanwhile):
    work.start({"app.py": APP, "test.sh": ""})
    story = work.story()
    snapshot = story.snapshot

    def edit_first(**marks):
        with (story.work / "app.py").open("a") as file:
            file.write("# by hand, in the editor\n")
        story.snapshot = snapshot
        snapshot(**marks)

    story.snapshot = edit_first
    story.turn(meanwhile) if meanwhile else story.snapshot(by_user=True)
    work.finish(story)
    assert list(work.authors("app.py")) == ([4, 5, 6] if isinstance(meanwhile, tuple) else [])


def test_without_snapshots_an_overwritten_file_keeps_the_lines_that_were_shown(work):
    work.start({"README": "Prices\n"})
    work.project.write({"app.py": USERS})
    run = work.run("cat -n app.py", f"cat <<END > app.py\n{USERS}print(users_own([1, 2]))\nEND", fs=False)
    work.commit()
    assert work.authors("app.py") == {4: run}


@pytest.mark.parametrize("quote", [json.dumps, "`{}`".format, repr])
def test_a_patch_in_a_script_counts_only_if_it_was_applied(work, quote):
    work.start({"app.py": APP})
    story = work.story(fs=False)
    for old, new, result in [
        ("def total(prices):", 'def total(prices="none"):', "Script failed\nScript error: no such lines"),
        ("    result = sum(prices)", '    result = sum(prices, start="0")', "Script completed\n{}"),
    ]:
        patch = f"*** Begin Patch\n*** Update File: app.py\n@@\n-{old}\n+{new}\n*** End Patch"
        call = story.add(
            "tool.call", name="exec", input=f"// it's next\ntext(await tools.apply_patch({quote(patch)}))"
        )
        story.add("tool.result", [call], result)
        work.project.write({"app.py": (work.project.dir / "app.py").read_text().replace(old, new)})
    assert work.authors("app.py") == {2: story.id}


def test_a_recording_comes_before_its_fork_and_a_replay_writes_nothing(work):
    work.start({"app.py": APP})
    recording = work.story()
    recording.turn(ADD_MEAN)
    replay = work.story(parent_run=recording.id)
    replay.turn("echo '# only in the replay' >> app.py", source="trace")
    fork = work.story(parent_run=recording.id, fork_point=1)
    fork.turn(ADD_MEAN, "echo '# only in the fork, whose patch was taken' >> app.py", source="live")
    for story in (recording, replay, fork):
        story.end()
    work.commit({"app.py": f"{APP}{MEAN}# only in the fork, whose patch was taken\n# only in the replay\n"})
    assert work.authors("app.py") == {4: recording.id, 5: recording.id, 6: recording.id, 7: fork.id}
    assert "only if you took over" in work.project.orca("why", "app.py:7").out


@pytest.mark.parametrize(
    ("place", "code", "message"),
    [
        ("app.py", 2, "write it as FILE:LINE"),
        ("app.py:4", 2, "it has 3 lines"),
        ("gone.py:1", 1, "there is no file gone.py"),
        ("link:1", 2, "outside this project"),
        ("binary:1", 1, "cannot be read as text"),
    ],
)
def test_a_place_that_is_no_line_is_refused(work, place, code, message):
    work.start({"app.py": APP, "binary": "\0", "../outside": "text\n"}, git=False)
    (work.project.dir / "link").symlink_to("../outside")
    assert message in work.project.orca("why", place, code=code).err
    assert not (work.project.dir / ".orca").exists()
