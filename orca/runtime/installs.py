"""Which of the host's files make up a program's install, or a toolchain.

Parts are picked by name from a fixed list, so that what lies beside them (`~/.cargo/credentials.toml`,
`~/.local/share`) stays outside. No path is followed through a folder that an agent can write.
"""

import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from orca.base.dirs import config_dir, state_dir
from orca.runtime.mounts import TEMP_FOLDERS, within

SYSTEM_FOLDERS = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store")


@dataclass(frozen=True)
class ToolchainStore:
    """Where a version manager keeps its toolchains. The variable `variable` overrides `default`."""

    variable: str
    default: str
    parts: tuple[str, ...] = ("",)


STORES = (
    ToolchainStore(
        "PYENV_ROOT", ".pyenv", ("bin", "libexec", "plugins", "pyenv.d", "shims", "version", "versions")
    ),
    ToolchainStore("NVM_DIR", ".nvm", ("alias", "nvm-exec", "nvm.sh", "versions")),
    ToolchainStore("UV_PYTHON_INSTALL_DIR", ".local/share/uv/python"),
    ToolchainStore("UV_TOOL_DIR", ".local/share/uv/tools"),
    ToolchainStore("PIPX_HOME", ".local/share/pipx", ("shared", "venvs")),
    ToolchainStore("PIPX_HOME", ".local/pipx", ("shared", "venvs")),
    ToolchainStore(
        "RUSTUP_HOME", ".rustup", ("downloads", "settings.toml", "tmp", "toolchains", "update-hashes")
    ),
)

_PREFIX_PARTS = ("bin", "lib", "lib64", "libexec", "include", "pyvenv.cfg")
_MORE_PARTS = {
    "conda-meta": ("conda-meta", "share", "ssl"),
    "Cellar": ("Cellar", "opt", "share"),
    "go.env": ("go.env", "pkg", "src", "VERSION"),
    "release": ("conf", "jmods"),
}
"""Extra parts of a conda, Homebrew, Go or Java prefix, keyed by the entry that identifies it."""

_RUNTIMES = {"python": "lib*/python3*/os.py", "node": "lib/node_modules"}
_PRIVATE = (".ssh", ".aws", ".gnupg", ".kube", ".docker")
_NEVER = ("/etc", "/dev", "/proc", "/sys", "/run", "/var/run")
_MAX_LINKS = 40


