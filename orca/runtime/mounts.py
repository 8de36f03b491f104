"""Check where folders may be mounted in a container, and describe mounts to the engine."""

import os
import posixpath
import re
from collections.abc import Iterable
from pathlib import Path, PurePath
from typing import Any

from orca.base.errors import SandboxError
from orca.base.mount import Mount

RUN = "/run/orca"
HOME = f"{RUN}/home"
TEMP_FOLDERS = ("/tmp", "/var/tmp")

RESERVED = (
    *("/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/usr", "/etc", "/boot", "/nix/store"),
    *("/dev", "/proc", "/sys", "/var/run", "/var/lock", "/opt/orca", RUN),
)
"""Folders of the system and of orca. No user or trace may mount anything in, on or above them."""

_PATH_MAX = 4095


def within(path: str | PurePath, folder: str | PurePath) -> bool:
    """Whether `path` is `folder` or lies in it, going by their names alone."""
    return f"{path}/".startswith(f"{str(folder).rstrip('/')}/")


def objection(target: str) -> str | None:
    """Why nothing may be mounted at this path, worded to follow "it". None if the path is allowed."""
    if not target.startswith("/") or target.startswith("//") or posixpath.normpath(target) != target:
        return "is not a plain absolute path"
    if re.search(r"[\x00-\x1f\x7f\ud800-\udfff]", target) or len(target.encode()) > _PATH_MAX:
        return "is too long, or holds a control character or bytes that are not UTF-8"
    for folder in RESERVED:
        if within(target, folder) or within(folder, target):
            return f"overlaps {folder}, which the sandbox needs"
    if target in TEMP_FOLDERS:
        return "is the sandbox's own temporary folder"
    return None


def check_workdir(workdir: str) -> None:
    """Refuse a workdir that cannot appear at its own path. It may come from a stranger's trace."""
    if reason := objection(workdir):
        raise SandboxError(
            f"the workdir {workdir[:200]!r} cannot be mounted: it {reason}",
            "record in a project folder elsewhere, such as under /home, /srv or /tmp",
        )


def check_mounts(mounts: Iterable[Mount], workdir: str) -> None:
    """Refuse mounts that are missing, or that would cover the system, orca or the workdir."""
    for mount in mounts:
        reason = objection(mount.target)
        if mount.target == workdir:
            reason = "is the workdir itself"
        if not os.path.exists(mount.source):
            reason = "does not exist"
        if reason:
            raise SandboxError(
                f"{mount.target!r} cannot be mounted: it {reason}",
                "give --mount a file or folder outside the system's own",
            )


def with_submounts(mounts: Iterable[Mount], mount_points: Iterable[str]) -> list[Mount]:
    """Add each filesystem under a read-only mount: before Docker 25 those would stay writable."""
    by_target = {mount.target: mount for mount in mounts}
    sources = [(str(mount.source.resolve()), mount) for mount in by_target.values() if not mount.writable]
    for point in mount_points:
        for source, mount in sources:
            if point != source and within(point, source):
                target = mount.target + point[len(source) :]
                by_target.setdefault(target, Mount(Path(point), target))
    return list(by_target.values())


def host_mount_points() -> list[str]:
    """Where this Linux system has filesystems mounted."""
    table = Path("/proc/self/mounts").read_text(errors="replace")
    fields = (line.split(" ")[1] for line in table.split("\n") if line)
    return [re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), field) for field in fields]


def for_engine(mount: Mount) -> dict[str, Any]:
    """Describe a mount for the API. Unlike `-v`, this allows colons and never creates a missing source."""
    source = str(mount.source.absolute())
    return {"Type": "bind", "Source": source, "Target": mount.target, "ReadOnly": not mount.writable}


def as_bind(mount: Mount, *options: str) -> str:
    """Describe a mount as `-v` does, which is the only form that takes a label or Podman's overlay."""
    paths = [str(mount.source.absolute()), mount.target]
    if odd := next((path for path in paths if ":" in path), None):
        raise SandboxError(
            f"this engine cannot mount {odd[:200]!r}, because of its colon",
            "with SELinux a path may have no colon, and with Podman no colon beside a comma or a quote",
        )
    return ":".join([*paths, ",".join(options)])
