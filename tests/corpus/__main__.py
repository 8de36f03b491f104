"""Run the corpus and print its scores. It fails unless nearly all runs are reproduced, and no sabotage is."""

import argparse
import fnmatch
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.corpus import alarms, revival
from tests.corpus.scenarios import SCENARIOS
from tests.corpus.trial import record, trial

MISSES_ALLOWED = len(SCENARIOS) // 40


def arguments():
    parser = argparse.ArgumentParser("python -m tests.corpus", description=__doc__)
    parser.add_argument("names", nargs="*", default=["*"], help="scenarios, or patterns such as 'codex-*'")
    parser.add_argument("--list", action="store_true", help="describe the scenarios, and run none")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="leave each project and its runs here")
    parser.add_argument("--record-only", action="store_true", help="do not change the project or replay")
    parser.add_argument("--revive", action="store_true", help="run the bare agents, and revive their logs")
    parser.add_argument("--jobs", type=int, default=1, help="scenarios to run at once")
    options = parser.parse_args()
    if unknown := [pattern for pattern in options.names if not fnmatch.filter(SCENARIOS, pattern)]:
        parser.error(f"no scenario is named {unknown[0]}; --list shows them")
    options.names = [name for name in SCENARIOS if any(fnmatch.fnmatch(name, each) for each in options.names)]
    if options.keep and (taken := [name for name in options.names if (options.keep / name).exists()]):
        parser.error(f"{options.keep / taken[0]} exists already")
    return options


def attempt(name, options):
    """Run one scenario and print its line. Returns its outcome, or None if it could not be run."""
    scenario, began, outcome = SCENARIOS[name], time.monotonic(), None
    with tempfile.TemporaryDirectory(prefix="orca-corpus-") as temporary:
        folder = (options.keep or Path(temporary)).resolve() / name
        try:
            assert not scenario.missing, f"it needs {', '.join(scenario.missing)}"
            if options.revive:
                said = outcome = revival.revival(scenario, folder)
            elif options.record_only:
                outcome = record(scenario, folder)
                said = f"{outcome[1]} in {outcome[0].dir}"
            else:
                said = describe(scenario, outcome := trial(scenario, folder))
        except Exception as error:
            said = f"COULD NOT RUN: {error!r}"
    print(f"{name:30} {time.monotonic() - began:4.0f} s  {said}", flush=True)
    return outcome


def describe(scenario, outcome):
    later = "NOT REPRODUCED" if outcome.later else "reproduced"
    caught = "named" if outcome.is_named else "NOT NAMED" if outcome.sabotaged else "FALSELY REPRODUCED"
    details = [f"later: {reason}" for reason in outcome.later]
    details += [f"sabotaged: {reason}" for reason in outcome.sabotaged[:1] if not outcome.is_named]
    serious = (each for each in outcome.findings if each["severity"] != "low")
    details += [f"{each['severity']} finding: {each['message']}" for each in serious]
    return "\n    ".join([f"{outcome.turns:3} turns  {later}; {scenario.sabotage.name}: {caught}", *details])


def main():
    options = arguments()
    if options.list:
        for name in options.names:
            story = ", ".join(episode.__name__ for episode in SCENARIOS[name].story)
            print(f"{name:30} {story:36} {SCENARIOS[name].sabotage.name}")
        return 0
    with ThreadPoolExecutor(options.jobs) as pool:
        outcomes = list(filter(None, pool.map(lambda name: attempt(name, options), options.names)))
    total = len(options.names)
    if options.revive:
        return revival.score(outcomes, total)
    print(f"\nRecorded: {len(outcomes)} of {total}")
    if options.record_only:
        return int(len(outcomes) < total)
    reproduced = sum(not outcome.later for outcome in outcomes)
    named = sum(outcome.is_named for outcome in outcomes)
    print(f"Reproduced later, with no flag: {reproduced} of {total}")
    print(f"Sabotaged, and named in the first reason: {named} of {total}")
    print(f"Sabotaged, and falsely reproduced: {sum(not outcome.sabotaged for outcome in outcomes)}")
    allowed = MISSES_ALLOWED if total == len(SCENARIOS) else 0
    is_quiet = alarms.are_rare([outcome.findings for outcome in outcomes])
    return int(named < total or reproduced < total - allowed or not is_quiet)


sys.exit(main())
