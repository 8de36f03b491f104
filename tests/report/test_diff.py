"""`orca diff` against the real `git apply`, and `orca checkout`."""

import os
import subprocess

import pytest

from tests.report.story import Story

FILES = {"a.txt": "one\ntwo\n", "dir/inner": "in\n", "run.sh": "true\n", "empty": "", "sp ace": "x\n"}
EDITS = {
    "binary": r"printf '\0\1\2\377' > a.txt; head -c 70000 /dev/urandom > big.bin",
    "modes": "chmod +x run.sh 'sp ace' empty; echo more >> run.sh",
    "links": "ln -s /etc/passwd out; rm a.txt; ln -s dir/inner a.txt",
    "odd names": r"""for n in 'q"uote' 'back\slash' -dash naïve ' lead' 'trail ' 'a b/c d' '*' \
        "$(printf 'new\nline\ttab')" "$(printf 'latin\351')"
        do mkdir -p 'a b'; echo x > "./$n"; done; : > 'em pty'; rm 'sp ace'""",
    "empty files": "rm empty; : > a.txt; : > new",
    "line ends": r"printf 'one\r\ntwo' > a.txt; printf 'caf\351\n\033[2J' > run.sh",
    "a file for a folder": "rm -r dir a.txt; echo x > dir; mkdir a.txt; echo y > a.txt/y",
    "a link for a folder": "mv dir real; ln -s real dir",
    "a rename": "mv a.txt dir/moved.txt",
    "text like a patch": r"printf -- '--- a/x\n+++ b/x\n@@ -1 +1 @@\ndiff --git a/x b/x\n' > a.txt",
}


def listing(folder):
    def state(path):
        return os.readlink(path) if path.is_symlink() else (path.read_bytes(), path.stat().st_mode & 0o100)

    paths = (path for path in folder.rglob("*") if path.is_symlink() or path.is_file())
    return {path.relative_to(folder): state(path) for path in paths}


def apply(patch, folder, *flags):
    data = patch.encode(errors="surrogateescape")
    env = {"PATH": os.environ["PATH"], "GIT_CEILING_DIRECTORIES": str(folder.parent)}
    subprocess.run(
        ["git", "apply", "--whitespace=nowarn", *flags], cwd=folder, input=data, env=env, check=True
    )


@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
def test_git_applies_the_patch(orca, tmp_path, edit):
    story = Story(tmp_path, FILES)
    start = listing(story.work)
    story.turn(edit)
    story.end()
    orca("checkout", "--at", 0, "copy")
    orca("checkout", "end")
    assert listing(tmp_path / "copy") == start != listing(story.work) == listing(tmp_path / "end")
    patch = orca("diff").out
    assert orca("diff", "--json").json["patch"].encode(errors="surrogateescape") == os.fsencode(patch)
    apply(patch, tmp_path / "copy")
    assert listing(tmp_path / "copy") == listing(story.work)
    for path in listing(story.work).keys() - start.keys():
        assert orca("blame", "--json", f"./{path}").json["changes"][0]["patch"]


def test_a_range_and_a_path_narrow_the_patch(orca, tmp_path):
    story = Story(tmp_path, FILES)
    story.turn("echo 1 >> a.txt")
    (second,) = story.turn("echo 2 >> dir/inner; echo 3 >> run.sh")
    story.end()

    def paths(*flags):
        return [line.split(" b/")[1] for line in orca("diff", *flags).out.split("\n") if line[:4] == "diff"]

    assert paths("--to", second) == ["a.txt"]
    assert paths("--from", second) == ["dir/inner", "run.sh"]
    assert paths("--path", "dir/") == ["dir/inner"]
    assert paths("--path", "*.txt", "--path", "run.sh") == ["a.txt", "run.sh"]
    assert (done := orca("diff", "--path", "empty")).out == "" and "changed" in done.err
    assert "later than" in orca("diff", "--from", second, "--to", 0, code=2).err


def test_checkout_overwrites_nothing(orca, tmp_path):
    story = Story(tmp_path, FILES)
    story.end()
    (story.work / "a.txt").write_text("mine")
    assert "not an empty folder" in orca("checkout", story.work, code=1).err
    assert (story.work / "a.txt").read_text() == "mine"


def test_two_runs_part_at_their_first_different_move(orca, tmp_path):
    def run(command, **reply):
        story = Story(tmp_path, FILES)
        story.turn("echo same > both.txt", say="First this.")
        story.turn(command, **reply)
        return story.end()

    a, b = run("rm a.txt"), run("echo x >> run.sh", output_tokens=1100)
    both = orca("diff", a, b, "--json").json
    assert [both[side]["partsAt"]["detail"] for side in "ab"] == ["rm a.txt", "echo x >> run.sh"]
    differing = [(file["path"], bool(file["a"]), bool(file["b"])) for file in both["files"]]
    assert differing == [("a.txt", True, False), ("run.sh", False, True)] and both["sameStart"]
    out = orca("diff", a, b).out
    assert "They part at turn 2" in out and "$0.0135" in out and "$0.0285" in out
    assert "never part" in (out := orca("diff", a, a).out) and "the same files" in out


def test_a_fork_goes_by_its_own_model_although_that_never_answered(orca, tmp_path):
    parent = Story(tmp_path).end()
    fork = Story(tmp_path, parent_run=parent, fork_point=1, fork_model="gpt-5").end()
    both = orca("diff", parent, fork, "--json").json
    assert (both["a"]["model"], both["b"]["model"]) == ("claude-sonnet-4-5", "gpt-5")
