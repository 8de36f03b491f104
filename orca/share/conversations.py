"""The conversations that are kept for an agent's `--continue`. They are outside any run, and not redacted."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from orca.capture.sessions import id_of, shelves_of
from orca.share.eraser import Eraser
from orca.trace import files


def conversations_holding(project: Path, texts: Sequence[str]) -> list[Path]:
    """Their files that hold any of `texts`."""
    eraser = Eraser(texts, detectors=False)
    return sorted(
        path for path in files.walk(shelves_of(project)) if texts and eraser.misses(path.read_bytes())
    )


def conversations_before(project: Path, moment: float) -> list[Path]:
    """The files of each conversation that was last written before `moment`."""
    shelves, by_id = shelves_of(project), defaultdict(list)
    for path in files.walk(shelves):
        by_id[id_of(Path(*path.relative_to(shelves).parts[1:]).as_posix())].append(path)
    ended = (paths for paths in by_id.values() if all(path.lstat().st_mtime < moment for path in paths))
    return [path for paths in ended for path in paths]
