"""Find where else scrubbed text is stored: in related runs, and in conversations kept for `--continue`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from orca.base.errors import OrcaError
from orca.home.conversations import id_of, saved_sessions_dir
from orca.home.saved import SavedSetups
from orca.share.contents import has_snapshots, side_files
from orca.share.eraser import Eraser
from orca.share.scrub_events import scrub_log
from orca.share.scrub_kept import KeptScrub
from orca.trace import files, layout
from orca.trace.notes import RevivedLog
from orca.trace.reader import Trace
from orca.trace.store import RunSummary, Store
from orca.workspace.store.reader import ObjectReader
from orca.workspace.store.writer import EXCLUDE
from orca.workspace.transfer import search_store


def relatives_holding(store: Store, run_id: str, texts: Sequence[str], kept: KeptScrub) -> list[str]:
    """List the runs of this run's family that hold any of `texts`, or cannot be searched."""
    eraser = Eraser(texts, detectors=False)
    return [run.run_id for run in _family(store.runs(), run_id) if texts and _may_hold(run, eraser, kept)]


def sharing_with(store: Store, objects: Sequence[str], kept: KeptScrub | None) -> Iterator[str]:
    """The runs that have any of these snapshot objects, or kept files in which `kept` finds its text."""
    ids = [bytes.fromhex(each) for each in objects if each != EXCLUDE.decode()]
    for run in store.runs():
        with suppress(OrcaError, OSError):
            packs = ObjectReader(run.dir / layout.SNAPSHOTS).packs() if ids else []
            if any(oid in pack.offsets for pack in packs for oid in ids) or (kept and kept.search(run.dir)):
                yield run.run_id


def made_from(run: RunSummary) -> str | None:
    """A replay's or a fork's parent, or the imported run of a revival."""
    if run.parent_run is None:
        with suppress(OrcaError, OSError):
            # Few runs are revivals, and parsing the others is slow.
            if b'"revived_log"' in files.read_inside(run.dir, layout.EVENTS, layout.MAX_LOG):
                return next((note.log_run for note in Trace(run.dir).of(RevivedLog)), None)
    return run.parent_run


def _family(runs: list[RunSummary], run_id: str) -> list[RunSummary]:
    links = [{run.run_id, source} for run in runs if (source := made_from(run))]
    family = {run_id}
    while joined := [link for link in links if link & family and link - family]:
        family.update(*joined)
    return [run for run in runs if run.run_id in family - {run_id}]


def _may_hold(run: RunSummary, eraser: Eraser, kept: KeptScrub) -> bool:
    try:
        trace = Trace(run.dir)
        names = (layout.MANIFEST, *side_files(trace))
        return (
            any(eraser.holds(files.read_inside(run.dir, name, layout.MAX_PAYLOAD)) for name in names)
            or any(line.removed or line.problem for line in scrub_log(trace, eraser))
            or (has_snapshots(trace) and bool(search_store(run.dir / layout.SNAPSHOTS, eraser.holds)))
            or bool(kept.search(run.dir))
        )
    except (OrcaError, OSError):
        return True


def conversations_holding(project: Path, texts: Sequence[str]) -> list[Path]:
    """List the files of kept conversations and setups that hold any of `texts`. They are not redacted."""
    eraser = Eraser(texts, detectors=False)
    kept = (*files.walk(saved_sessions_dir(project)), *files.walk(SavedSetups(project).folder))
    return sorted(path for path in kept if texts and eraser.misses(path.read_bytes()))


def conversations_before(project: Path, moment: float) -> list[Path]:
    """The files of each conversation that was last written before `moment`."""
    shelves, by_id = saved_sessions_dir(project), defaultdict(list)
    for path in files.walk(shelves):
        by_id[id_of(Path(*path.relative_to(shelves).parts[1:]).as_posix())].append(path)
    ended = (paths for paths in by_id.values() if all(path.lstat().st_mtime < moment for path in paths))
    return [path for paths in ended for path in paths]