class Installs:
    """Locates installs on the host for one sandbox. `tainted` are the folders that its agent can write."""

    def __init__(self, environ: Mapping[str, str], tainted: Sequence[Path]) -> None:
        self.home = Path(environ.get("HOME") or Path.home())
        self.environ = environ
        self.tainted = [*tainted, *(folder.resolve() for folder in tainted)]
        roots = ((store, Path(environ.get(store.variable) or self.home / store.default)) for store in STORES)
        self.stores = [(store, root) for store, root in roots if self.resolve(root)]
        self._too_wide = [self.home.resolve(), *map(Path, TEMP_FOLDERS), *self.tainted]
        self._private = [*_NEVER, *(str((self.home / name).resolve()) for name in _PRIVATE)]
        self._private += [str(config_dir().resolve()), str(state_dir().resolve())]

    def is_tainted(self, path: str | Path) -> bool:
        """Whether the path's name puts it in a folder that the agent can write."""
        return any(within(path, folder) for folder in self.tainted)

    def resolve(self, path: Path) -> Path | None:
        """Resolve symlinks. None if the path is missing or crosses a folder that the agent can write."""
        here, rest, links = "/", list(reversed(path.absolute().parts[1:])), 0
        while rest:
            step = os.path.normpath(os.path.join(here, rest.pop()))
            if self.is_tainted(step) or links > _MAX_LINKS:
                return None
            if os.path.islink(step):
                links += 1
                rest += reversed(Path(os.readlink(step)).parts)
            else:
                here = step
        return Path(here) if os.path.exists(here) else None

    def source(self, path: Path) -> Path | None:
        """The real path to mount for `path`, or None if mounting it would expose more than an install."""
        real = self.resolve(path)
        if real is None or any(within(folder, real) for folder in self._too_wide):
            return None
        return None if any(within(real, no) or within(no, real) for no in self._private) else real

    def store_of(self, path: Path) -> tuple[ToolchainStore, Path] | None:
        """The version manager's store that holds this path."""
        by_name = ((store, root) for store in STORES for root in path.parents if root.match(store.default))
        return next((found for found in (*self.stores, *by_name) if within(path, found[1])), None)

    def vouches_for(self, interpreter: Path) -> bool:
        """Whether an interpreter may be mounted: it is in the system, a version manager's store or PATH."""
        real = self.source(interpreter)
        if real is None:
            return False
        entries = filter(os.path.isabs, self.environ.get("PATH", "").split(os.pathsep))
        on_path = {self.source(Path(entry, interpreter.name)) for entry in entries}
        known = in_system(real) or self.store_of(real) or real in on_path
        # An interpreter inside another venv would cause that venv to be mounted too.
        return bool(known) and not os.path.exists(interpreter.parent.parent / "pyvenv.cfg")

    def prefix_parts(self, folder: Path) -> list[Path]:
        """A folder of programs and, if it is some prefix's `bin`, that prefix's libraries."""
        prefix = folder.parent
        if folder.name != "bin" or prefix == self.home:
            return [folder]
        names = list(_PREFIX_PARTS)
        for marker, more in _MORE_PARTS.items():
            names += more if os.path.exists(prefix / marker) else ()
        return [prefix / name for name in names if not _leads_out(prefix / name, prefix)]

    def program_parts(self, real: Path) -> list[Path]:
        """The install of the executable file `real`: its npm package, Python environment, or itself."""
        if "node_modules" in real.parts:
            return [_npm_package(real)]
        for folder in real.parents:
            if folder.name in ("site-packages", "dist-packages") and not _shebang(real):
                return [folder / real.relative_to(folder).parts[0]]
        prefix = real.parent.parent
        markers = ["pyvenv.cfg", "conda-meta"]
        markers += [marker for name, marker in _RUNTIMES.items() if real.name.startswith(name)]
        if real.parent.name == "bin" and any(any(prefix.glob(marker)) for marker in markers):
            return self.prefix_parts(real.parent)
        return [real]

    def interpreters(self, real: Path) -> Iterator[Path]:
        """The programs that `real` cannot start without: the one on its `#!` line, and its venv's base."""
        words = _shebang(real)
        if words and os.path.basename(words[0]) == "env":
            name = next((word for word in words[1:] if not word.startswith("-") and "=" not in word), "")
            if found := shutil.which(name, path=self.environ.get("PATH", os.defpath)):
                yield Path(found)
        elif words and os.path.isabs(words[0]):
            yield Path(words[0])
        # pip starts a script through /bin/sh where the venv's path is long or holds a space.
        yield from venv_interpreters(real.parent)


def venv_interpreters(folder: Path) -> Iterator[Path]:
    """If `folder` is a venv's `bin`, yield its python, and the base interpreter if that python is a copy."""
    try:
        settings = (folder.parent / "pyvenv.cfg").read_text(errors="replace")
    except OSError:
        return
    yield folder / "python"
    if not (folder / "python").is_symlink() and (
        home := re.search(r"^home = (/.*)$", settings, re.MULTILINE)
    ):
        yield Path(home[1], "python3")


def vouched_interpreters(named: Iterable[Path], folder: Path, warn: Callable[[str], None]) -> list[Path]:
    """Keep the venv interpreters that are safe to mount, and warn of the rest. An agent can edit a venv."""
    installs = Installs(os.environ, [folder])
    named = list(named)
    vouched = [interpreter for interpreter in named if installs.vouches_for(interpreter)]
    for real in {path.resolve() for path in named} - {path.resolve() for path in vouched}:
        if not installs.is_tainted(real):
            warn(
                f"a venv here needs {real}, which is in no known store and not on PATH: give it with --mount"
            )
    return vouched


def in_system(path: str | Path) -> bool:
    """Whether the path is in a system folder, which the `host` image always mounts."""
    return any(within(path, folder) for folder in SYSTEM_FOLDERS)


def _leads_out(path: Path, prefix: Path) -> bool:
    return not within(os.path.realpath(path), os.path.realpath(prefix))


def _npm_package(real: Path) -> Path:
    """The folder to mount for an npm program: its package if global, or else all of node_modules."""
    at = real.parts.index("node_modules")
    modules = Path(*real.parts[: at + 1])
    if modules.parent.name != "lib":
        return modules
    return Path(*real.parts[: at + (3 if real.parts[at + 1].startswith("@") else 2)])


def _shebang(path: Path) -> list[str]:
    try:
        with path.open("rb") as file:
            line = file.readline(512)
    except OSError:
        return []
    return os.fsdecode(line[2:]).split() if line.startswith(b"#!") else []
