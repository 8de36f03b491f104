"""A complete bundle runs for a teammate who has nothing of the project, and holds no secret file."""

import json
import os
import shutil
import stat
import subprocess
import zipfile
from types import SimpleNamespace

import pytest

from orca import Orca
from orca.base.errors import OrcaError
from orca.permissions import grants
from orca.share import bundle
from orca.share.archive import write_archive
from orca.trace.events import ToolResultEvent
from orca.workspace.kept.folders import Item
from orca.workspace.kept.sets import KeptFiles, write_index
from orca.workspace.repo.excerpt import Excerpt, make_from_excerpt
from orca.workspace.store.objects import StoreError
from tests.support.origin import say
from tests.support.project import KEY, Project
from tests.support.runs import record_agent, sh

pytestmark = pytest.mark.docker

TOKEN, OLD_TOKEN = "correct-horse-battery", "once-committed-by-mistake"
EXAMPLE = KEY.replace("made-up", "example")
EMPTIED = {b"dist/app.js": b"", b"dist/settings.json": b""}
STEPS = {
    "test": ".venv/bin/python -B -m checker 2>&1 | tail -5",
    "log": "git log --format='%H %an %s' && git show HEAD~2:source.txt && git describe --tags",
    "fixture": "git log --format=%s --stat -- fixture.py",
    "status": "git status -uno && git diff --cached",
    "listing": "ls dist; stat -c '%a %Y' source.txt; test -d empty",
    "read": "cat .env.example && cat dist/app.js dist/settings.json > /dev/null 2>&1; true",
    "commit": "echo four > source.txt && git commit -qam Fourth && git log -1 --format='%an %s'",
}


def results(project, run):
    trace = project.trace(run)
    return dict(zip(STEPS, map(trace.payload, trace.of(ToolResultEvent)), strict=True))


def carried(run_dir):
    kept = KeptFiles(run_dir, own=False)
    return {name: kept.read(name) for name in kept.sets()}


def plant(project):
    """A project with history, a private branch, a virtual environment, ignored files and secrets."""
    ignore = ".venv\ndist\n*.local\n_version.py\n.env\n"
    project.write({".gitignore": ignore, "source.txt": "one\n", ".env.example": "PORT=1\n"})
    project.write({".env.production": f"TOKEN={OLD_TOKEN}\n", "old.py": f"KEY = '{KEY}'\n"})
    project.write({"fixture.py": f"KEY = '{EXAMPLE}'\n"})
    project.commit()
    project.write({"fixture.py": f"EXAMPLE = '{EXAMPLE}'\n"})  # Its old version tells nothing new.
    project.git("tag", "-am", "First", "v1.0")
    project.git("rm", "-q", "old.py")
    for text in ("two\n", "three\n"):
        project.write({"source.txt": text})
        project.git("commit", "-qam", text)
    unrelated = project.git("commit-tree", "-m", "A private plan", "HEAD^{tree}").strip()
    project.git("branch", "takeover", unrelated)
    project.git("remote", "add", "origin", f"https://me:{TOKEN}@git.test/project")
    project.git("update-ref", "refs/remotes/origin/main", "HEAD~1")
    project.git("branch", "-qu", "origin/main")
    project.write({"staged.txt": "staged\n"})
    project.git("add", "staged.txt")
    subprocess.run(["/usr/bin/python3", "-m", "venv", "--without-pip", project.dir / ".venv"], check=True)
    packages = next((project.dir / ".venv/lib").glob("*/site-packages"))
    (packages / "checker.py").write_text("import _version\nprint('12 passed in', _version.V)\n")
    project.write({".venv/pip.conf": "[global]\nindex-url = https://me:pw@index.test\n"})
    project.write({"_version.py": "V = 7\n", "diary.local": "my diary", "dist/unread.txt": "never read"})
    project.write({".env": f"API_TOKEN={TOKEN}\n", "dist/app.js": TOKEN, "dist/settings.json": KEY})
    (project.dir / "empty").mkdir()
    os.utime(project.dir / "source.txt", (1000, 1000))


@pytest.fixture(scope="module")
def sent(tmp_path_factory):
    """One recording, exported after its dependencies, ignored files and repository were deleted."""
    project = Project.under(tmp_path_factory.mktemp("sender"))
    plant(project)
    run = record_agent(project, [*map(sh, STEPS.values()), say("Done.")]).json["runId"]
    for name in (".venv", "dist", ".git"):
        shutil.rmtree(project.dir / name)
    done = project.orca("export", "--format", "bundle", "--complete", "-o", "../run.zip", "--json")
    return SimpleNamespace(project=project, run=run, done=done, zip=project.dir.parent / "run.zip")


