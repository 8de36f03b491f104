"""The user's package caches, as a sandbox sees them.

Each is the lower layer of an overlay that the engine mounts. So nothing is copied at the start, and what the
agent writes stays in the run's scratch folder. Only the parts that hold packages are shown.
"""

import fcntl
import itertools
import os
import re
import tomllib
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomli_w

from orca.base.dirs import cache_dir
from orca.base.mount import Mount
from orca.redact import shapes
from orca.runtime.engine import Engine
from orca.runtime.installs import Installs
from orca.runtime.mounts import HOME, as_bind, objection, within
from orca.runtime.spec import Spec


@dataclass(frozen=True)
class Cache:
    """A tool's folder, which is at `usual` under HOME unless one of `variables` moves it."""

    usual: str
    variables: tuple[str, ...] = ()
    parts: tuple[str, ...] = ("",)
    same_path: bool = False
    """Whether the tool stores the cache's absolute path, and so must find it where the host has it."""

    def moved(self, environ: Mapping[str, str]) -> dict[str, str]:
        """Those of its variables that are set."""
        return {name: environ[name] for name in self.variables if environ.get(name)}

    def root(self, environ: Mapping[str, str]) -> Path:
        """Where the host has it. A variable may give a relative path."""
        named = next(iter(self.moved(environ).values()), None)
        return Path(os.path.normpath(named or self._default(environ)))

    def _default(self, environ: Mapping[str, str]) -> Path:
        home, usual = Path(environ.get("HOME") or Path.home()), self.usual
        if usual.startswith(".cache/") and environ.get("XDG_CACHE_HOME"):
            return Path(environ["XDG_CACHE_HOME"], usual.removeprefix(".cache/"))
        if usual.startswith("go/") and environ.get("GOPATH"):
            return Path(environ["GOPATH"].split(os.pathsep)[0], usual.removeprefix("go/"))
        if usual == ".m2/repository":
            named = _MAVEN_OPTION.findall(f"{environ.get('MAVEN_ARGS', '')} {environ.get('MAVEN_OPTS', '')}")
            with suppress(OSError):
                named += _MAVEN_SETTING.findall((home / ".m2/settings.xml").read_text(errors="replace"))
            return home / next(filter(None, named), usual).replace("${user.home}", str(home))
        return home / usual


PRE_COMMIT = Cache(".cache/pre-commit", ("PRE_COMMIT_HOME",), same_path=True)
CACHES = (
    Cache(".cache/pip", ("PIP_CACHE_DIR",)),
    Cache(".cache/uv", ("UV_CACHE_DIR",)),
    PRE_COMMIT,
    Cache(".npm", ("npm_config_cache", "NPM_CONFIG_CACHE"), ("_cacache", "_npx")),
    Cache(".cache/yarn", ("YARN_CACHE_FOLDER",)),
    Cache(".cargo", ("CARGO_HOME",), ("registry", "git"), same_path=True),
    Cache(".m2/repository"),
    Cache(".m2/wrapper"),
    Cache(".gradle", ("GRADLE_USER_HOME",), ("caches/modules-2", "wrapper")),
    Cache("go/pkg/mod", ("GOMODCACHE",)),
    Cache(".cache/go-build", ("GOCACHE",)),
)

_CONFIGS = (
    *(".npmrc", ".config/pip/pip.conf", ".config/uv/uv.toml", ".cargo/credentials.toml", ".m2/settings.xml"),
    ".gradle/gradle.properties",
)
"""The tools' files that may hold a credential. Only --mount brings one."""
_CREDENTIALS = (
    *(".env", ".netrc", ".npmrc", ".pypirc", "pip.conf", "uv.toml", "credentials", "credentials.toml"),
    *("settings.xml", "settings-security.xml"),
)
_MAVEN_OPTION = re.compile(r"-Dmaven\.repo\.local=(\S+)")
_MAVEN_SETTING = re.compile(r"<!--.*?-->|<localRepository>\s*([^<]*?)\s*</", re.DOTALL)


