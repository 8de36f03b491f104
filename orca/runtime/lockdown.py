"""The container's configuration: every guard that the engine enforces is set here."""

import os
import pwd
import re
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from orca.base.dirs import cache_dir
from orca.base.errors import SandboxError
from orca.base.mount import Mount
from orca.runtime.engine import Engine
from orca.runtime.mounts import (
    HOME,
    RUN,
    TEMP_FOLDERS,
    as_bind,
    for_engine,
    host_mount_points,
    with_submounts,
    within,
)
from orca.runtime.own_mounts import OwnMounts
from orca.runtime.rootfs import ASSETS, PYTHON, SHIMS, Rootfs
from orca.runtime.spec import Spec
from orca.runtime.sweep import owner_labels

HOSTNAME = "orca"
_NOBODY = 65534


def container_config(engine: Engine, spec: Spec, rootfs: Rootfs, own: OwnMounts) -> dict[str, Any]:
    """Build the body of the engine's create call. It is sent raw, so the client adds no proxy variables."""
    uid, gid = engine.user()
    mounts = [
        *own.binds,
        *rootfs.mounts,
        *rootfs.covers,
        *_etc_files(spec, rootfs, uid, gid),
        *_project(spec),
    ]
    if engine.local:
        mounts = with_submounts(mounts, host_mount_points())
    described = {mount.target: _described(engine, spec, mount) for mount in mounts} | own.overlays
    return {
        "Image": rootfs.runs_as,
        "Entrypoint": [PYTHON, "-I", "-S", f"{ASSETS}/boot.py"],
        "Cmd": [RUN] if spec.network else [RUN, "--dns"],
        "User": f"{uid}:{gid}",
        "WorkingDir": "/",
        "Hostname": HOSTNAME,
        "Labels": owner_labels(spec.run_id),
        "Healthcheck": {"Test": ["NONE"]},
        # When orca detaches for any reason, the supervisor reads end-of-file and exits.
        **dict.fromkeys(("OpenStdin", "StdinOnce", "AttachStdin", "AttachStdout", "AttachStderr"), True),
        "HostConfig": {
            "AutoRemove": True,
            "Init": False,
            "Runtime": spec.runtime or "",
            "ReadonlyRootfs": True,
            "CapDrop": ["ALL"],
            "SecurityOpt": ["no-new-privileges", *(["label=disable"] if _unlabelled(engine, spec) else [])],
            "IpcMode": "private",
            # Any other driver would keep a copy of the channel, and so of every prompt, unredacted.
            "LogConfig": {"Type": "none"},
            "Mounts": [mount for mount in described.values() if isinstance(mount, dict)],
            "Binds": [mount for mount in described.values() if isinstance(mount, str)],
            # Podman would otherwise take these from the user's containers.conf.
            **({"PidMode": "private", "UTSMode": "private", "UsernsMode": "host"} if engine.podman else {}),
            **_network(spec),
            **_limits(engine, spec, rootfs),
        },
    }


def check_engine(engine: Engine, spec: Spec) -> None:
    """Refuse an engine that cannot run this sandbox."""
    if refusal := engine.refusal():
        raise refusal
    if spec.runtime and spec.runtime not in engine.runtimes:
        raise SandboxError(
            f"the engine has no runtime named {spec.runtime!r}; it has {', '.join(engine.runtimes)}",
            "make it the `runtime` in Podman's containers.conf"
            if engine.podman
            else "register it under `runtimes` in the engine's daemon.json",
        )


def dropped_guards(engine: Engine, spec: Spec, warnings: Sequence[str]) -> list[str]:
    """List the guards that this engine will not enforce. It would start the container without them."""
    needs = {
        "memory": "MemoryLimit",
        "pids": "PidsLimit",
        **({"cpu": "CpuCfsQuota"} if spec.limits.cpus else {}),
    }
    discarded = " ".join(warning for warning in warnings if "discarded" in warning).lower()
    dropped = [
        f"the {name} limit" for name, key in needs.items() if not engine.can_limit(key) or name in discarded
    ]
    if not engine.has("seccomp") or "name=seccomp,profile=unconfined" in engine.info["SecurityOptions"]:
        dropped.append("the seccomp filter")
    if _unlabelled(engine, spec):
        dropped.append("SELinux labels (your files would have to be relabelled)")
    return dropped


def unguarded(dropped: Sequence[str]) -> SandboxError:
    """The error for someone else's run on an engine that does not enforce every guard."""
    return SandboxError(
        f"this engine does not enforce {' or '.join(dropped)}, and the run is not your own",
        "use an engine that does; a rootless one needs cgroup v2 with the controllers delegated",
    )


def base_env(rootfs: Rootfs) -> dict[str, str]:
    """The base environment of every process in the container."""
    name = _user_name()
    ours = {"HOME": HOME, "SHELL": rootfs.shell, "USER": name, "LOGNAME": name}
    return {"LANG": "C.UTF-8", **rootfs.env, **ours, "PATH": ":".join(dict.fromkeys([SHIMS, *rootfs.path]))}


