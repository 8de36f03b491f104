"""Runs as bytes, for the way to a worker and the way back."""

import tempfile
from pathlib import Path

from orca.base.errors import OrcaError
from orca.runner.answers import MAX_BUNDLE
from orca.share.exporting import export_bundle
from orca.share.importing import Imported, import_bundle
from orca.trace.files import failing_as
from orca.trace.store import Store


def pack(store: Store, run: str) -> bytes:
    """Export a run as a bundle in memory."""
    with failing_as(f"pack {run}"), tempfile.TemporaryDirectory(prefix="orca-") as folder:
        path = Path(folder, f"{run}.orca.zip")
        export_bundle(store.open(run), path, None)
        if path.stat().st_size > MAX_BUNDLE:
            message = f"the bundle of {run} is over {MAX_BUNDLE >> 30} GiB, the most that runners carry"
            raise OrcaError(message, "compare it without --scheduler")
        return path.read_bytes()


def unpack(store: Store, bundle: bytes) -> Imported:
    """Import a bundle. Like any imported run, it gets no grants."""
    with failing_as("unpack a bundle"), tempfile.NamedTemporaryFile(prefix="orca-", suffix=".zip") as file:
        file.write(bundle)
        file.flush()
        return import_bundle(store, Path(file.name), None)
