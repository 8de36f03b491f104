"""A project's runs: `.orca/runs/<run_id>/`."""

import os
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from orca.base.errors import OrcaError
from orca.trace import files, jsonio
from orca.trace.layout import MANIFEST, MAX_MANIFEST, RUN_ID

if TYPE_CHECKING:
    from orca.trace.reader import Trace

STARTING_FILES = ("exec", "true", "starting-files")
"""The command of a run that holds only the files of a task that nobody recorded."""


class RunSummary(NamedTuple):
    """One run in a listing."""

    run_id: str
    created_at: str
    dir: Path
    parent_run: str | None = None
    fork_point: int | None = None
    files_only: bool = False

    @property
    def is_replay(self) -> bool:
        """Whether the run is a replay: it has a parent, but no fork point."""
        return self.parent_run is not None and self.fork_point is None


def new_run_id() -> str:
    return f"run_{os.urandom(6).hex()}"


def timestamp(moment: datetime | None = None) -> str:
    """A time as the format writes it. The default is now."""
    moment = (moment or datetime.now(UTC)).astimezone(UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


class Store:
    """The runs of one project. `root` is its `.orca` folder."""

    def __init__(self, project: Path) -> None:
        self.project = Path(project).absolute()
        self.root = self.project / ".orca"
        self.runs_dir = self.root / "runs"

    def create(self) -> None:
        """Make the store, if there is none, and keep it out of git."""
        self._refuse_links()
        with files.failing_as(f"create {self.root}", "run orca in a folder that you can write to"):
            self.root.mkdir(0o700, exist_ok=True)
            self.runs_dir.mkdir(0o700, exist_ok=True)
            if not os.path.lexists(self.root / ".gitignore"):
                files.replace(self.root / ".gitignore", b"# Recorded runs hold prompts and source code.\n*\n")

    def run_ids(self) -> list[str]:
        """The id of every run, in no order."""
        self._refuse_links()
        if not self.runs_dir.exists():
            return []
        with files.failing_as(f"list {self.runs_dir}"), os.scandir(self.runs_dir) as entries:
            return [e.name for e in entries if RUN_ID.fullmatch(e.name) and e.is_dir(follow_symlinks=False)]

    def runs(self) -> list[RunSummary]:
        """List every run, newest first. Damaged runs are included, so that `last` never skips one."""
        with files.failing_as(f"list {self.runs_dir}"):
            found = [summary_of(self.runs_dir / name) for name in self.run_ids()]
        return sorted(found, key=lambda run: (run.created_at, run.run_id), reverse=True)

    def resolve(self, name: str) -> Path:
        """The folder of a run id, or of `last`: the newest run that is a recording or a fork."""
        if name == "last":
            runs = self.runs()
            if not runs:
                raise OrcaError(f"there are no runs in {self.project}", "make one with `orca record`")
            return next((run for run in runs if not (run.is_replay or run.files_only)), runs[0]).dir
        self._refuse_links()
        if not RUN_ID.fullmatch(name):
            raise OrcaError(f"{name!r} is not a run id", "give `last`, or an id from `orca list`")
        if not files.is_folder(self.runs_dir / name):
            raise OrcaError(f"there is no run {name} in {self.project}", "`orca list` shows the runs here")
        return self.runs_dir / name

    def open(self, name: str) -> "Trace":
        from orca.trace.reader import Trace  # loads pydantic, which listing and recording do without

        return Trace(self.resolve(name))

    def _refuse_links(self) -> None:
        for path in (self.root, self.runs_dir):
            if os.path.lexists(path) and not files.is_folder(path):
                raise OrcaError(f"{path} is a link or a file, not a folder", "move it away and try again")


def summary_of(folder: Path) -> RunSummary:
    """What a run's manifest says, or as much as its folder tells."""
    try:
        manifest = jsonio.loads(files.read_inside(folder, MANIFEST, MAX_MANIFEST))
        created_at = timestamp(datetime.fromisoformat(manifest["created_at"]))
    except (OSError, ValueError, TypeError, KeyError, OverflowError):
        modified = datetime.fromtimestamp(folder.lstat().st_mtime, UTC)
        return RunSummary(folder.name, timestamp(modified), folder)
    parent, point = manifest.get("parent_run"), manifest.get("fork_point")
    return RunSummary(
        folder.name,
        created_at,
        folder,
        parent if isinstance(parent, str) and RUN_ID.fullmatch(parent) else None,
        point if type(point) is int else None,
        manifest.get("argv") == [*STARTING_FILES],
    )