def facts(engine: Engine, spec: Spec, rootfs: Rootfs, dropped: Sequence[str]) -> dict[str, Any]:
    """Describe the sandbox for the trace's `run.start` event."""
    uid, gid = engine.user()
    return {
        "sandbox": "docker",
        "image": rootfs.name,
        "image_id": rootfs.image_id,
        "arch": rootfs.arch,
        "engine": f"podman {engine.version}" if engine.podman else engine.version,
        "runtime": spec.runtime or engine.info.get("DefaultRuntime"),
        "limits": asdict(spec.limits),
        "mounts": [{"path": m.target, "writable": m.writable} for m in (*_project(spec), *rootfs.mounts)],
        "enforced": {
            "network": _network(spec)["NetworkMode"],
            "user": f"{uid}:{gid}",
            "rootless": engine.has("rootless"),
            "capabilities": [],
            "no_new_privileges": True,
            "read_only_root": True,
            "apparmor": engine.has("apparmor"),
            "selinux": engine.has("selinux") and not _unlabelled(engine, spec),
            "dropped": list(dropped),
        },
    }


def _unlabelled(engine: Engine, spec: Spec) -> bool:
    """SELinux keeps a container from the user's own files, and relabelling them would outlast the run."""
    return engine.has("selinux") and spec.may_drop_guards


def _described(engine: Engine, spec: Spec, mount: Mount) -> dict[str, Any] | str:
    """A mount in the form that this engine needs. Only orca's own folders are ever relabelled."""
    access = "rw" if mount.writable else "ro"
    if engine.has("selinux") and not _unlabelled(engine, spec):
        ours = (spec.scratch.resolve(), cache_dir().resolve())
        if any(within(mount.source.resolve(), folder) for folder in ours):
            return as_bind(mount, access, "z")
    # Podman joins a mount's fields into a line of CSV, unquoted, so a comma in a path would start an option.
    if engine.podman and re.search(r'[,"\r\n]', f"{mount.source.absolute()}{mount.target}"):
        return as_bind(mount, access)
    return for_engine(mount)


def _project(spec: Spec) -> list[Mount]:
    return [Mount(spec.folder, spec.workdir, writable=True), *spec.mounts]


def _network(spec: Spec) -> dict[str, Any]:
    if spec.network:
        return {"NetworkMode": os.environ.get("ORCA_SETUP_NETWORK") or "bridge"}
    return {"NetworkMode": "none", "Sysctls": {"net.ipv4.ip_unprivileged_port_start": "0"}}


def _limits(engine: Engine, spec: Spec, rootfs: Rootfs) -> dict[str, Any]:
    limits = spec.limits
    # A tmpfs counts as memory. A full one should read "no space left", and not have the agent killed.
    size = min(limits.disk, limits.memory // 2)
    tmpfs = f"rw,exec,nosuid,nodev,mode=1777,size={size}"
    cpus = min(limits.cpus, engine.info["NCPU"]) if limits.cpus and engine.can_limit("CpuCfsQuota") else 0
    ulimits = {"fsize": limits.disk, "core": 0}
    return {
        "Memory": limits.memory,
        "MemorySwap": limits.memory,
        "NanoCpus": int(cpus * 1e9),
        "PidsLimit": limits.pids,
        "ShmSize": size,
        "Tmpfs": dict.fromkeys((*rootfs.volumes, RUN, *TEMP_FOLDERS), tmpfs),
        "Ulimits": [{"Name": name, "Soft": value, "Hard": value} for name, value in ulimits.items()],
    }


def _etc_files(spec: Spec, rootfs: Rootfs, uid: int, gid: int) -> list[Mount]:
    """Write passwd, group and the DNS files. The engine's would leak the host's DNS and lack the user."""
    name = _user_name()
    others = [(n, number) for n, number in (("root", 0), ("nobody", _NOBODY)) if n != name]
    files = {
        "passwd": [
            f"{name}:x:{uid}:{gid}::{HOME}:{rootfs.shell}",
            *(f"{n}:x:{number}:{number}::/nonexistent:/bin/false" for n, number in others),
        ],
        "group": [*(f"{n}:x:{number}:" for n, number in others), f"{name}:x:{gid}:"],
    }
    if not spec.network:
        files["resolv.conf"] = ["nameserver 127.0.0.1"]
        files["hosts"] = [f"127.0.0.1 localhost {HOSTNAME}", "::1 localhost ip6-localhost"]
    for file, lines in files.items():
        (spec.scratch / file).write_text("".join(f"{line}\n" for line in lines))
        (spec.scratch / file).chmod(0o644)
    return [Mount(spec.scratch / file, f"/etc/{file}") for file in files]


def _user_name() -> str:
    try:
        name = pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return "user"
    return name if re.fullmatch(r"[\w.@-]+", name, re.ASCII) else "user"
