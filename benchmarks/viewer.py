"""Measure the viewer on a short run and on one of 5,000 events: the figures in docs/viewer.md.

python -m benchmarks.viewer      needs `chromium` on PATH; exits 1 if the long run takes 2 s to open
"""

import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

from orca.api import Orca
from tests.trace import runs

TURNS = (25, 625)  # of eight events each
REPEATS = 5
LIMIT_MS = 2000
# The page's clock starts with the navigation. The second frame begins once the first has been drawn.
DRAWN = """async () => {
    await new Promise((drawn) => requestAnimationFrame(() => requestAnimationFrame(drawn)));
    return performance.now();
}"""


def exported(folder: Path, turns: int) -> tuple[Path, dict[str, float]]:
    """Write a run of one conversation that is never compacted, and time its export."""
    writer = runs.start(folder)
    for turn, texts in enumerate(runs.conversation(turns), 1):
        runs.write_turn(writer, turn, *texts)
    runs.finish(writer)
    began = time.perf_counter()
    page = Orca(folder).export()
    took = 1000 * (time.perf_counter() - began)
    return Path(page["path"]), {"events": writer.count, "page, kB": page["bytes"] / 1000, "export, ms": took}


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

        slowest = max(pressed(key) for key in "2345671")
        pressed("/")
        return {"open, ms": opened, "slowest view, ms": slowest, "first search, ms": pressed("q")}


def main() -> int:
    program = shutil.which("chromium") or sys.exit("needs `chromium` on PATH")
    columns = []
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program) as browser:
        for turns in TURNS:
            with tempfile.TemporaryDirectory() as folder:
                file, figures = exported(Path(folder), turns)
                visits = [browsed(browser, file) for _ in range(REPEATS)]
            columns.append(figures | {name: statistics.median(v[name] for v in visits) for name in visits[0]})
    short, long = columns
    print(f"{'':18}{'short':>8}{'long':>8}{'ratio':>8}")
    for name in long:
        print(f"{name:18}{short[name]:8,.0f}{long[name]:8,.0f}{long[name] / short[name]:8.1f}")
    return int(long["open, ms"] >= LIMIT_MS)


if __name__ == "__main__":
    sys.exit(main())
