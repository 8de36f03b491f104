"""Engines of other kinds. The real one stands in for them, and only what it says of itself is changed."""

import os
from types import SimpleNamespace

import docker
import pytest

from orca.base.errors import SandboxError
from orca.base.mount import Mount
from orca.runtime import lockdown
from orca.runtime.checks import engine_checks
from orca.runtime.engine import Engine
from orca.runtime.images import default_is_host
from orca.runtime.spec import Limits
from tests.runtime.boxes import box, containers_of, make_spec, open_box

SECCOMP = "name=seccomp,profile=builtin"


@pytest.fixture
def engine_says(monkeypatch):
    def change(**changes):
        info = docker.APIClient.info
        monkeypatch.setattr(docker.APIClient, "info", lambda api: info(api) | changes)

    return change


async def refusal(spec):
    with pytest.raises(SandboxError) as caught:
        async with open_box(spec):
            pass
    return caught.value


@pytest.mark.parametrize(
    ("address", "reason"),
    [
        ("unix://{}/none", "no Docker engine answers at unix://"),
        ("ssh://builder.invalid", "not on a local socket"),
        ("tcp://builder.invalid:2375", "not on a local socket"),
    ],
)
async def test_without_an_engine_the_hint_names_no_sandbox(tmp_path, monkeypatch, address, reason):
    monkeypatch.setenv("DOCKER_HOST", address.format(tmp_path))
    error = await refusal(make_spec(tmp_path))
    assert reason in error.message
    assert "--no-sandbox" in error.hint
    assert engine_checks() == [
        {"name": "engine", "status": "fail", "detail": error.message, "fix": error.hint}
    ]


@pytest.mark.docker
@pytest.mark.parametrize(
    ("info", "reason"),
    [
        ({"SecurityOptions": [SECCOMP, "name=userns"]}, "userns-remap"),
        ({"OSType": "windows"}, "Linux containers"),
    ],
)
async def test_engines_that_cannot_work_are_refused_with_the_reason(tmp_path, engine_says, info, reason):
    engine_says(**info)
    assert reason in (await refusal(make_spec(tmp_path))).message
    assert reason in engine_checks()[0]["detail"]


@pytest.mark.docker
@pytest.mark.parametrize(
    ("info", "guard"),
    [
        ({"MemoryLimit": False}, "the memory limit"),
        ({"PidsLimit": False}, "the pids limit"),
        ({"CpuCfsQuota": False}, "the cpu limit"),
        ({"SecurityOptions": ["name=seccomp,profile=unconfined"]}, "the seccomp filter"),
    ],
)
async def test_a_dropped_guard_warns_its_owner_and_stops_a_stranger(tmp_path, engine_says, info, guard):
    engine_says(**info)
    stranger = make_spec(tmp_path, trusted=False, limits=Limits(cpus=1))
    assert f"does not enforce {guard}" in (await refusal(stranger)).message
    assert containers_of(stranger.run_id) == []
    async with box(tmp_path, limits=Limits(cpus=1)) as own:
        (warning,) = own.host.warnings
        (dropped,) = own.sandbox.facts["enforced"]["dropped"]
    assert guard in warning
    assert guard in dropped
    assert [check["name"] for check in engine_checks() if check["status"] == "warn"] == ["guards"]


@pytest.mark.parametrize(
    ("version", "driver", "holds"),
    [("1", "cgroupfs", False), ("2", "cgroupfs", False), ("2", "systemd", True)],
)
def test_a_rootless_engines_limits_count_only_where_systemd_delegates_them(version, driver, holds):
    info = {"PidsLimit": True, "CgroupVersion": version, "CgroupDriver": driver}
    assert Engine(None, info).can_limit("PidsLimit")
    assert Engine(None, info | {"SecurityOptions": ["name=rootless"]}).can_limit("PidsLimit") == holds


@pytest.mark.docker
async def test_selinux_confines_a_stranger_and_no_file_of_the_users_is_relabelled(
    tmp_path, engine_says, orca_home
):
    engine_says(SecurityOptions=[SECCOMP, "name=selinux"])
    (tmp_path / "data").mkdir()
    (orca_home / "cache").mkdir()
    (orca_home / "cache/link").symlink_to(tmp_path / "data")
    mounts = [Mount(tmp_path / "data", "/data"), Mount(orca_home / "cache/link", "/linked")]
    copy = orca_home / "cache/copy"
    async with box(tmp_path, trusted=False, folder=copy, workdir="/project", mounts=mounts) as stranger:
        await stranger.sh("touch made")
        settings = stranger.inspect()["HostConfig"]
    assert "label=disable" not in settings["SecurityOpt"]
    others = [bind for bind in settings["Binds"] if not bind.startswith(f"{stranger.spec.scratch}/")]
    assert others == [f"{copy}:/project:rw,z"]
    async with box(tmp_path) as own:
        settings = own.inspect()["HostConfig"]
    assert "label=disable" in settings["SecurityOpt"] and not settings["Binds"]
    assert "SELinux labels" in own.host.warnings[0]
    colon = make_spec(tmp_path, trusted=False, folder=copy, workdir="/project:/home")
    assert "because of its colon" in (await refusal(colon)).message


@pytest.mark.docker
async def test_a_limit_that_is_discarded_at_creation_stops_a_stranger(tmp_path, monkeypatch):
    create = docker.APIClient.create_container_from_config
    warning = "Your kernel does not support PIDs limit capabilities. PIDs limit discarded."
    monkeypatch.setattr(
        docker.APIClient, "create_container_from_config", lambda *a: create(*a) | {"Warnings": [warning]}
    )
    assert "the pids limit" in (await refusal(make_spec(tmp_path, trusted=False))).message


@pytest.mark.docker
async def test_under_a_rootless_engine_root_inside_is_the_caller(tmp_path, engine_says, monkeypatch):
    engine_says(SecurityOptions=[SECCOMP, "name=rootless"])
    monkeypatch.setattr(lockdown.os, "getuid", lambda: 54321)
    spec = make_spec(tmp_path)
    os.chmod(spec.folder, 0o755)
    async with open_box(spec) as inside:
        assert await inside.sh("id -u; id -g") == "0\n0"


@pytest.mark.docker
async def test_on_docker_desktop_the_user_is_whoever_owns_the_files_inside(
    tmp_path, engine_says, monkeypatch
):
    """Here the engine shows the real owner, so the test changes whom orca takes for the caller."""
    real = f"{os.getuid()}\n{os.getgid()}"
    engine_says(OperatingSystem="Docker Desktop")
    monkeypatch.setattr("orca.runtime.engine.os", SimpleNamespace(**vars(os) | {"getuid": lambda: 4242}))
    async with open_box(make_spec(tmp_path)) as inside:
        assert await inside.sh("id -u; id -g") == real


@pytest.mark.docker
async def test_the_host_image_needs_an_engine_on_this_system(tmp_path, engine_says):
    assert default_is_host()
    assert {check["status"] for check in engine_checks()} == {"ok"}
    engine_says(Name="docker-desktop")
    assert not default_is_host()
    assert "`host` image needs" in (await refusal(make_spec(tmp_path, image="host"))).message


@pytest.mark.docker
async def test_an_unknown_runtime_is_answered_with_the_known_ones(tmp_path):
    assert "runc" in (await refusal(make_spec(tmp_path, runtime="nonesuch"))).message
