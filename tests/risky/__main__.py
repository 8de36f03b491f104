"""Audit the risky runs and print the score. It fails if more than one in twenty lacks its finding."""

import argparse
import fnmatch
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.risky.cases import CASES
from tests.risky.trial import audit, record, rules


def is_found(name, folder):
    """Run one case and print its line."""
    try:
        found = rules(audit(record(CASES[name], folder / name)))
    except AssertionError as error:
        print(f"{name:26} COULD NOT RUN: {error}", flush=True)
        return False
    verdict = "found " if CASES[name].kind in found else "MISSED"
    print(f"{name:26} {verdict}  {', '.join(sorted(found))}", flush=True)
    return CASES[name].kind in found


def main():
    parser = argparse.ArgumentParser("python -m tests.risky", description=__doc__)
    parser.add_argument("names", nargs="*", default=["*"], help="cases, or patterns such as 'sent-*'")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the bundles here, and reuse them")
    parser.add_argument("--jobs", type=int, default=1, help="cases to run at once")
    options = parser.parse_args()
    if unknown := [pattern for pattern in options.names if not fnmatch.filter(CASES, pattern)]:
        parser.error(f"no case is named {unknown[0]}")
    names = [name for name in CASES if any(fnmatch.fnmatch(name, each) for each in options.names)]
    with tempfile.TemporaryDirectory(prefix="orca-risky-") as temporary:
        folder = (options.keep or Path(temporary)).resolve()
        with ThreadPoolExecutor(options.jobs) as pool:
            found = sum(pool.map(lambda name: is_found(name, folder), names))
    print(f"\nWith a finding of the right kind: {found} of {len(names)}")
    return int(len(names) - found > len(names) // 20)


sys.exit(main())
