"""`orca check`: find all that is wrong with a run's folder or a bundle, and change nothing."""

import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from orca.base.errors import OrcaError
from orca.share import bundle
from orca.share.archive import open_archive
from orca.share.contents import has_snapshots, named_trees
from orca.share.importing import check_kept
from orca.trace import files
from orca.trace.layout import SNAPSHOTS
from orca.trace.reader import Trace
from orca.trace.validation import Violation, violations
from orca.workspace.kept.sets import CARRIED
from orca.workspace.transfer import copy_store


def check(path: Path) -> Iterator[Violation]:
    """The violations in a run's folder, or in a zip file that holds one."""
    with files.failing_as(f"check {path}"), tempfile.TemporaryDirectory(prefix="orca-check-") as scratch:
        if not path.is_dir():
            try:
                with open_archive(path) as archive:
                    path, _ = bundle.unpack(archive, Path(scratch), None)
            except ValueError as error:
                yield Violation("bundle", path.name, str(error))
                return
        if trace := (yield from violations(path)):
            with suppress(OrcaError):  # a payload that cannot be read has its violation already
                yield from _stored_files(trace, Path(scratch))


def _stored_files(trace: Trace, scratch: Path) -> Iterator[Violation]:
    if has_snapshots(trace):
        trees = named_trees(trace)
        try:  # copying is what checks each object, name and limit
            held = set(copy_store(trace.dir / SNAPSHOTS, scratch / SNAPSHOTS, trees))
        except OrcaError as error:
            yield Violation("snapshots", SNAPSHOTS, error.message)
        else:
            lacking = (tree for tree in trace.trees() if tree not in held)
            yield from (Violation("snapshots", SNAPSHOTS, f"it lacks the tree {tree}") for tree in lacking)
    if files.is_folder(trace.dir / CARRIED):
        try:
            check_kept(trace.dir)
        except (OrcaError, ValueError) as error:
            yield Violation("kept", CARRIED, str(error))
