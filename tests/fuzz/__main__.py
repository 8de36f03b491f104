"""Fuzz one target with atheris, or each in turn. Inputs and crashes are kept in the tests' cache folder."""

import argparse
import json
import os
import random
import subprocess
import sys
from contextlib import suppress

import atheris

from tests.support.agents import cache_folder

ODD = (
    None,
    True,
    -1,
    0,
    1e308,
    1 << 70,
    "",
    "\0",
    "\ud800",
    "../..",
    "x" * 5000,
    [],
    [[]],
    [None],
    {},
    {"": 1},
)


def mutate(data, most, seed):
    """Changed bytes seldom leave JSON whole, so half the time replace one value in one line instead."""
    chance, lines = random.Random(seed), data.split(b"\n")
    at = chance.randrange(len(lines))
    lead, brace, rest = lines[at].partition(b"{")
    with suppress(ValueError, RecursionError):
        if chance.random() < 0.5 and (places := list(_places(value := json.loads(brace + rest)))):
            holder, key = chance.choice(places)
            holder[key] = chance.choice(ODD)
            lines[at] = lead + json.dumps(value).encode()
            return b"\n".join(lines)[:most]
    return atheris.Mutate(data, most)


def _places(value):
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield value, key
        yield from _places(value[key])


def main():
    parser = argparse.ArgumentParser("python -m tests.fuzz", description=__doc__)
    parser.add_argument("target", nargs="?", help="a function of targets.py")
    parser.add_argument("--seconds", type=int, default=60, help="for each target")
    options = parser.parse_args()
    os.environ["ORCA_HOME"] = str(cache_folder() / "fuzz/home")
    if options.target is None:
        from tests.fuzz.targets import SEEDS

        command = [sys.executable, "-m", "tests.fuzz", f"--seconds={options.seconds}"]
        sys.exit(max(abs(subprocess.run([*command, target.__name__]).returncode) for target in SEEDS))

    with atheris.instrument_imports(include=["orca"]):
        from tests.fuzz import targets

        target, folder = getattr(targets, options.target), cache_folder() / "fuzz" / options.target
        folder.mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(targets.SEEDS[target]):
            target(seed)  # loads, and so instruments, what the API imports on demand
            (folder / f"seed-{number}").write_bytes(seed)
    flags = [f"-max_total_time={options.seconds}", "-timeout=20", f"-artifact_prefix={folder}-"]
    atheris.Setup([sys.argv[0], *flags, str(folder)], target, custom_mutator=mutate)
    atheris.Fuzz()


main()
