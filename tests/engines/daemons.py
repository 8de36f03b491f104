"""Other engines, unpacked in the tests' cache. Each gets a folder for its settings, socket and data."""

import json
import shutil
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from tests.support.agents import cache_folder
from tests.support.conda import from_conda

# A rootless engine here has one uid and gid, and no subordinate ids, so terminals cannot belong to group 5.
ONE_GROUP = """case " $* " in *" create "*) sed -i 's/,"gid=5"//' config.json ;; esac"""


@dataclass(frozen=True)
class Daemon:
    command: list
    socket: Path
    env: dict = field(default_factory=dict)


def podman_prefix():
    return from_conda("podman", "5.8.2")


def docker_prefix():
    """Debian 13's Docker, extracted and not installed."""
    prefix = cache_folder() / "docker-trixie"
    if not prefix.exists():
        shutil.rmtree(partial := prefix.with_suffix(".partial"), ignore_errors=True)
        command = ["mmdebstrap", "--quiet", "--variant=extract", "--include=docker.io", "trixie", partial]
        subprocess.run(command, umask=0o022, check=True)
        partial.rename(prefix)
    return prefix


def docker(folder: Path, *, containerd_store=False, rootless=False):
    programs = folder / "bin"
    programs.mkdir()
    for name in (
        "sbin/dockerd",
        "bin/containerd",
        "bin/containerd-shim-runc-v2",
        "bin/docker-init",
        "bin/rootlesskit-docker-proxy",
    ):
        (programs / Path(name).name).symlink_to(docker_prefix() / "usr" / name)
    runc = podman_prefix() / "bin/runc"  # Debian 13's needs a newer glibc
    (programs / "runc").write_text(f'#!/bin/sh\n{ONE_GROUP if rootless else ""}\nexec "{runc}" "$@"\n')
    (programs / "runc").chmod(0o755)
    config = {
        "hosts": [f"unix://{folder}/docker.sock"],
        "data-root": f"{folder}/data",
        "exec-root": f"{folder}/exec",
        "pidfile": f"{folder}/pid",
        "bridge": "none",
        "iptables": False,
        "userland-proxy": False,
        "features": {"containerd-snapshotter": containerd_store},
    }
    (folder / "daemon.json").write_text(json.dumps(config))
    command = [programs / "dockerd", "--config-file", folder / "daemon.json"]
    env = {"PATH": f"{programs}:/usr/sbin:/usr/bin:/sbin:/bin"}
    if rootless:
        command = ["unshare", "--map-root-user", "--mount", "--net", *command, "--rootless", "--group=0"]
        env["ROOTLESSKIT_STATE_DIR"] = str(folder)
    return Daemon(command, folder / "docker.sock", env)


def podman(folder: Path, *, rootless=False):
    prefix = podman_prefix()
    (folder / "containers.conf").write_text(f"""
        [containers]
        seccomp_profile = "{prefix}/share/containers/seccomp.json"
        # As root, a build would ask for more than some machines allow.
        default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]
        [network]
        network_config_dir = "{folder}/networks"
        [engine]
        cgroup_manager = "cgroupfs"
        events_logger = "file"
        runtime = "runc"
        tmp_dir = "{folder}/tmp"
        helper_binaries_dir = ["{prefix}/lib/podman", "{prefix}/libexec/podman"]
    """)
    (folder / "podman").mkdir()
    (folder / ".config").mkdir()
    (folder / ".config/containers").symlink_to(prefix / "etc/containers")
    command = [prefix / "bin/podman", "--root", folder / "data", "--runroot", folder / "exec"]
    if rootless:  # with one id, every file of an image is that user's
        command += ["--storage-driver=overlay", "--storage-opt=overlay.ignore_chown_errors=true"]
    command += ["system", "service", "--time=0", f"unix://{folder}/podman/podman.sock"]
    env = {
        "PATH": f"{prefix}/bin:/usr/sbin:/usr/bin:/sbin:/bin",
        "CONTAINERS_CONF": folder / "containers.conf",
    }
    return Daemon(command, folder / "podman/podman.sock", env)


ENGINES = {
    "docker": docker,
    "docker-containerd": lambda folder: docker(folder, containerd_store=True),
    "docker-rootless": lambda folder: docker(folder, rootless=True),
    "podman": podman,
    "podman-rootless": lambda folder: podman(folder, rootless=True),
}
