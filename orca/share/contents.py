"""Which of a run's files are exported. The others describe the recording machine, and stay on it."""

import os
import re
import stat
from pathlib import Path

from orca.trace import files, layout
from orca.trace.events import FsSnapshot
from orca.trace.notes import Note
from orca.trace.payloads import blob_name
from orca.trace.reader import Trace, tree_of
from orca.workspace.kept.sets import CARRIED, INDEX
from orca.workspace.store.chunks import SEGMENT_NAME
from orca.workspace.transfer import copy_store

MCP_FRAMES = "mcp-frames.jsonl"

_WHOLE_FILES = (layout.MANIFEST, layout.EVENTS, layout.BODIES, layout.REDACTIONS, MCP_FRAMES)
_BLOB = re.compile(rf"{layout.BLOBS}/[0-9a-f]{{2}}/[0-9a-f]{{64}}")
_OBJECTS = re.compile(
    rf"{layout.SNAPSHOTS}/(info/exclude|objects/([0-9a-f]{{2}}/[0-9a-f]{{38}}|pack/[\w-]+\.(pack|idx)))"
)


def is_run_file(name: str) -> bool:
    """Whether a path inside a run is one of the format's own files, snapshots aside."""
    return name in _WHOLE_FILES or bool(_BLOB.fullmatch(name))


def is_object_file(name: str) -> bool:
    """Whether a path inside a run holds snapshot data. Git's config, refs and hooks do not."""
    return bool(_OBJECTS.fullmatch(name))


def is_kept_file(name: str) -> bool:
    """Whether a path inside a run is part of what a complete bundle adds."""
    folder, _, leaf = name.partition("/")
    return name == INDEX or (folder == CARRIED and bool(SEGMENT_NAME.fullmatch(leaf)))


def run_files(trace: Trace) -> list[str]:
    """The format's files that this run has. A blob that no event names is not among them."""
    blobs = sorted({name for event in trace.events if (name := blob_name(event.payload))})
    return [name for name in (*_WHOLE_FILES, *blobs) if os.path.lexists(trace.dir / name)]


def side_files(trace: Trace) -> list[str]:
    """The regular files in a run's folder that are not the format's own."""
    own = {layout.MANIFEST, layout.EVENTS, layout.BODIES, layout.REDACTIONS, layout.BLOBS, layout.SNAPSHOTS}
    own |= {INDEX, CARRIED}
    tops = [top for top in trace.dir.iterdir() if top.name not in own]
    found = (path for top in tops for path in (files.walk(top) if files.is_folder(top) else [top]))
    return sorted(str(path.relative_to(trace.dir)) for path in found if stat.S_ISREG(path.lstat().st_mode))


def named_trees(trace: Trace) -> list[str]:
    """Every tree that a snapshot or a note names."""
    return list(dict.fromkeys(filter(None, map(tree_of, trace.of(FsSnapshot, Note)))))


def has_snapshots(trace: Trace) -> bool:
    """Whether the run has a snapshot store of its own."""
    return files.is_folder(trace.dir / layout.SNAPSHOTS)


def copy_snapshots(trace: Trace, folder: Path) -> None:
    """Copy the snapshot objects that the events refer to, checking each, into the run folder `folder`."""
    if has_snapshots(trace):
        copy_store(trace.dir / layout.SNAPSHOTS, folder / layout.SNAPSHOTS, named_trees(trace))