@pytest.fixture
def teammate(tmp_path):
    return Project.under(tmp_path / "teammate", "elsewhere")


@pytest.fixture
def sender(sent, tmp_path):
    """A copy of the sender's project, in which the run is the user's own."""
    folder = shutil.copytree(sent.project.dir, tmp_path / "sender", symlinks=True)
    grants.remember(folder / ".orca/runs" / sent.run, {})
    return Orca(folder)


def received(teammate, path):
    return carried(teammate.dir / ".orca/runs" / Orca(teammate.dir).import_run(path)["runId"])


def test_a_teammate_gets_the_same_result_from_every_step(sent, teammate):
    then = results(sent.project, sent.run)
    assert then["test"] == "exit 0\n12 passed in 7\n"
    assert "one\nv1.0-2-g" in then["log"] and "ahead of 'origin/main' by 1 commit" in then["status"]
    assert (then["listing"][-9:], then["commit"]) == ("644 1000\n", "exit 0\nTest User Fourth\n")

    teammate.write({".env": "MINE=1\n", "dist/mine": ""})
    done = teammate.orca("replay", sent.zip, "--json")
    assert done.json["reproduced"] and set(done.json["leftOut"]) == set(sent.done.json["leftOut"])
    assert results(teammate, done.json["traceRunId"]) == then
    assert "in place of the recorded history" not in done.err


def test_it_holds_no_secret_and_nothing_that_the_run_did_not_use(sent, teammate):
    sets = received(teammate, sent.zip)
    assert sets["ignored"] == {b"_version.py": b"V = 7\n", b"dist/unread.txt": b"", **EMPTIED}
    everything = b"\0".join(path + data for files in sets.values() for path, data in files.items())
    for text in (TOKEN, OLD_TOKEN, KEY, "index.test", "git.test", "diary", "takeover", "A private plan"):
        assert text.encode() not in everything, text


def test_the_export_lists_what_it_adds_and_what_it_lacks(sent):
    for line in ("dependencies, NOT redacted: .venv", "1 ignored file, NOT redacted: _version.py"):
        assert line in sent.done.err
    assert "3 commits of main, origin/main, v1.0" in sent.done.err
    assert "user.email=test@example.com" in sent.done.err and "the bundle lacks" in sent.done.err
    assert set(sent.done.json["leftOut"]) == {
        *(
            ".env",
            ".env.production",
            ".venv/pip.conf",
            "dist/unread.txt",
            "dist/app.js",
            "dist/settings.json",
        ),
        *(".env.production in the history", "old.py in the history"),
    }


def test_a_plain_bundle_has_none_of_it_and_a_later_complete_one_adds_it(sent, sender, teammate):
    assert received(teammate, sender.export(format="bundle")["path"]) == {}
    with pytest.raises(OrcaError, match="is a stranger's run"):
        Orca(teammate.dir).export(format="bundle", complete=True)
    sets = received(teammate, sent.zip)
    assert set(sets) == {"dependencies", "ignored", "details", "excerpt", "lacking"}
    assert not Orca(teammate.dir).import_run(sent.zip)["new"]

    passed_on = Orca(teammate.dir).export(format="bundle", complete=True)["path"]
    assert received(Project.under(teammate.dir.parent / "third"), passed_on) == sets


def test_include_adds_unused_files_but_no_secret(sender, teammate):
    path = sender.export(format="bundle", complete=True, include=["./dist/", "*.local"])["path"]
    assert received(teammate, path)["ignored"] == {
        b"_version.py": b"V = 7\n",
        b"diary.local": b"my diary",
        b"dist/unread.txt": b"never read",
        **EMPTIED,
    }
    with pytest.raises(OrcaError, match="kept no such ignored file"):
        sender.export(format="bundle", complete=True, include=[".env"])


@pytest.mark.parametrize("flags", [["--complete"], ["--format", "bundle", "--include", "dist"]])
def test_a_flag_that_would_do_nothing_is_refused(sent, flags):
    assert "complete" in sent.project.orca("export", *flags, code=2).err


def test_without_a_list_of_opens_the_export_says_what_it_may_lack(sender):
    (sender.run_dir() / "workspace/opened.json").unlink()
    grants.remember(sender.run_dir(), {})
    left_out = sender.export(format="bundle", complete=True)["leftOut"]
    assert "--include" in left_out["ignored files that no tool call names"] and "dist/app.js" in left_out


