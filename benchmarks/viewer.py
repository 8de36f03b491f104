"""The viewer on a run of 5,000 events, beside one of 200. It needs `chromium` on PATH."""

import shutil
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

from benchmarks.pairs import Line, milliseconds, paired
from orca.api import Orca
from tests.trace import runs

TURNS = (625, 25)  # of eight events each
ROUNDS = 5
LIMIT_MS = 2000
# The page's clock starts with the navigation. The second frame begins once the first has been drawn.
DRAWN = """async () => {
    await new Promise((drawn) => requestAnimationFrame(() => requestAnimationFrame(drawn)));
    return performance.now();
}"""


def lines(folder: Path) -> Iterator[Line]:
    program = shutil.which("chromium") or sys.exit("needs `chromium` on PATH")
    projects = [written(folder / str(turns), turns) for turns in TURNS]
    beside = "the same for 200 events"
    ours, theirs = (partial(milliseconds, project.export) for project in projects)
    yield Line("Export a page of 5,000 events", beside, paired(ours, theirs, ROUNDS), 25)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program) as browser:
        pages = [project.cwd / "trace.html" for project in projects]
        visits = [[browsed(browser, page) for page in pages] for _ in range(ROUNDS)]
    opened = [(long["open"], LIMIT_MS) for long, _ in visits]
    yield Line("Open it in Chromium", "the limit that we set", opened, 1)
    for what, key in {"Its slowest view": "view", "Its first search": "search"}.items():
        yield Line(what, beside, [(long[key], short[key]) for long, short in visits], None)


def written(folder: Path, turns: int) -> Orca:
    """A project with one conversation that is never compacted. It has no snapshots, so no diffs are made."""
    folder.mkdir()
    writer = runs.start(folder)
    for turn, texts in enumerate(runs.conversation(turns), 1):
        runs.write_turn(writer, turn, *texts)
    runs.finish(writer)
    return Orca(folder)


def browsed(browser: Browser, file: Path) -> dict[str, float]:
    """Open the page in a new tab, visit each view, and search."""
    with browser.new_page() as page:
        page.goto(file.as_uri())
        opened = page.evaluate(DRAWN)
        if not page.locator(".row").count():
            sys.exit("the page drew no timeline")

        def pressed(key: str) -> float:
            began = page.evaluate("performance.now()")
            page.keyboard.press(key)
            return float(page.evaluate(DRAWN) - began)

        slowest = max(pressed(key) for key in "23456781")
        pressed("/")
        return {"open": opened, "view": slowest, "search": pressed("q")}
