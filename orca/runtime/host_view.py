"""Choose which of the user's programs the `host` image mounts, and the PATH and variables for them."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from orca.base.errors import SandboxError
from orca.base.mount import Mount
from orca.runtime.installs import Installs, ToolchainStore, in_system, venv_interpreters
from orca.runtime.mounts import TEMP_FOLDERS, objection, within
from orca.runtime.rootfs import SYSTEM_PATH
from orca.runtime.spec import Spec
from orca.runtime.version_managers import behind_shim

_CHOICES = ("PYENV_VERSION", "RUSTUP_TOOLCHAIN")
_HOMES = ("JAVA_HOME", "GOROOT", "VIRTUAL_ENV", "CONDA_PREFIX")
_CREDENTIALS = (
    *(".env", ".netrc", ".npmrc", ".pypirc", "pip.conf", "etc/npmrc", "credentials.toml"),
    "management/jmxremote.password",
)
_VERSIONS = ("*", "node/*")


class HostView:
    """The installs of `spec.programs` and, for the user's own run, their toolchains. All are read-only."""

    def __init__(self, spec: Spec, environ: Mapping[str, str], needed: tuple[Path, ...] = ()) -> None:
        self._spec = spec
        writable = [mount.source for mount in spec.mounts if mount.writable]
        # A foreign trace chooses the workdir's path, and must not control which host folders are skipped.
        own = [Path(spec.workdir)] if spec.user_programs else []
        self._installs = Installs(environ, [spec.folder, *own, *writable])
        self._sources: dict[str, Path] = {}
        self._links: dict[Path, Path] = {}
        self._seen: set[Path] = set()
        self._path: list[str] = []
        self._needed = list(needed)
        self.env: dict[str, str] = {}
        if spec.user_programs:
            self._add_toolchains(environ)
        for program in spec.programs:
            self._add_program(Path(os.path.abspath(program)))
        for program in self._needed:
            self._add_program(program, on_path=False)
        self.path = list(dict.fromkeys([*self._path, *SYSTEM_PATH]))

    def mounts(self) -> list[Mount]:
        """The installs. Links to programs are made in the scratch folder, and mounted from there."""
        mounts = [
            Mount(source, target)
            for target, source in self._sources.items()
            if not any(target != other and within(target, other) for other in self._sources)
        ]
        mounts += self._link_mounts([mount.target for mount in mounts])
        for mount in mounts:
            if within(mount.target, self._spec.workdir) or within(self._spec.workdir, mount.target):
                raise SandboxError(
                    f"the workdir {self._spec.workdir!r} overlaps {mount.target}, which holds the agent",
                    "use an image that holds the agent: `orca image build AGENT`, then --image",
                )
        return mounts

    def _add_toolchains(self, environ: Mapping[str, str]) -> None:
        for store, root in self._installs.stores:
            self._add_store(store, root)
        for entry in environ.get("PATH", "").split(os.pathsep):
            folder = Path(os.path.normpath(entry))
            if folder.is_absolute() and not self._shows(folder):
                self._add_path_entry(folder)
            if entry and (not folder.is_absolute() or self._shows(folder)):
                self._path.append(entry)
        if str(self._installs.home / ".local/lib") in self._sources:
            self.env["PYTHONUSERBASE"] = str(self._installs.home / ".local")
        self.env |= {name: environ[name] for name in _CHOICES if name in environ}
        self.env |= {n: environ[n] for n in _HOMES if environ.get(n) and self._shows(Path(environ[n], "bin"))}

    def _add_path_entry(self, folder: Path) -> None:
        if found := self._installs.store_of(folder):
            self._add_store(*found)
        # Another version manager's shims would not work without its store, and would hide tools that do.
        elif folder.name != "shims" and self._installs.source(folder):
            for part in self._installs.prefix_parts(folder):
                self._add(part)
            self._needed += venv_interpreters(folder)

    def _add_store(self, store: ToolchainStore, root: Path) -> None:
        if [part for part in store.parts if self._add(root / part)]:
            self.env[store.variable] = str(root)

    def _add_program(self, program: Path, on_path: bool = True) -> None:
        real = self._installs.source(program)
        if program in self._seen or real is None or not (real.is_file() and os.access(real, os.X_OK)):
            return
        self._seen.add(program)
        if (started := behind_shim(program, self._installs)) != program:
            self._path[:0] = [str(started.parent)] * on_path  # the shims came before the system's programs
            return self._add_program(started, on_path)
        for name in dict.fromkeys([*_hops(program), real]):
            self._add_name(name, real)
        if on_path and not in_system(program):
            self._path.append(str(program.parent))
        for interpreter in self._installs.interpreters(real):
            self._add_program(interpreter, on_path)

    def _add_name(self, name: Path, real: Path) -> None:
        """Mount what is needed for `name`, a program or a link to one, to work inside."""
        if self._given(name):
            return
        if name.parent.name == "shims" and (found := self._installs.store_of(name)):
            self._add_store(*found)
        elif not name.is_symlink():
            if not [part for part in self._installs.program_parts(name) if self._add(part)]:
                self._add(name)
        elif os.path.exists(name.parent.parent / "pyvenv.cfg"):
            for part in self._installs.prefix_parts(name.parent):
                self._add(part)
        else:
            self._links[name] = real

    def _add(self, path: Path) -> bool:
        source = self._installs.source(path)
        if source is None or objection(str(path)):
            return False
        self._sources[str(path)] = source
        return True

    def _shows(self, path: Path) -> bool:
        return self._given(path) or any(within(path, folder) for folder in self._sources)

    def _given(self, path: Path) -> bool:
        """Whether the path is already visible inside, as a system folder or through another mount."""
        given = [mount.target for mount in self._spec.mounts]
        own = [self._spec.workdir] if self._spec.user_programs else []
        return in_system(path) or any(within(path, folder) for folder in (*given, *own))

    def _link_mounts(self, targets: list[str]) -> list[Mount]:
        """Recreate links to programs as links, since a program may locate its files from its real path."""
        links = {n: real for n, real in self._links.items() if not self._shows(n) and not objection(str(n))}
        taken = [*targets, self._spec.workdir, *TEMP_FOLDERS, *(mount.target for mount in self._spec.mounts)]
        mounts: dict[str, Mount] = {}
        for name, real in links.items():
            parent = str(name.parent)
            others = [*taken, *(str(other.parent) for other in links if other.parent != name.parent)]
            if objection(parent) or any(within(other, parent) for other in others):
                mounts[str(name)] = Mount(real, str(name))
                continue
            mount = mounts.setdefault(parent, Mount(self._spec.scratch / f"links/{len(mounts)}", parent))
            mount.source.mkdir(parents=True, exist_ok=True)
            (mount.source / name.name).unlink(missing_ok=True)
            (mount.source / name.name).symlink_to(real)
        return list(mounts.values())


def credential_files(mounts: list[Mount]) -> Iterator[str]:
    """Find package managers' credential files within these mounts, so that they can be hidden."""
    for mount in mounts:
        roots = [mount.source]
        if mount.source.name == "versions":
            roots += [root for pattern in _VERSIONS for root in mount.source.glob(pattern)]
        elif mount.target == "/usr":
            roots.append(mount.source / "local")
        for path in (os.path.join(root, name) for root in roots for name in _CREDENTIALS):
            if os.path.isfile(path) and os.path.realpath(path) == path:
                yield mount.target + path[len(str(mount.source)) :]


def _hops(path: Path) -> Iterator[Path]:
    """`path`, and each name that its chain of links passes through."""
    yield path
    while path.is_symlink():
        target = path.readlink()
        path = Path(
            os.path.normpath((path.parent.resolve() if ".." in target.parts else path.parent) / target)
        )
        yield path
