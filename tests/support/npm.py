"""Agents as `npm install --global` installs them, at the versions in tests/agents/pins/npm.toml."""

import hashlib
import os
import tomllib

from tests.support.agents import PINS
from tests.support.cache import once, run
from tests.support.conda import from_conda

PINNED = tomllib.loads((PINS / "npm.toml").read_text())


def install(name):
    """The prefix that holds these packages: `bin` and `lib/node_modules`."""
    wanted = ["--before", PINNED["before"], *PINNED["packages"][name]]
    env = os.environ | {"PATH": f"{node()}/bin:{os.environ['PATH']}"}
    digest = hashlib.sha256(" ".join(wanted).encode()).hexdigest()[:12]
    command = ["npm", "install", "--global", *wanted, "--prefix"]
    return once(f"npm-{name}-{digest}", lambda prefix: run(*command, prefix, env=env))


def node():
    """The prefix of a Node that is new enough for all of them."""
    return from_conda("nodejs", PINNED["node"])
