"""The viewer pages that an HTML report links to, one for each fork that did not pass."""

from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

from orca.base.errors import OrcaError
from orca.base.log import Log, OnLog
from orca.base.words import count
from orca.compare.jobs import Row
from orca.trace.files import failing_as, write_output
from orca.trace.store import Store

MAX_PAGES = 50


def viewers_folder(report: Path) -> Path:
    return report.with_name(f"{report.stem}.runs")


def write_viewers(rows: Sequence[Row], report: Path, store: Store, log: OnLog) -> dict[str, str]:
    """Write the pages, and return the link to each by run id. A first repeat comes before any second one."""
    from orca.report.viewer.page import document, render  # slow to import

    folder, stored, links = viewers_folder(report), {run.run_id for run in store.runs()}, {}
    failed = [row for row in rows if row["verdict"] != "pass" and row.get("forkRunId") in stored]
    for run in (row["forkRunId"] for row in sorted(failed, key=lambda row: row["repeat"])[:MAX_PAGES]):
        try:
            page = render(document(store, store.open(run))).html
            with failing_as(f"create {folder}"):
                folder.mkdir(exist_ok=True)
            write_output(folder / f"{run}.html", page)
        except OrcaError as error:  # the report matters more than its links
            log(Log("warn", "compare.unlinked", f"the report has no link to {run}: {error.message}"))
        else:
            links[run] = f"./{quote(folder.name, errors='surrogateescape')}/{run}.html"
    if links:
        message = (
            f"{folder} discloses the prompts, tool output and diffs of {count(len(links), 'failed fork')}"
        )
        log(Log("info", "export.discloses", message))
    return links
