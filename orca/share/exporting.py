"""Export a run: as a bundle, or in the plain v0 form that other programs read."""

import os
import tempfile
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from orca.base.errors import OrcaError
from orca.share import bundle, signing
from orca.share.archive import open_archive, write_archive
from orca.share.complete import Additions
from orca.share.contents import MCP_FRAMES, copy_snapshots, is_kept_file, is_object_file, run_files
from orca.share.rewriter import RunRewriter
from orca.share.staging import refuse_live
from orca.trace import files
from orca.trace.events import RunEnd
from orca.trace.layout import REDACTIONS
from orca.trace.reader import Event, Trace


def export_bundle(
    trace: Trace, out: Path, key_path: Path | None, additions: Additions | None = None
) -> bundle.Seal:
    """Write a bundle, signed if there is a key, and complete if there are `additions`."""
    key = signing.load_private_key(key_path) if key_path else None
    with _beside(trace, out) as folder:
        names = run_files(trace)
        for name in names:
            files.copy_inside(trace.dir, name, folder)
        copy_snapshots(trace, folder)
        if additions:
            additions.write(folder)
        names += [name for name in _names(folder) if is_object_file(name) or is_kept_file(name)]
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
    """Yield an empty run folder on `out`'s file system, so that the result can be moved there atomically."""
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


def write_plain(trace: Trace, folder: Path) -> None:
    """Write the events, blobs and manifest of `trace` with nothing in them that v0 lacks."""
    order = list(_in_pairing_order(trace))
    places = {event.seq: place for place, event in enumerate(order)}
    with RunRewriter(trace, folder, plain=True) as draft:
        for event in order:
            envelope = event.raw() | {"seq": places[event.seq]}
            if event.causes:
                envelope["causes"] = [places[cause] for cause in event.causes if cause in places]
            draft.add(envelope, trace.payload(event))
        draft.finish(trace.manifest.model_dump(exclude_unset=True))


def _in_pairing_order(trace: Trace) -> Iterator[Event]:
    """v0 pairs the nth response with the nth request, but our exchanges overlap.

    A response that overtook another waits for it, along with all that it caused. A request that was
    never answered waits until the end. A run without overlaps keeps its order.
    """
    answers = {request.seq: response for request, response in trace.exchanges()}
    paired = {response.seq for response in answers.values() if response}
    due: deque[int] = deque()
    waiting: dict[int, Event] = {}

    def is_ready(event: Event) -> bool:
        if any(cause in waiting for cause in event.causes):
            return False
        if event.seq in answers:
            return answers[event.seq] is not None
        return event.seq not in paired or (bool(due) and due[0] == event.seq)

    for event in trace.events:
        if isinstance(event, RunEnd):
            continue
        waiting[event.seq] = event
        while ready := next(filter(is_ready, waiting.values()), None):
            yield waiting.pop(ready.seq)
            if answer := answers.get(ready.seq):
                due.append(answer.seq)
            elif ready.seq in paired:
                due.popleft()
    yield from waiting.values()
    yield from trace.of(RunEnd)
