"""Collect the user's setup for an agent from the host, as a value that can be stored and put into a HOME."""

import json
import os
import re
import shlex
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from orca.adapters import Adapter
from orca.adapters.extras import Extras, Memory, Places
from orca.base.errors import OrcaError
from orca.base.mount import Mount
from orca.home.secrets import is_credential_file, masked, masked_settings
from orca.runtime.installs import Installs, in_system
from orca.runtime.mounts import HOME
from orca.workspace.paths import part_inside, refuse_way_out
from orca.workspace.repo.repository import Unusable, find_repository

MAX_INSTRUCTIONS = 16 << 20
MAX_COPIED = 4 << 20
"""A larger file among the hooks and plugins is mounted read-only, as a folder of dependencies is."""
MAX_FOLDER = 32 << 20
MAX_FOLDER_FILES = 5000
MAX_SCRIPTS = 200
_DEPENDENCIES = ("node_modules", ".venv", "venv")
_SKIPPED = (".git", "__pycache__")
_SCRIPTS = (".sh", ".bash", ".zsh", ".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl", ".lua", ".jq", ".awk")
_HOME_VARIABLE = re.compile(r"\A(?:~|\$HOME|\$\{HOME\})(?=/)")
_PATH = re.compile(r"(?<![\w}/.])(?:~|\$HOME|\$\{HOME\})?(?:/[\w.@+-]+)+")


class File(NamedTuple):
    """A file for the fresh HOME. `age` is in seconds, since an agent tells the model how old a memory is."""

    data: bytes
    executable: bool = False
    age: float = 0


@dataclass
class Setup:
    """All that one run gets of the user's setup. Files are named by their place under the fresh HOME."""

    files: dict[str, File] = field(default_factory=dict)
    instructions: list[str] = field(default_factory=list)
    """The files that the adapter's `settings` globs name. Its `prepare` may change them."""
    settings: dict[str, Any] = field(default_factory=dict)
    programs: dict[str, Any] = field(default_factory=dict)
    """These two are the adapter's `Extras` of the same names."""
    host_paths: dict[str, str] = field(default_factory=dict)
    """The files and folders that also appear at their host paths, since settings name them that way."""
    mounted: dict[str, str] = field(default_factory=dict)
    """What is not copied but mounted read-only, with its host path."""
    prepared: dict[str, str] | None = None
    """The settings files that the adapter wrote for the recording, with a character for each byte."""
    policies: dict[str, str] = field(default_factory=dict)
    """The adapter's `Extras.policies`."""
    memories: list[Memory] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)

    def summary(self) -> str:
        """Name what it has that shapes a run, and that another person's replay will lack."""
        has_memory = any(place.startswith(memory.inside) for memory in self.memories for place in self.files)
        kinds = {
            "instructions": self.instructions,
            "managed settings": self.policies,
            "memory": has_memory,
            "hooks": self.programs.get("hooks"),
            "plugins": any("/plugins/" in place for place in self.files),
        }
        return ", ".join(kind for kind in kinds if kinds[kind])


def collect_setup(
    adapter: Adapter,
    folder: Path,
    workdir: str,
    *,
    extras: bool,
    sandboxed: bool,
    granted: Sequence[Mount] = (),
) -> Setup:
    """Read the setup in the user's settings `folder`. Without `extras`, only the instruction files.

    `granted` are the user's own mounts, which bring what would be left out.
    """
    collector = _Collector(folder, adapter.settings_folder[0], Path(workdir), granted)
    collector.add_instructions(adapter.settings)
    if extras and adapter.extras:
        places = Places(folder, f"{HOME}/{adapter.settings_folder[0]}", workdir, _repository(workdir))
        collector.add_extras(adapter.extras(places), sandboxed)
    return collector.setup


def _repository(workdir: str) -> str:
    with suppress(Unusable):
        if found := find_repository(Path(workdir)):
            return str(found.common.parent if found.common.name == ".git" else found.top)
    return workdir


