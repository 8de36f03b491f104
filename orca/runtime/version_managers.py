"""Find the program behind a version manager's shim, which cannot work without the manager's own files."""

import os
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

from orca.base.errors import SandboxError
from orca.runtime.installs import Installs

_SHIM_FOLDERS = {"mise": "shims", "asdf": "shims", "nodenv": "shims", "volta": "bin"}
_TIMEOUT = 60


def behind_shim(program: Path, installs: Installs) -> Path:
    """The file that `program` starts if it is a shim, and otherwise `program`.

    The manager runs on the host, so it gets neither a PATH entry nor a folder that an agent can write.
    """
    name = program.parent.parent.name.removeprefix(".")
    if _SHIM_FOLDERS.get(name) != program.parent.name or program.name == name:
        return program
    entries = map(Path, filter(os.path.isabs, installs.environ.get("PATH", "").split(os.pathsep)))
    path = os.pathsep.join(str(entry) for entry in entries if installs.resolve(entry))
    target = installs.resolve(program)  # mise's shims are links to mise, which need not be on PATH
    manager = target if target and target.name == name else shutil.which(name, path=path)
    if manager and installs.resolve(Path(manager)):
        with suppress(OSError, subprocess.SubprocessError):
            answer = subprocess.check_output(
                [manager, "which", program.name],
                cwd="/",
                env={**installs.environ, "PATH": path},
                stdin=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                timeout=_TIMEOUT,
            )
            if (real := Path(os.fsdecode(answer.strip()))).is_absolute():
                return real
    raise SandboxError(
        f"{program} is a shim, and outside the project `{name} which {program.name}` names no program",
        f"make a version the default in {name}, or put the real {program.name}'s folder first on PATH",
    )
