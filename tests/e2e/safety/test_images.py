"""Images, from `orca image build` to a replay."""

import os
import re
import secrets
import sys

import docker
import pytest

from tests.support.agents import PINS
from tests.support.base_image import base_image
from tests.support.homes import save
from tests.support.origin import ScriptedOrigin
from tests.support.project import Project
from tests.support.runs import CALC, CLAUDE_FLAGS, claude_fix

pytestmark = pytest.mark.docker
RENAMED = "import orca.cli, orca.runtime.recipes as r; r.REPOSITORY = {!r}; orca.cli.main()"
AS_ON_A_MAC = """
import builtins, sys, types
mac, real = types.ModuleType("sys"), builtins.__import__
mac.platform, mac.__getattr__ = "darwin", lambda name: getattr(sys, name)
def choose(name, scope=None, *more, **named):
    is_ours = name == "sys" and (scope or {}).get("__name__", "").startswith("orca.")
    return mac if is_ours else real(name, scope, *more, **named)
builtins.__import__ = choose
"""


@pytest.fixture
def repository(project):
    """Takes the place of `orca-sandbox`, so that the developer's own images are left alone."""
    name = f"orca-test-{secrets.token_hex(6)}"
    project.program = (sys.executable, "-c", RENAMED.format(name))
    project.env |= {"ORCA_IMAGE_BASE": base_image(), "ORCA_BUILD_NETWORK": "host"}
    yield name
    images = docker.from_env().images
    for tag in (tag for image in images.list(name) for tag in image.tags if tag.startswith(name)):
        images.remove(tag, noprune=True)  # the layers are the next build's cache


def test_a_missing_image_is_built_once_and_a_replay_keeps_to_it_when_the_tag_moves(project, repository):
    tag, images = f"{repository}:base", docker.from_env().images
    command = ["record", "exec", "--image", tag, "--", "sh", "-c", "test -e /opt/orca/build/install.sh"]
    assert f"building {tag}" in project.orca(*command).err
    assert "building" not in project.orca(*command).err
    built = images.get(tag)
    built.tag(repository, "kept")
    images.get(base_image()).tag(repository, "base")
    assert project.trace(project.replayed()["traceRunId"]).run_start.attrs["image_id"] == built.id
    assert not project.orca("replay", "--image", tag, "--json", code=1).json["reproduced"]


def test_where_host_is_no_default_a_recording_builds_its_image_and_a_strangers_replay_does_not(
    project, repository, tmp_path
):
    in_a_vm = "import orca.runtime.engine as e; e.Engine.local = False; "
    project.program = (*project.program[:2], in_a_vm + project.program[2])
    project.env.setdefault("DOCKER_HOST", "unix:///var/run/docker.sock")
    assert f"building {repository}:base" in project.orca("record", "exec", "--", "true").err
    project.orca("export", "--format", "bundle", "-o", tmp_path / "run.zip")
    docker.from_env().images.remove(f"{repository}:base", noprune=True)
    other = Project.under(tmp_path / "other")
    other.program, other.env = project.program, project.env | {"HOME": str(other.home)}
    assert "orca image build" in other.orca("replay", tmp_path / "run.zip", code=125).err
    assert not docker.from_env().images.list(repository)


@pytest.mark.agents
def test_claude_code_is_built_recorded_and_replayed_with_none_on_the_host(project, repository, tmp_path):
    version = re.search(r"claude-agent-sdk==(\S+)", (PINS / "claude.txt").read_text())[1]
    roots = ["--ca-cert", os.environ["SSL_CERT_FILE"]] if os.environ.get("SSL_CERT_FILE") else []
    built = project.orca("image", "build", f"claude@{version}", "--package", "jq", *roots, "--json").json
    assert built["image"] == f"{repository}:claude-{version}"
    project.write(CALC)
    with ScriptedOrigin(claude_fix(project)) as origin:
        project.use(origin)
        project.orca("record", "claude", "--image", built["image"], "--", "-p", "Fix add()", *CLAUDE_FLAGS)
    assert "a + b" in (project.dir / "calc.py").read_text()
    start = project.trace(project.replayed()["traceRunId"]).run_start.attrs
    assert (start["image_id"], start["arch"]) == (built["id"], built["arch"])

    project.orca("export", "--format", "bundle", "-o", tmp_path / "run.zip")
    other = Project.under(tmp_path / "other")
    imported = other.orca("import", tmp_path / "run.zip", "--json").json
    script = "jq -n 1 >/dev/null && claude --version"
    said = other.orca("record", "exec", "--image", built["image"], "--", "sh", "-c", script).out
    assert said == f"{imported['agentVersion']} (Claude Code)\n"
    assert imported["imageBuild"] == f"orca image build claude-code@{imported['agentVersion']}"
    other.replayed(imported["runId"], "--image", built["image"])


@pytest.fixture
def mac(project, repository):
    """A project on what orca's own modules take for macOS, with an engine that is not on that system."""
    project.program = (*project.program[:2], AS_ON_A_MAC + project.program[2])
    project.env["ORCA_SETUP_NETWORK"] = "host"
    return project


def test_off_linux_the_hosts_dependencies_are_covered_and_setup_makes_others(mac, repository, tmp_path):
    mac.write({"node_modules/built-for": "darwin\n", ".gitignore": "node_modules/\n"})
    save(mac.home, {".cache/pip/wheel": ""})
    look = "cat node_modules/*; echo spoilt > node_modules/built-for; "
    look += f"test ! -e {sys.prefix} && test ! -e ~/.cache/pip/wheel"
    done = mac.orca("record", "exec", "--", "sh", "-c", look)
    assert done.out == "" and "not built for Linux" in done.err

    setup = ["--setup", "mkdir -p node_modules && uname > node_modules/built-for"]
    assert mac.orca("record", "exec", *setup, "--", "sh", "-c", look).out == "Linux\n"
    start = mac.trace().run_start.attrs
    assert start["image"] == f"{repository}:base"
    assert all(mount["path"].startswith(str(mac.dir)) for mount in start["mounts"])
    assert mac.orca("replay").out.startswith("Linux\nreplay.done reproduced")
    assert (mac.dir / "node_modules/built-for").read_text() == "darwin\n"
    assert "`host` image needs" in mac.orca("record", "exec", "--image", "host", "--", "true", code=125).err
