"""Snapshots of 50,000 files, beside git's own."""

import itertools
import os
import random
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.pairs import Line, milliseconds, paired
from orca.workspace.cache import purge_cache
from orca.workspace.snapshots import Snapshotter

FILES, PER_FOLDER = 50_000, 25


def lines(folder: Path) -> Iterator[Line]:
    os.environ["ORCA_HOME"] = str(folder / "home")
    tree, stores = folder / "tree", (folder / f"store-{number}" for number in itertools.count())
    paths = plant(tree)
    git_dir, snapshotter = None, None

    def git(*args: str) -> str:
        env = {"PATH": os.environ["PATH"], "GIT_DIR": str(git_dir), "GIT_WORK_TREE": str(tree)}
        return subprocess.check_output(["git", *args], cwd=tree, env=env, text=True).strip()

    def git_warm() -> float:
        return milliseconds(lambda: (git("add", "-A"), git("write-tree")))

    def git_cold() -> float:
        nonlocal git_dir
        git_dir = next(stores)
        git("init", "-q")
        return git_warm()

    def first() -> float:
        def take() -> None:
            nonlocal snapshotter
            snapshotter = Snapshotter(tree, next(stores), cache=True)
            snapshotter.take()

        return milliseconds(take)

    def very_first() -> float:
        purge_cache(tree)
        return first()

    def turn() -> float:
        with random.choice(paths).open("a") as file:
            file.write("changed = True\n")
        return milliseconds(snapshotter.take)

    commands = "`git add -A && git write-tree`"
    yield Line("The first snapshot of 50,000 files", f"{commands}, cold", paired(very_first, git_cold, 3), 1)
    yield Line("The first of a later run", "The same", paired(first, git_cold, 3), 0.25)
    yield Line("A turn's full scan, one file changed", "The same, warm", paired(turn, git_warm, 7), None)
    assert snapshotter.watch()
    yield Line("A turn's snapshot, one file changed", "The same", paired(turn, git_warm, 15), 0.2)
    assert snapshotter.take().tree == git("write-tree")


def plant(tree: Path) -> list[Path]:
    """Files of about 1 kB, 25 to a folder, three folders deep."""
    chance, paths = random.Random(0), []
    for number in range(FILES):
        group = number // PER_FOLDER
        path = tree / f"package{group // 200}" / f"part{group // 20}" / f"unit{group}" / f"module{number}.py"
        if number % PER_FOLDER == 0:
            path.parent.mkdir(parents=True)
        path.write_text("".join(f"value_{line} = {chance.random()}\n" for line in range(32)))
        paths.append(path)
    time.sleep(3)  # both sides read a file again if it was written just before they last looked
    return paths
