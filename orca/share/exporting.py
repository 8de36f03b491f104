"""Writes a run out for someone else: as a bundle, or in the plain v0 form."""

import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from orca.base.errors import OrcaError
from orca.share import bundle, signing
from orca.share.archive import open_archive, write_archive
from orca.share.contents import MCP_FRAMES, copy_snapshots, is_object_file, run_files
from orca.share.plain import write_plain
from orca.share.staging import refuse_live
from orca.trace import files
from orca.trace.layout import REDACTIONS
from orca.trace.reader import Trace


def export_bundle(trace: Trace, out: Path, key_path: Path | None) -> bundle.Seal:
    """Write a bundle, signed if there is a key."""
    key = signing.load_private_key(key_path) if key_path else None
    with _beside(trace, out) as folder:
        names = run_files(trace)
        for name in names:
            files.copy_inside(trace.dir, name, folder)
        copy_snapshots(trace, folder)
        names += filter(is_object_file, _names(folder))
        members = {f"{trace.run_id}/{name}": folder / name for name in names}
        index, seal = bundle.seal(members, key)
        _write_zip({**index, **members}, folder.parent / "bundle.zip", out)
    return seal


def export_v0(trace: Trace, out: Path) -> int:
    """Write the plain form to a new folder, or to a zip file if `out` is named like one. Returns its size."""
    zipped = out.suffix.lower() == ".zip"
    if not zipped and os.path.lexists(out) and (not files.is_folder(out) or any(out.iterdir())):
        raise OrcaError(f"{out} exists already", "give a new or empty folder, or a name that ends in .zip")
    with _beside(trace, out) as folder:
        write_plain(trace, folder)
        for name in {REDACTIONS, MCP_FRAMES}.intersection(run_files(trace)):
            files.copy_inside(trace.dir, name, folder)
        copy_snapshots(trace, folder)
        members = {f"{trace.run_id}/{name}": folder / name for name in _names(folder)}
        if zipped:
            _write_zip(members, folder.parent / "run.zip", out)
            return out.stat().st_size
        size = sum(path.stat().st_size for path in members.values())
        folder.rename(out)
        return size


@contextmanager
def _beside(trace: Trace, out: Path) -> Iterator[Path]:
    """An empty run folder on `out`'s file system, so that the result appears whole or not at all."""
    refuse_live(trace.dir)
    with (
        files.failing_as(f"export {trace.run_id} to {out}", "check that its folder exists and is writable"),
        tempfile.TemporaryDirectory(prefix=".orca-export-", dir=out.parent) as area,
    ):
        folder = Path(area, trace.run_id)
        folder.mkdir(0o700)
        yield folder


def _write_zip(members: Mapping[str, Path | bytes], draft: Path, out: Path) -> None:
    with open(draft, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
        write_archive(file, members)
    try:
        with open_archive(draft):
            draft.replace(out)
    except ValueError as error:
        raise OrcaError(f"no one could import {out}: {error}", "docs/sharing.md lists the limits") from error


def _names(folder: Path) -> list[str]:
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