class _Collector:
    def __init__(self, folder: Path, inside: str, project: Path, granted: Sequence[Mount]) -> None:
        self.setup = Setup()
        self._granted = [mount.source for mount in granted]
        self._folder, self._inside, self._project = folder, inside, project
        self._installs = Installs(os.environ, [])
        self._scripts: set[Path] = set()
        self._confined = False

    def add_instructions(self, globs: tuple[str, ...]) -> None:
        paths = sorted({path for glob in globs for path in self._folder.glob(glob) if path.is_file()})
        if sum(path.stat().st_size for path in paths) > MAX_INSTRUCTIONS:
            hint = f"look in {self._folder} at {', '.join(globs)}"
            raise OrcaError(f"the agent's settings are over {MAX_INSTRUCTIONS >> 20} MiB", hint)
        for path in paths:
            refuse_way_out(path, self._project, "put a plain file in the link's place")
            self._copy(path, self._place(path), is_program=False)
        self.setup.instructions = list(self.setup.files)

    def add_extras(self, extras: Extras, sandboxed: bool) -> None:
        setup = self.setup
        for source in extras.sources:
            refuse_way_out(source, self._project, "put a plain file in the link's place")
            self._confined |= part_inside(source, self._project) is not None
        setup.settings = extras.settings
        setup.memories = [memory for memory in extras.memories if self._may_name(memory.host)]
        setup.left_out |= extras.left_out
        for memory in setup.memories:
            for path in self._files_in(memory.host) if memory.shown else ():
                if path.is_file() and path.stat().st_size <= MAX_COPIED:
                    self._copy(path, f"{memory.inside}/{path.relative_to(memory.host)}", is_program=False)
        if not sandboxed:
            if extras.programs or extras.files:
                setup.left_out[f"the hooks and plugins in {self._folder}"] = (
                    "they run only without --no-sandbox"
                )
            return
        if self._folder.is_dir():
            setup.host_paths[self._inside] = str(self._folder)
        programs, files = masked_settings([extras.programs, extras.files])
        if (programs, files) != (extras.programs, extras.files):
            self._note_masked(f"the hooks and plugins in {self._folder}")
        setup.programs = programs
        setup.policies = {path: masked(text) for path, text in extras.policies.items()}
        setup.files |= {f"{self._inside}/{name}": File(json.dumps(files[name]).encode()) for name in files}
        for path in extras.paths:
            self._add(path)
        for command in extras.commands():
            self._add_scripts(command.replace(f"{HOME}/{self._inside}", str(self._folder)), beside=None)

    def _add(self, root: Path) -> None:
        """Copy a file or folder of programs, and have it appear at its own path too."""
        if in_system(root) or not (root.exists() and self._may_name(root) and self._may_read(root)):
            return
        paths = self._files_in(root) if root.is_dir() else [root]
        if paths and not any(root.is_relative_to(shown) for shown in self.setup.host_paths.values()):
            self.setup.host_paths[self._place(root)] = str(root)
        for path in paths:
            if path.is_dir() or path.stat().st_size > MAX_COPIED:
                self.setup.mounted[self._place(path)] = str(path)
            elif self._place(path) not in self.setup.files:
                self._copy(path, self._place(path), is_program=True)

    def _add_scripts(self, text: str, beside: Path | None) -> None:
        """Copy the scripts that a command or another script names. Other files may be keys, and stay out."""
        for script in _named_in(text, beside):
            if script in self._scripts or len(self._scripts) >= MAX_SCRIPTS:
                continue
            if not os.path.isfile(script) or in_system(script) or script.is_relative_to(self._project):
                continue
            if script.suffix not in _SCRIPTS and not os.access(script, os.X_OK):
                if beside is None and self._place(script) not in self.setup.files:
                    self._leave_out(script, "which a hook names")
                continue
            self._scripts.add(script)
            for name in dict.fromkeys([script, script.resolve()]):
                self._add(name)
                copy = self.setup.files.get(self._place(name))
                if copy and part_inside(name, self._project) is None:
                    self._add_scripts(copy.data.decode(errors="replace"), name.parent)

    def _files_in(self, root: Path) -> list[Path]:
        """The files and dependency folders under `root`, or none if they are too many to copy each time."""
        found: list[Path] = []
        seen, size = set(), 0
        for parent, folders, names in os.walk(root, followlinks=True):
            here = Path(parent)
            if here.resolve() in seen or not self._may_read(here):
                folders.clear()
                continue
            seen.add(here.resolve())
            found += [
                here / name for name in folders if name in _DEPENDENCIES and self._may_read(here / name)
            ]
            folders[:] = sorted(set(folders) - {*_DEPENDENCIES, *_SKIPPED})
            for path in (here / name for name in sorted(names)):
                if path.is_file() and (not path.is_symlink() or self._may_read(path)):
                    found.append(path)
                    size += min(path.stat().st_size, MAX_COPIED)
            if size > MAX_FOLDER or len(found) > MAX_FOLDER_FILES:
                self._leave_out(root, "which is too large to copy")
                return []
        return found

    def _may_name(self, path: Path) -> bool:
        """Settings that lie in the project are the agent's to write, and may not choose a host path."""
        if not self._confined or (path.is_relative_to(self._folder) and ".." not in path.parts):
            return True
        self._leave_out(path, "which is named by settings inside the project")
        return False

    def _may_read(self, path: Path) -> bool:
        """Not if it is as wide as HOME, is among the user's keys, or a link in the project leads to it."""
        return not is_redirected(path, self._project) and self._installs.source(path) is not None

    def _copy(self, path: Path, place: str, *, is_program: bool) -> None:
        try:
            data, status = path.read_bytes(), path.stat()
        except OSError as error:
            self.setup.left_out[str(path)] = f"it cannot be read: {error.strerror}"
            return
        names = {path, path.resolve()} if path.is_symlink() else {path}
        if any(is_credential_file(name, data, by_stem=is_program) for name in names):
            self._leave_out(path, "which may hold a key")
            return
        if is_program and path.suffix != ".md" and b"\0" not in data:
            text = data.decode(errors="surrogateescape")
            if (safe := masked(text)) != text:
                data = safe.encode(errors="surrogateescape")
                self._note_masked(str(path))
        self.setup.files[place] = File(data, bool(status.st_mode & 0o100), time.time() - status.st_mtime)

    def _leave_out(self, path: Path, why: str) -> None:
        """The user's --mount shows a path where the host has it. A hook may also look for it under `~`."""
        if path in self._granted:
            self.setup.mounted[self._place(path)] = str(path)
        else:
            self.setup.left_out[f"{path}, {why}"] = f"--mount {shlex.quote(str(path))} shows it, read-only"

    def _note_masked(self, where: str) -> None:
        self.setup.left_out[f"a key in {where}"] = "have it read a variable, and pass that with --env NAME"

    def _place(self, path: Path) -> str:
        if path.is_relative_to(self._folder):
            return str(self._inside / path.relative_to(self._folder))
        if path.is_relative_to(self._installs.home):
            return str(path.relative_to(self._installs.home))
        return f".orca-copies{path}"


def is_redirected(path: Path, project: Path) -> bool:
    """Whether the way to `path` passes a link inside the project, which an agent may have made."""
    inside = part_inside(path, project)
    return inside is not None and Path(os.path.realpath(path)) != project.resolve() / inside


def _named_in(text: str, beside: Path | None) -> Iterator[Path]:
    """The absolute paths in a command or script and, for a script, the neighbours whose names it uses."""
    words = _PATH.findall(text)
    if beside is None:
        with suppress(ValueError):
            words += [text, *shlex.split(text)]  # a quoted path may have spaces
    for word in words:
        path = _HOME_VARIABLE.sub(lambda _: str(Path.home()), word)
        if path.startswith("/") and "\0" not in path:
            yield Path(os.path.normpath(path))
    if beside:
        used = set(re.findall(r"[\w-]+", text))
        for neighbour in sorted(beside.iterdir()):
            if neighbour.stem in used and neighbour.suffix in _SCRIPTS:
                yield neighbour
            elif neighbour.name in used and neighbour.name in ("lib", "utils", "helpers", "common"):
                yield from (path for path in sorted(neighbour.rglob("*")) if path.suffix in _SCRIPTS)