class CacheView:
    """Works out the caches' mounts and variables, and prepares their places in the sandbox's `home`."""

    def __init__(self, spec: Spec, home: Path, environ: Mapping[str, str]) -> None:
        self.layers: list[Mount] = []
        """Each cache on the host, and where its overlay goes."""
        self.folders: list[Mount] = []
        """Empty private folders at host paths, in which a tool can write beside its cache."""
        self.env: dict[str, str] = {}
        self.left_out: list[Path] = []
        self._spec, self._home, self._environ = spec, home, environ
        writable = [mount.source for mount in spec.mounts if mount.writable]
        self._installs = Installs(environ, [spec.folder, Path(spec.workdir), *writable])
        for cache in CACHES:
            self._add(cache)
        for config in _CONFIGS:
            self._add_config(config)

    def _add(self, cache: Cache) -> None:
        moved, root = cache.moved(self._environ), cache.root(self._environ)
        if not root.is_absolute() or self._given(root):
            self.env |= moved
            self._link(cache.usual, root)
            return
        sources = {part: source for part in cache.parts if (source := self._source(root / part))}
        if not sources:
            return
        target, private = f"{HOME}/{cache.usual}", self._home / cache.usual
        if (moved or cache.same_path) and not objection(str(root)):
            target, private = str(root), self._spec.scratch / f"cache-{len(self.folders)}"
            self.folders.append(Mount(private, target, writable=True))
            self.env |= dict.fromkeys(moved or cache.variables, target)
            self._link(cache.usual, root)
        private.mkdir(parents=True, exist_ok=True)
        for part, source in sources.items():
            if not self._given(root / part):
                self.layers.append(Mount(source, os.path.normpath(f"{target}/{part}"), writable=True))
            elif target != str(root):
                self._link(f"{cache.usual}/{part}", root / part)
        if cache.usual == ".cargo" and (config := self._installs.source(root / "config.toml")):
            _copy_cargo_sources(config, private / "config.toml")

    def _add_config(self, usual: str) -> None:
        path = self._installs.home / usual
        if self._given(path):
            self._link(usual, path)
        elif path.exists():
            self.left_out.append(path)

    def _source(self, path: Path) -> Path | None:
        """The real folder, unless it would show more than a cache."""
        real = self._installs.source(path)
        shared = (cache_dir().resolve(), (self._installs.home / ".cache").resolve())
        return real if real and real.is_dir() and not any(within(wide, real) for wide in shared) else None

    def _given(self, path: Path) -> bool:
        """Whether the workdir or one of the user's mounts holds the path."""
        folders = (self._spec.workdir, *(mount.target for mount in self._spec.mounts))
        return any(within(path, folder) for folder in folders)

    def _link(self, usual: str, path: Path) -> None:
        """Make the usual place lead to `path`, unless something is there, or on the way there, already."""
        link = self._home / usual
        if path.is_absolute() and path.exists() and link.resolve() == link and not link.exists():
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(path)


def _copy_cargo_sources(config: Path, copy: Path) -> None:
    """Cargo files its cache under the address of the registry, so it must know of the user's mirrors."""

    def public(entry: dict[str, Any]) -> dict[str, str]:
        names = entry.keys() & {"replace-with", "registry", "index"}
        return {name: entry[name] for name in sorted(names) if not any(shapes.url_credentials(entry[name]))}

    with suppress(OSError, ValueError, AttributeError, TypeError):  # cargo would refuse such a file too
        tables = tomllib.loads(config.read_text("utf-8-sig"))
        kept = {
            kind: {name: public(entry) for name, entry in tables.get(kind, {}).items() if public(entry)}
            for kind in ("source", "registries")
        }
        copy.write_text(tomli_w.dumps(kept))


def overlay(engine: Engine, layer: Mount, upper: Path, held: ExitStack) -> dict[str, Any] | str | None:
    """Describe an overlay to the engine, or return None if it cannot be told the paths.

    For Docker it is an anonymous volume, which is removed with its container. Podman would leave that empty.
    """
    upper.mkdir(parents=True)
    for name in _CREDENTIALS:
        if (layer.source / name).is_file():
            (upper / name).touch()  # hides the file below
    folders = {"lowerdir": layer.source, "upperdir": upper, "workdir": _free_work_folder(held)}
    if engine.podman:
        if re.search(r"[\\,:=]", "".join(map(str, [*folders.values(), layer.target]))):
            return None
        return as_bind(layer, "O", f"upperdir={upper}", f"workdir={folders['workdir']}")
    options = [name + "=" + re.sub(r"[\\,:]", r"\\\g<0>", str(path)) for name, path in folders.items()]
    options += ["nosuid", "nodev", *(["userxattr"] if engine.has("rootless") else [])]
    driver = {"Name": "local", "Options": {"type": "overlay", "device": "overlay", "o": ",".join(options)}}
    return {
        "Type": "volume",
        "Target": layer.target,
        "VolumeOptions": {"NoCopy": True, "DriverConfig": driver},
    }


def _free_work_folder(held: ExitStack) -> Path:
    """Lock one of a pool. The kernel leaves root's files in such a folder, until its next mount."""
    numbers = itertools.count()
    while True:
        folder = cache_dir() / "overlay-work" / str(next(numbers))
        folder.mkdir(0o700, parents=True, exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
        else:
            held.callback(os.close, descriptor)
            return folder
