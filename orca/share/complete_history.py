"""Chooses the git history for a complete bundle, from the repository as the run first saw it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import inf

from orca.replay.stored_run import StoredRun
from orca.share.mentions import Mentions
from orca.trace.processes import name_of, process_tree
from orca.workspace.ignored.start_state import SCRUBBED, RecordedGit
from orca.workspace.repo.excerpt import Excerpt
from orca.workspace.repo.gitstate import opened_repository
from orca.workspace.repo.repository import Unusable, find_repository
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
    if (run.trace.dir / SCRUBBED).exists():
        raise Unusable("it may hold the text that was scrubbed from the run")
    repository = find_repository(run.project)
    if not recorded or recorded[0].at or repository is None:
        raise Unusable("the run's git state or its repository is gone")
    if repository.prefix:
        raise Unusable("it would disclose the rest of the repository")
    snapshots = run.shadow.objects

    def is_sensitive(data: bytes) -> bool:
        return object_id("blob", data) not in snapshots and holds_secret(data)

    with opened_repository(repository) as git:

        def read(oid: bytes) -> tuple[Kind, bytes] | None:
            if oid.hex() in git.odb:
                kind, data = git.odb.read(oid.hex())
                return KINDS[kind], data
            return snapshots.read_any(oid) if oid in snapshots else None

        excerpt = Excerpt(read, is_sensitive)
        depth = inf if _ran_git(run, mentions) else RECENT
        excerpt.choose(recorded[0].state.files, _config(run), mentions.names_ref, depth)
        yield excerpt


def _ran_git(run: StoredRun, mentions: Mentions) -> bool:
    """Whether a tool did, even by way of a build script. The agent's own housekeeping does not count."""
    tools = (each for each in process_tree(run.trace) if not each.helper and (each.call or each.command))
    return mentions.asks_for(b"git") or any(name_of(each.argv) == "git" for each in tools)


def _config(run: StoredRun) -> bytes:
    setup = load_setup(run.trace.dir)
    trees = (setup.home, setup.repositories.get("", {}))
    return b"\n".join(tree["config"].data for tree in trees if "config" in tree)
