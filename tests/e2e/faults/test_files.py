"""Files as people have them. The agent reads them all, so a replay that was given others is told apart."""

import os
import stat
import subprocess
from pathlib import Path

import pytest

from orca.trace.events import FsChange, ToolResultEvent
from orca.trace.notes import FsSkipped
from orca.workspace.snapshots import WORTH_WATCHING
from tests.support.origin import say
from tests.support.project import Project
from tests.support.runs import record_agent, record_program, sh

pytestmark = pytest.mark.docker

ODD = {
    b"with space.txt": b"plain\n",
    "文档/résumé 🦀.md".encode(): "北\n".encode(),
    b"latin-\xe9\xff.txt": b"\xe9\n",
    b'-dash "quote"\nnewline\\': b"odd\n",
    b"dos.txt": b"one\r\ntwo\r\n",
    b".gitattributes": b"*.txt text=auto\n",
    b"empty": b"",
    b"run.sh": b"#!/bin/sh\necho ran\n",
}
LOOK = (
    "find . -name .git -prune -o -name .orca -prune -o -type f -print0 | sort -z | xargs -0 sha1sum | cat -v"
)
CHANGE = (
    r"./run.sh; readlink link; printf 'x\r\n' >> dos.txt; cp latin-* $(printf 'new-\351'); chmod +x empty"
)


def fill(folder):
    for name, content in ODD.items():
        path = folder / os.fsdecode(name)
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content)
    (folder / "run.sh").chmod(0o755)
    (folder / "link").symlink_to("with space.txt")
    (folder / "dangling").symlink_to("/no/such/place")


def listing(folder):
    paths = (
        path for path in folder.rglob("*") if not {".git", ".orca"} & set(path.relative_to(folder).parts)
    )
    return {
        path.relative_to(folder): os.readlink(path)
        if path.is_symlink()
        else (path.read_bytes(), path.stat().st_mode & stat.S_IXUSR)
        for path in paths
        if path.is_symlink() or path.is_file()
    }


@pytest.mark.parametrize("kind", ["no git", "submodule", "worktree"])
def test_odd_files_come_back_as_they_were(project, tmp_path, kind):
    fill(project.dir)
    if kind != "no git":
        project.commit()
    if kind == "submodule":
        library = Project.under(tmp_path, "library")
        library.write({"lib.py": "VERSION = 1\n"})
        library.commit()
        project.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", library.dir, "vendor/lib")
        project.git("commit", "-qm", "Add a library")
    if kind == "worktree":
        project.git("worktree", "add", "-qb", "other", tmp_path / "other tree")
        project.dir = tmp_path / "other tree"
    status = [] if kind == "no git" else [sh("git status --short && git log --format=%s")]
    record_agent(project, [sh(LOOK), sh(CHANGE), sh(LOOK), *status, say("Done.")])
    results = [project.trace().payload(result) for result in project.trace().of(ToolResultEvent)]
    assert all(result.startswith("exit 0") for result in results), results

    again = Path(project.replayed("last", "--strict", "--worktree")["worktree"])
    assert listing(again) == listing(project.dir)
    assert (again / os.fsdecode(b"new-\xe9")).read_bytes() == b"\xe9\n"
    for command in (["show"], ["audit"], ["diff", "last", "--json"], ["export", "-o", tmp_path / "run.html"]):
        project.orca(*command)


def test_a_1_gb_file_is_left_out_and_said_to_be(project):
    subprocess.run(["truncate", "-s", "1G", project.dir / "dump.sql"], check=True)
    done = record_agent(project, [sh("echo made > made.txt"), say("Done.")])
    assert "dump.sql" in done.err and "64 MiB" in done.err
    assert "dump.sql" in project.trace().of(FsSkipped)[0].attrs["paths"]
    project.replayed()


def test_a_large_project_is_watched_and_each_turn_has_its_changes(project):
    project.write({f"part{number % 50}/file{number}": "12345678" for number in range(WORTH_WATCHING)})
    code = """
        import mmap, time
        time.sleep(0.1), ask("One")
        open("part1/file1", "a").write("more")
        ask("Two")
        with open("part2/file2", "r+b") as file:
            mapped = mmap.mmap(file.fileno(), 8)
        mapped[:] = b"87654321"
        ask("Three")
    """
    record_program(project, say("Yes."), code)
    changes = [(change.turn, change.path) for change in project.trace().of(FsChange)]
    assert changes == [(1, "part1/file1"), (2, "part2/file2")]
