"""Chooses the git history for a complete bundle, from the repository as the run first saw it."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from math import inf
from pathlib import Path

from orca.replay.stored_run import StoredRun
from orca.share.mentions import Mentions
from orca.trace.processes import name_of, process_tree
from orca.trace.store import Store
from orca.workspace.history import kept_history
from orca.workspace.ignored.start_state import SCRUBBED, RecordedGit
from orca.workspace.repo.excerpt import Excerpt
from orca.workspace.repo.gitstate import base_config, opened_repository
from orca.workspace.repo.repository import Repository, Unusable, find_repository
from orca.workspace.repo.setup import load_setup
from orca.workspace.store.objects import Kind, object_id
from orca.workspace.store.packs import KINDS

RECENT = 5
"""How many commits a run gets that never ran git. Agents show the model the last few by themselves."""


@contextmanager
def history_of(
    run: StoredRun, recorded: list[RecordedGit], mentions: Mentions, holds_secret: Callable[[bytes], bool]
) -> Iterator[Excerpt]:
    """The history that the run needs, which can be read until the block ends. Raises `Unusable`."""
    if _was_scrubbed(run):
        raise Unusable("it may hold the text that was scrubbed from the run")
    if not recorded or recorded[0].at:
        raise Unusable("the run's git state is gone")
    if recorded[0].state.files.get(b"config") != base_config():  # It names a work tree above the workdir.
        raise Unusable("it would disclose the rest of the repository")
    snapshots = run.shadow.objects

    def is_sensitive(data: bytes) -> bool:
        return object_id("blob", data) not in snapshots and holds_secret(data)

    with _repository(run) as repository, opened_repository(repository) as git:

        def read(oid: bytes) -> tuple[Kind, bytes] | None:
            if oid.hex() in git.odb:
                kind, data = git.odb.read(oid.hex())
                return KINDS[kind], data
            return snapshots.read_any(oid) if oid in snapshots else None

        excerpt = Excerpt(read, is_sensitive)
        depth = inf if _ran_git(run, mentions) else RECENT
        excerpt.choose(recorded[0].state.files, _config(run), mentions.names_ref, depth)
        yield excerpt


@contextmanager
def _repository(run: StoredRun) -> Iterator[Repository]:
    """The project's repository, or the run's kept copy of it if the project has since pruned objects."""
    today = None
    with suppress(Unusable):
        today = find_repository(run.project)
    with tempfile.TemporaryDirectory(prefix="orca-history-") as folder:
        if (repository := kept_history(run.kept, 0, today, lambda: Path(folder))) is None:
            raise Unusable("the run did not keep it, and the repository is gone")
        yield repository


def _was_scrubbed(run: StoredRun) -> bool:
    """Whether the run was, or one that it descends from."""
    parents = {each.dir.name: each.parent_run for each in Store(run.project).runs()}
    name: str | None = run.trace.run_id
    while name in parents:
        if (run.trace.dir.with_name(name) / SCRUBBED).exists():
            return True
        name = parents.pop(name)
    return False


def _ran_git(run: StoredRun, mentions: Mentions) -> bool:
    """Whether a tool did, even by way of a build script. The agent's own housekeeping does not count."""
    tools = (each for each in process_tree(run.trace) if not each.helper and (each.call or each.command))
    return mentions.asks_for(b"git") or any(name_of(each.argv) == "git" for each in tools)


def _config(run: StoredRun) -> bytes:
    setup = load_setup(run.trace.dir)
    trees = (setup.home, setup.repositories.get("", {}))
    return b"\n".join(tree["config"].data for tree in trees if "config" in tree)
