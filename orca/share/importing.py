"""Import an untrusted bundle. It becomes a run only after all of it has been checked."""

import os
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from orca.base.errors import OrcaError
from orca.permissions import grants
from orca.runtime.mounts import objection
from orca.share import bundle, signing
from orca.share.archive import open_archive
from orca.share.contents import named_trees, run_files
from orca.share.staging import drop_grants, staging, swap
from orca.trace import files
from orca.trace.layout import BLOBS, SNAPSHOTS
from orca.trace.payloads import blob_name
from orca.trace.reader import Trace
from orca.trace.store import Store
from orca.workspace.ignored.keeping import DEPENDENCIES, IGNORED
from orca.workspace.kept.sets import DETAILS, EXCERPT, INDEX, LACKING, KeptFiles, read_index
from orca.workspace.transfer import copy_store

_CLOCK_SKEW = timedelta(days=1)
_UNTRUSTED = "nothing was imported; ask the sender to run `orca export --format bundle` again"


@dataclass(frozen=True)
class Imported:
    """The run as it now is in the store. It is not `new` if the store had it already."""

    trace: Trace
    seal: bundle.Seal
    new: bool


def import_bundle(store: Store, path: Path, signer: Path | None) -> Imported:
    """Import a bundle, or a plain zip of a v0 run. With `signer`, only a bundle signed by that key."""
    expected = signing.load_public_key(signer) if signer else None
    try:
        with (
            files.failing_as(f"import {path}", "give a zip file from `orca export --format bundle`"),
            open_archive(path) as archive,
            staging(store) as area,
        ):
            folder, seal = bundle.unpack(archive, area, expected)
            _vet(folder, area)
            new = _move_in(folder, store, area)
    except ValueError as error:
        raise OrcaError(f"{path} is refused: {error}", _UNTRUSTED) from error
    return Imported(store.open(folder.name), seal, new)


def _vet(folder: Path, area: Path) -> None:
    try:
        trace = Trace(folder)
        _check_manifest(trace)
        blobs = {name: event for event in trace.events if (name := blob_name(event.payload))}
        for event in blobs.values():
            trace.body(event)  # checks the hash
        if (folder / SNAPSHOTS).exists():
            received = (folder / SNAPSHOTS).rename(area / "received")
            copy_store(received, folder / SNAPSHOTS, named_trees(trace))
        check_kept(folder)
    except OrcaError as error:
        raise ValueError(error.message) from error
    (folder / BLOBS).mkdir(0o700, exist_ok=True)


def check_kept(folder: Path) -> None:
    """Read all that a complete bundle adds. It may hold only the sets that stay inside the sandbox."""
    kept = KeptFiles(folder, own=False)
    if kept.is_carried != (folder / INDEX).exists():
        raise ValueError("it has only part of its kept files")
    if odd := kept.sets().keys() - {DEPENDENCIES, IGNORED, DETAILS, EXCERPT, LACKING}:
        raise ValueError(f"the kept set {min(odd)[:100]!a} has no place in a bundle")
    with kept.opened() as folders:
        folders.refuse_bombs(kept.sets().values())
        for chunk in folders.reachable(kept.sets().values()):
            folders.chunks.read(chunk)


def _check_manifest(trace: Trace) -> None:
    manifest = trace.manifest
    if manifest.run_id != trace.run_id:
        raise ValueError(f"its folder is {trace.run_id}, but its manifest is that of {manifest.run_id}")
    if reason := objection(manifest.cwd):
        raise ValueError(f"its workdir {manifest.cwd[:100]!a} {reason}")
    if datetime.fromisoformat(manifest.created_at) > datetime.now(UTC) + _CLOCK_SKEW:
        raise ValueError(f"it is dated {manifest.created_at[:10]}, and would be `last` until then")


def _move_in(folder: Path, store: Store, area: Path) -> bool:
    target = store.runs_dir / folder.name
    if not os.path.lexists(target):
        drop_grants(target)  # those of a run that once had this name
        folder.rename(target)
        return True
    if _hashes(Trace(folder)) != _hashes(store.open(folder.name)):
        raise OrcaError(
            f"{store.project} has a run {folder.name} already, and it differs from this one",
            f"import it in another folder, or delete {target} first",
        )
    sets = read_index(folder)
    if adds := bool(sets) and grants.lookup(target) is None and sets != KeptFiles(target, own=False).sets():
        swap(target, folder, area)  # The same run, sent again with more of what it needs.
    return adds


def _hashes(trace: Trace) -> dict[str, str]:
    return {name: bundle.hash_file(trace.dir / name) for name in run_files(trace)}