def test_history_does_not_bring_back_what_was_scrubbed(sender, teammate):
    sender.scrub(match=["PORT=1"], rewrite_fs=True)
    exported = sender.export(format="bundle", complete=True)
    assert "scrubbed" in exported["leftOut"]["the git history"]
    assert "excerpt" not in received(teammate, exported["path"])


def test_a_subfolder_does_not_disclose_the_rest_of_its_repository(tmp_path):
    project = Project.under(tmp_path / "whole")
    project.write({"other/plan": "not for you", "part/a": ""})
    project.commit()
    project.dir /= "part"
    project.orca("record", "exec", "--", "git", "log")
    exported = project.orca("export", "--format", "bundle", "--complete", "--json").json
    assert exported["leftOut"] == {"the git history": "it would disclose the rest of the repository"}
    assert "excerpt" not in received(Project.under(tmp_path / "teammate"), exported["path"])


def test_scrub_finds_text_in_the_history_that_came_with_a_bundle(sent, teammate):
    received(teammate, sent.zip)
    found = [Orca(teammate.dir).scrub(match=[text])["fsRemaining"] for text in ("nowhere", "tagger Test")]
    assert found[1] == found[0] + 1


def altered(sent, tmp_path, alter):
    """The bundle with a fresh index, after `alter` has had its way with the run's folder."""
    with zipfile.ZipFile(sent.zip) as archive:
        archive.extractall(tmp_path / "open")
    folder = tmp_path / "open" / sent.run
    with (kept := KeptFiles(folder, own=False)).opened() as folders:
        sets = kept.sets() | alter(folders)
        folders.chunks.flush()
    write_index(folder, sets)
    members = {str(path.relative_to(folder.parent)): path for path in folder.rglob("*") if path.is_file()}
    with open(tmp_path / "altered.zip", "wb") as file:
        write_archive(file, bundle.seal(members, None)[0] | members)
    return tmp_path / "altered.zip"


def one_file(kind, name, size=0, chunks=()):
    return lambda folders: {kind: folders.put_folder({name: Item(stat.S_IFREG, 0, size, chunks)})}


@pytest.mark.parametrize(
    ("alter", "why"),
    [
        (one_file("program", b"claude"), "has no place in a bundle"),
        (one_file("ignored", b"../outside"), "unsafe name"),
        (one_file("details", b"a/.git/config"), "unsafe name"),
        (one_file("ignored", b"large", 1 << 40), "out of all proportion"),
        (one_file("ignored", b"lost", 1, ("0" * 64,)), "missing or damaged"),
    ],
)
def test_a_malformed_bundle_is_refused(sent, teammate, tmp_path, alter, why):
    with pytest.raises(OrcaError, match=why):
        Orca(teammate.dir).import_run(altered(sent, tmp_path, alter))
    assert not list(teammate.dir.glob(".orca/runs/*"))


def test_a_carried_history_gets_no_hook_and_no_command(tmp_path):
    config = b"[core]\nfsmonitor = run-me\n[user]\nname = Sender\n"
    make_from_excerpt(tmp_path / "git", [(b"config", config)], b"")
    written = (tmp_path / "git/config").read_text()
    assert "Sender" in written and "run-me" not in written
    with pytest.raises(StoreError, match="may not hold"):
        make_from_excerpt(tmp_path / "other", [(b"hooks/pre-commit", b"")], b"")


def test_a_cut_history_is_a_sound_shallow_repository(tmp_path):
    project = Project.under(tmp_path / "cut")
    project.write({"a": "0"})
    project.commit()
    for number in range(1, 4):
        project.write({"a": str(number)})
        project.git("commit", "-qam", str(number))

    def read(oid):
        kind = project.git("cat-file", "-t", oid.hex()).strip()
        return kind, subprocess.check_output(["git", "cat-file", kind, oid.hex()], cwd=project.dir)

    excerpt = Excerpt(read, lambda data: False)
    excerpt.choose({b"HEAD": project.git("rev-parse", "HEAD").encode()}, b"", bool, 2)
    make_from_excerpt(tmp_path / "git", excerpt.contents(), b"")
    assert project.git("--git-dir", tmp_path / "git", "log", "--format=%s") == "3\n2\n"
    project.git("--git-dir", tmp_path / "git", "fsck", "--full")


def test_only_a_complete_bundle_needs_the_newer_reader(sent, sender):
    paths = (sender.export(format="bundle")["path"], sent.zip)
    assert [json.loads(zipfile.Path(path, "bundle.json").read_text())["bundle"] for path in paths] == [1, 2]
