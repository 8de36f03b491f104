"""Connect to the container engine, detect its features, and turn its errors into SandboxError."""

import io
import os
import sys
import tarfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from orca.base.errors import SandboxError
from orca.base.mount import Mount
from orca.runtime.mounts import for_engine

if TYPE_CHECKING:
    from docker import APIClient

NO_SANDBOX = "or pass --no-sandbox to run the agent unconfined"
UNSHARED = "an engine in a VM sees only the folders that are shared with it: add this one in its settings"
LABEL = "orca-replay"
"""The prefix of every label on our containers and images."""

_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
_PATIENCE = 120
_ROOTS_PODMAN = "/run/podman/podman.sock"


@dataclass(frozen=True)
class Engine:
    """A Docker client and the engine's `info`. Every call on `api` blocks."""

    api: "APIClient"
    info: dict[str, Any]
    owner: tuple[int, int] | None = None
    """Whom a container sees as the owner of the user's files, if `with_owner` had to look."""

    @property
    def version(self) -> str:
        """The server's version."""
        return str(self.info.get("ServerVersion", ""))

    @property
    def arch(self) -> str:
        """The architecture, as images name it."""
        machine = str(self.info.get("Architecture", ""))
        return _ARCHITECTURES.get(machine, machine)

    @property
    def local(self) -> bool:
        """Whether the engine runs directly on this system, not in a VM, so that it can mount our /usr."""
        if os.environ.get("ORCA_IN_CONTAINER"):  # on the host's network, a container has the host's name
            return False
        system = os.uname()
        ours = (system.nodename, system.release)
        return sys.platform == "linux" and (self.info.get("Name"), self.info.get("KernelVersion")) == ours

    @property
    def podman(self) -> bool:
        """Whether this is Podman behind Docker's API."""
        return "BuildahVersion" in self.info

    @property
    def runtimes(self) -> list[str]:
        """The runtimes that a container can ask for. Podman lists many, but always uses its default."""
        return sorted([self.info["DefaultRuntime"]] if self.podman else self.info.get("Runtimes") or ())

    def can_limit(self, key: str) -> bool:
        """Whether the limit with this key in `info` holds. Rootless Podman claims them with no cgroup."""
        delegated = (self.info.get("CgroupVersion"), self.info.get("CgroupDriver")) == ("2", "systemd")
        return bool(self.info.get(key)) and (delegated or not self.has("rootless"))

    def has(self, feature: str) -> bool:
        """Whether `rootless`, `userns`, `selinux`, `seccomp` or `apparmor` is on."""
        options = self.info.get("SecurityOptions") or ()
        return any(option.split(",")[0] == f"name={feature}" for option in options)

    def image(self, name: str) -> dict[str, Any] | None:
        """The description of an image, if the engine has it."""
        from docker.errors import NotFound

        try:
            return dict(self.api.inspect_image(name))  # type: ignore[no-untyped-call]
        except NotFound:
            return None

    def user(self) -> tuple[int, int]:
        """The uid and gid to use inside, so that new files belong to the calling user on the host."""
        return self.owner or ((0, 0) if self.has("rootless") else (os.getuid(), os.getgid()))

    def with_owner(self, image: str, scratch: Path, labels: Mapping[str, str]) -> "Engine":
        """Some versions of Docker Desktop for Linux show the user's files as root's, so look at one."""
        if sys.platform != "linux" or self.info.get("OperatingSystem") != "Docker Desktop":
            return self
        (probe := scratch / "owner").touch()
        host = {"NetworkMode": "none", "Mounts": [for_engine(Mount(probe, "/owner"))]}
        config = {"Image": image, "Cmd": ["never-started"], "Labels": labels, "HostConfig": host}
        api: Any = self.api
        container = api.create_container_from_config(config)
        try:
            archive = b"".join(api.get_archive(container, "/owner")[0])
        finally:
            api.remove_container(container, v=True)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            seen = files.getmembers()[0]
        return replace(self, owner=(seen.uid, seen.gid))

    def refusal(self) -> SandboxError | None:
        """Why no sandbox can run on this engine, if none can."""
        if self.info.get("OSType") != "linux":
            return SandboxError("the engine does not run Linux containers", f"switch it over, {NO_SANDBOX}")
        if self.has("userns"):
            return SandboxError(
                "the engine remaps users (userns-remap), so no user in a container could write your files",
                f"use an engine without userns-remap, {NO_SANDBOX}",
            )
        return None


@contextmanager
def open_engine() -> Iterator[Engine]:
    """Connect to the engine for the length of a `with` block."""
    engine = connect()
    try:
        yield engine
    finally:
        engine.api.close()


def connect() -> Engine:
    """The engine that DOCKER_HOST or the current Docker context names, or else the one at a usual socket."""
    from docker import APIClient
    from docker.errors import DockerException

    address = "the current Docker context"
    try:
        address = _address()
        if not address.removeprefix("http+").startswith("unix://"):
            raise SandboxError(
                f"the engine at {address} is not on a local socket, so it cannot mount your folders",
                f"run orca on the engine's machine, unset DOCKER_HOST, {NO_SANDBOX}",
            )
        api = APIClient(address, timeout=_PATIENCE)
        return Engine(api, api.info())
    except (DockerException, OSError) as error:
        if "Permission denied" in str(error):
            raise SandboxError(
                f"you may not use the Docker engine at {address}",
                f"join the group that owns its socket (usually `docker`), {NO_SANDBOX}",
            ) from error
        raise SandboxError(
            f"no Docker engine answers at {address}",
            f"start Docker, or Podman with `systemctl --user start podman.socket`, {NO_SANDBOX}",
        ) from error


@contextmanager
def engine_errors(doing: str) -> Iterator[None]:
    """Turn the client's errors into a `SandboxError` that reads "could not <doing>: ..."."""
    from docker.errors import APIError, DockerException
    from urllib3.exceptions import HTTPError

    try:
        yield
    except APIError as error:
        reason = " ".join(str(error.explanation or error).split())
        raise SandboxError(f"could not {doing}: {reason}", _hint(reason)) from error
    except (DockerException, HTTPError, OSError) as error:
        raise SandboxError(f"could not {doing}: {error}", "`orca doctor` checks the engine") from error


def _address() -> str:
    from docker.constants import DEFAULT_UNIX_SOCKET
    from docker.context import ContextAPI

    if address := os.environ.get("DOCKER_HOST"):
        return address.removeprefix("http+")
    default = DEFAULT_UNIX_SOCKET.removeprefix("http+")
    address = str(ContextAPI.kwargs_from_context().get("base_url") or default).removeprefix("http+")
    own = os.environ.get("XDG_RUNTIME_DIR") or f"/run/user/{os.getuid()}"
    usual = (
        default.removeprefix("unix://"),
        f"{own}/docker.sock",
        f"{own}/podman/podman.sock",
        _ROOTS_PODMAN,
    )
    found = (f"unix://{path}" for path in usual if os.path.exists(path))
    return next(found, default) if address == default else address


def _hint(reason: str) -> str:
    if "source path does not exist" in reason or "mounts denied" in reason.lower():
        return UNSHARED
    return "`orca doctor` checks the engine"
