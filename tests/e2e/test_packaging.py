"""The package works outside the checkout, and its public names stay as they are."""

import subprocess
from dataclasses import replace

import pytest

import orca
from tests.support.installs import CHECKOUT, from_wheel, install


@pytest.mark.docker
def test_from_a_wheel(project):
    assert (
        replace(project, program=(from_wheel(),)).orca("quickstart", "--json").json["replay"]["sandbox"]
        == "docker"
    )


@pytest.mark.skipif(not (CHECKOUT / ".git").exists(), reason="needs a git checkout")
@pytest.mark.heavy
def test_from_a_git_url(project, tmp_path):
    head = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=CHECKOUT, text=True).strip()
    program = install(tmp_path, f"orca-replay @ git+{CHECKOUT.as_uri()}@{head}")
    assert replace(project, program=(program,)).orca("quickstart", "--json").json["ok"]


def test_the_public_names():
    assert {name for name in orca.__all__ if getattr(orca, name)} == {
        *("Orca", "Options", "Log", "__version__"),
        *("OrcaError", "UsageError", "TimedOut", "SandboxError"),
    }
