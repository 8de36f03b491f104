"""Update saved comparison rows when a run is scrubbed or removed, since rows quote text from their runs."""

from collections.abc import Sequence
from pathlib import Path

from orca.compare.results import Saved, revise_results
from orca.share.eraser import Eraser
from orca.trace.store import Store

_QUOTING = ("error", "stopped", "protectedEdits")
_GONE = "(removed with the fork's trace)"


def scrub_results(store: Store, run_id: str, literals: Sequence[str], *, dry_run: bool) -> list[Path]:
    """Erase the texts from the rows of a fork, or of a run's forks. Returns the files that are in use."""
    eraser = Eraser(literals)

    def erase(row: Saved) -> Saved:
        if run_id not in (row["runId"], row.get("forkRunId")):
            return row
        return row | eraser.fields({key: row[key] for key in _QUOTING if key in row})

    return revise_results(store, erase, dry_run=dry_run)


def collect_results(store: Store) -> None:
    """Drop the rows whose parent run is gone. If only the fork is gone, remove the text quoted from it."""
    kept = {run.run_id for run in store.runs()}

    def prune(row: Saved) -> Saved | None:
        if str(row["runId"]) not in kept:
            return None
        if str(row.get("forkRunId", row["runId"])) in kept:
            return row
        return row | {
            key: gone for key, gone in (("error", _GONE), ("protectedEdits", [_GONE])) if key in row
        }

    revise_results(store, prune, dry_run=False)
