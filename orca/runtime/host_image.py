"""The `host` image: a skeleton of a few kilobytes, with this machine's system folders mounted read-only."""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from orca.base.dirs import bundled
from orca.base.errors import SandboxError
from orca.base.mount import Mount
from orca.runtime.engine import Engine
from orca.runtime.etc import LinkedFiles
from orca.runtime.host_view import HostView, credential_files
from orca.runtime.installs import SYSTEM_FOLDERS, in_system
from orca.runtime.rootfs import (
    ASSETS,
    PYTHON,
    REAL_SHELLS,
    SHIMS,
    SYSTEM_GIT,
    EmptyFolder,
    Rootfs,
    Symlink,
    Tree,
    archive,
    digest,
    read_tree,
)
from orca.runtime.spec import HOST_IMAGE, Spec

REPOSITORY = "orca-host"

_ETC_FOLDERS = (
    *("alternatives", "ssl/certs", "pki/tls/certs", "pki/ca-trust", "ca-certificates/extracted"),
    *("crypto-policies", "java", "java-*-openjdk"),
)
_ETC_FILES = (
    *("ld.so.cache", "ld-musl-*.path", "os-release", "debian_version", "localtime", "timezone"),
    *("protocols", "services", "mime.types", "fonts/fonts.conf", "chromium.d/default-flags"),
    *("ssl/openssl.cnf", "ssl/cert.pem", "ssl/ca-bundle.pem", "pki/tls/openssl.cnf", "pki/tls/cert.pem"),
)
_SHELLS = ("bash", "sh", "zsh")
_OLDEST_PYTHON = 9


def host_rootfs(engine: Engine, spec: Spec) -> Rootfs:
    """Prepare the `host` image: import its skeleton if needed, and list the mounts that fill it."""
    if not engine.local:
        raise SandboxError(
            "the `host` image needs an engine that runs directly on this Linux system",
            "leave out --image to get one that is built for the agent, or see `orca image build`",
        )
    python, shells = _python(), _shells()
    view = HostView(spec, os.environ, needed=(python,))
    installs = view.mounts()
    mounts = [*_system_mounts(), *installs]
    covers = list(_shim_mounts(shells | _git(), spec.scratch))
    if hidden := list(credential_files(mounts)):
        (spec.scratch / "empty").touch()
        covers += [Mount(spec.scratch / "empty", path) for path in hidden]
    shown = [str(path) for path in _in_etc((*_ETC_FOLDERS, *_ETC_FILES))]
    linked = LinkedFiles((m.source for m in installs if not m.source.is_relative_to(spec.scratch)), shown)
    image = _ensure_skeleton(engine, {**linked.files, **_skeleton(python, shells)}, python)
    shell = "/bin/bash" if "bash" in shells else "/bin/sh"
    return Rootfs(
        HOST_IMAGE,
        image,
        image,
        engine.arch,
        shell,
        view.path,
        view.env,
        mounts,
        covers,
        withheld=linked.withheld,
    )


def _python() -> Path:
    """The supervisor's interpreter: the system's, which needs no further mount, or else orca's own."""
    system = Path("/usr/bin/python3").resolve()
    version = re.fullmatch(r"python3\.(\d+)", system.name)
    # Debian's python3-minimal has the program without the library.
    if version and int(version[1]) >= _OLDEST_PYTHON and any(Path("/usr").glob(f"lib*/{system.name}/ctypes")):
        return system
    return Path(sys.executable).resolve()


def _shells() -> dict[str, Path]:
    found = {name: Path("/bin", name).resolve() for name in _SHELLS if os.path.exists(f"/bin/{name}")}
    if "bash" not in found:
        found.pop("zsh", None)  # its shim is a bash script
    return found


def _git() -> dict[str, Path]:
    real = Path(SYSTEM_GIT).resolve()
    return {"git": real} if real.is_file() and in_system(real) else {}


def _system_mounts() -> Iterator[Mount]:
    for folder in SYSTEM_FOLDERS:
        if os.path.isdir(folder) and not os.path.islink(folder):
            yield Mount(Path(folder), folder)
    for path in _in_etc(_ETC_FOLDERS):
        yield Mount(path.resolve(), str(path))


def _in_etc(patterns: tuple[str, ...]) -> Iterator[Path]:
    found = (path for pattern in patterns for path in sorted(Path("/etc").glob(pattern)))
    return (path for path in found if os.access(path, os.R_OK))


def _shim_mounts(programs: dict[str, Path], scratch: Path) -> Iterator[Mount]:
    """Mount each real program under /opt/orca, and a shim over its usual path. If sh is bash, use bash's."""
    covered = set()
    for name, real in programs.items():
        yield Mount(real, f"{REAL_SHELLS}/{name}")
        if real not in covered and real.name not in ("busybox", "toybox"):
            covered.add(real)
            shim = scratch / f"shim-{name}"
            shim.write_bytes((bundled("sandbox") / "shims" / name).read_bytes())
            shim.chmod(0o755)
            yield Mount(shim, str(real))


def _skeleton(python: Path, shells: dict[str, Path]) -> Tree:
    tree = read_tree(bundled("sandbox"), ASSETS)
    tree |= {f"{SHIMS}/{name}": tree[f"{ASSETS}/shims/{name}"] for name in shells}
    tree |= {f"{REAL_SHELLS}/{name}": b"" for name in shells | _git()}
    tree |= {folder: Symlink(os.readlink(folder)) for folder in SYSTEM_FOLDERS if os.path.islink(folder)}
    tree |= {str(path): path.read_bytes() for path in _in_etc(_ETC_FILES)}
    return tree | {
        PYTHON: Symlink(str(python)),
        "/etc/nsswitch.conf": b"passwd: files\ngroup: files\nhosts: files dns\n",
        "/etc/shells": "".join(f"/bin/{name}\n" for name in shells).encode(),
        "/var/run": Symlink("../run"),
        # A tmpfs takes its mode from the folder beneath it.
        **{folder: EmptyFolder(0o1777) for folder in ("/tmp", "/var/tmp", "/run/orca")},
    }


def _ensure_skeleton(engine: Engine, tree: Tree, python: Path) -> str:
    tag = digest(tree)
    if image := engine.image(f"{REPOSITORY}:{tag}"):
        return str(image["Id"])
    answer = engine.api.import_image_from_data(archive({**tree, **_byte_code(tree, python)}), REPOSITORY, tag)
    if image := engine.image(f"{REPOSITORY}:{tag}"):
        return str(image["Id"])
    raise SandboxError(f"the engine did not take the `host` image: {answer.strip()}", "check its free space")


def _byte_code(tree: Tree, python: Path) -> Tree:
    """Compile the sandbox's code. On a read-only root, Python would recompile it at every start."""
    with tempfile.TemporaryDirectory() as folder:
        for name, content in tree.items():
            if name.endswith(".py") and isinstance(content, bytes):
                source = Path(folder + name)
                source.parent.mkdir(parents=True, exist_ok=True)
                source.write_bytes(content)
        options = ["-q", "--invalidation-mode", "unchecked-hash", "-d", "/", folder]
        subprocess.run([python, "-I", "-S", "-m", "compileall", *options], capture_output=True)
        return {str(path).removeprefix(folder): path.read_bytes() for path in Path(folder).rglob("*.pyc")}
