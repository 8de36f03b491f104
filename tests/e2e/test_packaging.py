"""The package works outside the checkout, and its public names stay as they are."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

import orca
from tests.support import agents
from tests.support.conda import from_conda
from tests.support.installs import CHECKOUT, archives, from_wheel, install, installer_settings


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


@pytest.mark.docker
@pytest.mark.slow
@pytest.mark.parametrize(
    ("tool", "archive", "python"),
    [("pipx", "whl", "3.11"), ("uv", "tar.gz", "3.11"), ("uv", "whl", "3.14"), ("pipx", "tar.gz", "3.14")],
)
def test_as_a_tool_with_the_newest_dependencies(project, tool, archive, python):
    if tool == "pipx":
        command = [agents.install("pipx") / "bin/pipx", "install"]
    else:
        command = [Path(sys.executable).with_name("uv"), "--native-tls", "tool", "install"]
    command += ["--python", from_conda("python", python) / "bin/python", *archives().glob(f"*.{archive}")]
    subprocess.run(command, cwd=project.dir, env=project.env | installer_settings(), check=True)
    installed = replace(project, program=(project.home / ".local/bin/orca",))
    result = installed.orca("quickstart", "--json").json
    assert result["ok"] and result["replay"]["sandbox"] == "docker"


def test_the_public_names():
    assert {name for name in orca.__all__ if getattr(orca, name)} == {
        *("Orca", "Options", "Log", "__version__"),
        *("OrcaError", "UsageError", "TimedOut", "SandboxError"),
    }
