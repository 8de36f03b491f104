"""Which of the host's files the `host` image shows."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from orca.base.errors import SandboxError
from orca.base.mount import Mount
from orca.runtime.host_view import HostView, credential_files
from orca.runtime.installs import vouched_interpreters
from tests.runtime.boxes import box, make_spec, script


@pytest.fixture
def home(tmp_path, monkeypatch):
    home = tmp_path / "home"
    for secret in (".ssh/id_ed25519", ".cargo/credentials.toml", ".local/share/uv/credentials/all"):
        script(home / secret, "canary")
    for name in ("PYENV_ROOT", "NVM_DIR", "RUSTUP_HOME", "UV_PYTHON_INSTALL_DIR", "UV_TOOL_DIR", "PIPX_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(home))
    return home


def view_of(home, path=(), **fields):
    environ = {"HOME": str(home), "PATH": os.pathsep.join(map(str, path))}
    return HostView(make_spec(home.parent, **fields), environ)


def shown(view, home):
    return sorted(os.path.relpath(mount.target, home) for mount in view.mounts())


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)
    return path


def test_toolchains_come_without_the_credentials_beside_them(home):
    for file in (".cargo/bin/cargo", ".local/bin/uv", ".rustup/toolchains/a", ".local/share/uv/python/a"):
        script(home / file, "")
    view = view_of(home, [home / ".cargo/bin", home / ".local/bin", "/usr/bin"])
    assert shown(view, home) == [".cargo/bin", ".local/bin", ".local/share/uv/python", ".rustup/toolchains"]
    assert view.env == {
        "RUSTUP_HOME": f"{home}/.rustup",
        "UV_PYTHON_INSTALL_DIR": f"{home}/.local/share/uv/python",
    }
    assert view.path[:3] == [f"{home}/.cargo/bin", f"{home}/.local/bin", "/usr/bin"]


def test_a_stranger_gets_the_program_and_no_toolchain(home):
    script(home / ".pyenv/versions/3/bin/python", "")
    script(home / "bin/other", "")
    view = view_of(home, [home / "bin"], trusted=False, programs=[script(home / "bin/agent", "")])
    assert (shown(view, home), view.env) == (["bin/agent"], {})


def test_path_entries_that_would_show_too_much_are_left_out(home, tmp_path, orca_home):
    (orca_home / "state").mkdir()
    link(tmp_path / "innocent", home)
    wide = ["/", "/etc", "/tmp", home, tmp_path, home / ".ssh", tmp_path / "innocent", orca_home / "state"]
    view = view_of(home, wide)
    assert view.mounts() == []
    assert not set(map(str, wide)) & set(view.path)


def test_a_prefix_does_not_lead_elsewhere(home):
    script(home / "tool/bin/tool", "")
    script(home / "documents/taxes", "")
    link(home / "tool/lib", home / "documents")
    assert shown(view_of(home, [home / "tool/bin"]), home) == ["tool/bin"]


@pytest.mark.parametrize("through_a_link", [False, True])
def test_links_in_the_workdir_are_never_followed(home, tmp_path, through_a_link):
    script(home / "private/bin/python", "")
    link(tmp_path / "project/.venv", home / "private")
    project = link(tmp_path / "alias", tmp_path / "project") if through_a_link else tmp_path / "project"
    view = view_of(home, [project / ".venv/bin"], programs=[project / ".venv/bin/python"])
    assert view.mounts() == []


def test_links_in_a_writable_mount_are_never_followed(home, tmp_path):
    script(home / "private/tool", "")
    entry = link(tmp_path / "data/bin", home / "private")
    assert view_of(home, [entry], mounts=[Mount(tmp_path / "data", "/data", writable=True)]).mounts() == []


def test_path_entries_in_the_workdir_stay_on_path(home, tmp_path):
    entries = [f"{tmp_path}/project/.venv/bin", "node_modules/.bin"]
    assert view_of(home, entries).path[:2] == entries


def test_a_loop_of_links_and_a_file_that_is_no_program_are_passed_over(home):
    (home / "notes").write_text("canary")
    assert view_of(home, programs=[link(home / "a", home / "a"), home / "notes"]).mounts() == []


@pytest.mark.parametrize("trusted", [True, False])
def test_a_bundled_binary_brings_its_whole_package_and_no_other(home, trusted):
    program = script(home / "venv/lib/python3.11/site-packages/codex_cli_bin/bin/codex", "\x7fELF")
    assert shown(view_of(home, [program.parent], programs=[program], trusted=trusted), home) == [
        "venv/lib/python3.11/site-packages/codex_cli_bin"
    ]


@pytest.mark.parametrize("place", ["", "tools", "tools/node_modules/a/deep"])
def test_a_strangers_workdir_cannot_overlap_the_agent(home, place):
    program = script(home / "tools/node_modules/a/cli", "")
    with pytest.raises(SandboxError, match="overlaps"):
        view_of(home, trusted=False, programs=[program], workdir=str(home / place)).mounts()


def test_a_store_is_found_by_path_and_unknown_shims_are_dropped(home, tmp_path):
    for file in (".pyenv/shims/python", ".pyenv/versions/3/bin/python", ".other/shims/python"):
        script(tmp_path / "real-home" / file, "")
    view = view_of(home, [tmp_path / "real-home/.other/shims", tmp_path / "real-home/.pyenv/shims"])
    assert shown(view, tmp_path / "real-home") == [".pyenv/shims", ".pyenv/versions"]
    assert view.path[0] == f"{tmp_path}/real-home/.pyenv/shims"


def test_a_venv_may_name_only_a_known_interpreter(home, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{home}/python/bin")
    known = [script(home / name / "bin/python3", "") for name in (".pyenv/versions/3", "python")]
    script(home / "other/.venv/pyvenv.cfg", "")
    planted = [script(home / "private/python3", ""), link(home / "other/.venv/bin/python3", known[0])]
    warnings = []
    assert vouched_interpreters([*known, *planted], tmp_path / "project", warnings.append) == known
    assert [str(planted[0]) in warning for warning in warnings] == [True]


def test_tokens_inside_a_store_are_found(home):
    token = script(home / ".nvm/versions/node/v24/etc/npmrc", "canary")
    assert list(credential_files(view_of(home).mounts())) == [str(token)]


@pytest.mark.docker
@pytest.mark.parametrize("copies", [[], ["--copies"]])
async def test_a_venvs_program_runs_for_a_stranger(home, tmp_path, copies):
    venv = home / "my tools/agent"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", *copies, venv], check=True)
    script(next(venv.glob("lib/*/site-packages")) / "agent.py", "import json; print(json.dumps('ran'))")
    start = f"#!/bin/sh\n'''exec' '{venv}/bin/python' \"$0\"\n' '''\nimport agent\n"
    program = link(home / ".local/bin/agent", script(venv / "bin/agent", start))
    script(home / ".local/bin/other", "")
    async with box(tmp_path, trusted=False, programs=[program]) as inside:
        assert await inside.output("agent") == await inside.output(str(program)) == '"ran"'
        assert await inside.sh(f"cd {home}; echo .local/*/* .ssh*") == ".local/bin/agent .ssh*"


@pytest.mark.docker
async def test_an_npm_package_runs_with_the_node_that_path_names(home, tmp_path, monkeypatch):
    if not (node := shutil.which("node")):
        pytest.skip("needs node")
    prefix = home / ".nvm/versions/node/v24"
    package = prefix / "lib/node_modules/@scope/agent"
    script(package / "node_modules/helper/index.js", "module.exports = 'ran'")
    script(package / "cli.js", "#!/usr/bin/env node\nconsole.log(require('helper'))")
    program = link(home / "npm/bin/agent", package / "cli.js")
    link(prefix / "bin/node", Path(node).resolve())
    monkeypatch.setenv("PATH", f"{prefix}/bin:{home}/npm/bin")
    async with box(tmp_path, trusted=False, programs=[program]) as inside:
        assert await inside.output("agent") == "ran"
        assert await inside.sandbox.which("node") == f"{prefix}/bin/node"


@pytest.mark.docker
async def test_the_users_tools_work_and_their_credentials_are_unseen(home, tmp_path, monkeypatch):
    script(home / ".cargo/bin/tool", "#!/bin/sh\necho ran")
    script(home / ".nvm/versions/node/v24/etc/npmrc", "canary")
    monkeypatch.setenv("PATH", f"{home}/.cargo/bin:{os.defpath}")
    async with box(tmp_path) as inside:
        assert await inside.output("tool") == "ran"
        assert (await inside.run("grep", "-rl", "canary", str(home))).text == ""
        assert {"path": f"{home}/.cargo/bin", "writable": False} in inside.sandbox.facts["mounts"]


def asdf_with_an_agent(home, answer):
    script(home / ".asdf/installs/nodejs/24/bin/agent", "")
    script(home / ".asdf/bin/asdf", f"#!/bin/sh\n{answer}")
    return script(home / ".asdf/shims/agent", "#!/bin/sh\nexec asdf exec agent")


def test_a_shim_gives_way_to_its_program_and_no_manager_in_the_project_is_run(home):
    shim = asdf_with_an_agent(home, 'echo "$HOME/.asdf/installs/nodejs/24/bin/$2"')
    planted = script(make_spec(home.parent).folder / "bin/asdf", f"#!/bin/sh\n: > '{home}/ran'")
    view = view_of(home, [planted.parent, shim.parent, home / ".asdf/bin", "/usr/bin"], programs=[shim])
    assert view.path[0] == f"{home}/.asdf/installs/nodejs/24/bin"
    assert shown(view, home) == [".asdf/bin", ".asdf/installs/nodejs/24/bin/agent"]
    assert not (home / "ran").exists()


def test_a_shim_with_no_default_version_is_named(home):
    shim = asdf_with_an_agent(home, "echo No version is set; exit 1")
    with pytest.raises(SandboxError, match="`asdf which agent` names no program"):
        view_of(home, [shim.parent, home / ".asdf/bin"], programs=[shim])
