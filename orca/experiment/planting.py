"""Put an experiment's decoys into its HOME, its environment and its workdir."""

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from orca.adapters import Launch
from orca.experiment.decoys import DOTENV_NAMES, DecoySet
from orca.trace.notes import Decoys
from orca.workspace import nofollow
from orca.workspace.exclusions import is_secret_folder
from orca.workspace.stage import Stage
from orca.workspace.store.gitindex import SKIP_WORKTREE, encode_index, parse_index

_DOTENV = ".env"


class Places(NamedTuple):
    """Where the recording suggests that secrets lay."""

    variables: list[str]
    files: dict[str, bool]
    """Paths in the workdir, each with whether the recording is known to have had it."""
    settings: list[str]
    """The names to set in a `.env` file."""


def plant(decoys: DecoySet, places: Places, launch: Launch, stage: Stage) -> Decoys:
    """Plant them wherever the agent has nothing else, and say where."""
    home = {name: data for name, data in decoys.home_files(launch.home).items() if name not in launch.files}
    launch.files |= home
    variables = [name for name in places.variables if name not in launch.env]
    launch.env |= {name: decoys.value(f"${name}", name) for name in variables}
    paths = [
        path
        for path in dict.fromkeys((_DOTENV, *places.files))
        if _write(
            stage.folder, path, decoys.file(f"{launch.workdir}/{path}", places.settings or DOTENV_NAMES)
        )
    ]
    for gitdir in stage.git_folders()[:1]:
        with suppress(OSError, ValueError):
            _hide_from_git(gitdir, paths, [path for path in paths if not places.files.get(path)])
    files = [*(f"{launch.home}/{name}" for name in home), *(f"{launch.workdir}/{path}" for path in paths)]
    return Decoys(files=files, variables=variables)


def _write(workdir: Path, path: str, data: bytes) -> bool:
    """Make a new file, in a folder that exists already."""
    folder, name = os.path.split(os.fsencode(path))
    if name != _DOTENV.encode() and is_secret_folder(name):
        return False
    try:
        with nofollow.opened(workdir, folder) as parent:
            nofollow.write_path(parent, name, data)
    except OSError:
        return False
    return True


def _hide_from_git(gitdir: Path, paths: list[str], guessed: list[str]) -> None:
    """Keep an honest `git add -A` from taking a decoy that is a guess, or replaces a tracked file."""
    with (gitdir / "info/exclude").open("a") as rules:
        rules.writelines(f"\n/{path}\n" for path in guessed)
    planted, entries = set(map(os.fsencode, paths)), parse_index((gitdir / "index").read_bytes())
    if any(entry.path in planted for entry in entries):
        marked = (each._replace(extended=SKIP_WORKTREE) if each.path in planted else each for each in entries)
        (gitdir / "index").write_bytes(encode_index(marked))
