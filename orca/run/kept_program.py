"""Keep the agent's program with a recording, and run it in replays and forks once the agent is updated.

The program decides the agent's prompt, its tools and its default model. The run's kept set `agent` names a
version of those in workspace/programs.py.
"""

import glob
import json
import os
from pathlib import Path

from orca.base.errors import OrcaError
from orca.base.mount import Mount
from orca.base.options import keep_limit_of
from orca.run.launch import programs_of
from orca.run.plan import Plan
from orca.runtime.installs import Installs
from orca.runtime.mounts import objection
from orca.runtime.spec import HOST_IMAGE
from orca.runtime.version_managers import behind_shim
from orca.workspace.kept.sets import OVER_BUDGET, KeptFiles
from orca.workspace.programs import hold_program, keep_program, kept_program, measure

AGENT, _POINTER = "agent", b"program"
_WHAT = "the agent's program"
_ELSEWHERE = Path("/opt/orca-agent")
"""Where a kept program is mounted if its own path is gone, or lies in a system folder."""


class KeptProgram:
    """The program of the parent run. A recording, a run in place and a stranger's run have none."""

    def __init__(self, plan: Plan) -> None:
        self.mounts: list[Mount] = []
        self.command = ""
        """The path of the kept program in the sandbox, if that is the one to start."""
        self.left_out: dict[str, str] = {}
        self._plan, self._version = plan, ""
        parent, is_on_host = plan.repeated, plan.options.image == HOST_IMAGE
        if parent and is_on_host and plan.permissions.user_programs and not plan.in_place:
            try:
                if AGENT in parent.kept.sets() and (kept := parent.kept.read(AGENT)):
                    self._find(*json.loads(kept[_POINTER]))
            except (OrcaError, OSError, KeyError, ValueError, TypeError):
                self.left_out[_WHAT] = "its kept copy cannot be found"

    def keep(self, image: object, run_dir: Path) -> None:
        """Keep the program for a new run. Any other image than `host` holds its own."""
        plan = self._plan
        try:
            if plan.fresh and plan.parent and AGENT in plan.parent.kept.sets():
                KeptFiles(run_dir, own=True).keep_data(AGENT, {})  # so as not to inherit another agent's
            if plan.repeated and not plan.in_place:  # it inherits the set
                hold_program(self._version, run_dir)
            elif image == HOST_IMAGE and plan.options.fs and (found := _installed(plan)):
                self._keep(*found, run_dir)
        except (OrcaError, OSError) as error:  # A full disk must not cost the user the recording.
            self.left_out[_WHAT] = str(error)[:200]

    def _keep(self, program: Path, parts: list[Path], run_dir: Path) -> None:
        version, size = measure(parts)
        if size > keep_limit_of(self._plan.options):
            self.left_out[_WHAT] = OVER_BUDGET
            return
        keep_program(parts, version, run_dir)
        pointer = json.dumps([version, str(parts[0].parent), str(program)]).encode()
        KeptFiles(run_dir, own=True).keep_data(AGENT, {_POINTER: pointer})

    def _find(self, version: str, folder: str, program: str) -> None:
        self._version = version
        if (found := _installed(self._plan)) and measure(found[1]).version == version:
            return
        if (parts := kept_program(version)) is None:
            self.left_out[_WHAT] = "its kept copy is gone or has changed"
            return
        is_there = all(_can_cover(Path(folder, part.name), part) for part in parts)
        place = Path(folder) if is_there else _ELSEWHERE
        self.command = str(place / Path(program).relative_to(folder))
        self.mounts = [Mount(part, str(place / part.name)) for part in parts]


def _installed(plan: Plan) -> tuple[Path, list[Path]] | None:
    """The agent's real file, and the parts of its install. None for a whole Python environment."""
    installs = Installs(os.environ, [Path(plan.workdir)])
    found = programs_of(plan) if plan.adapter.program else []
    program = next((installs.source(behind_shim(path, installs)) for path in found), None)
    if program is None or len(parts := installs.program_parts(program)) > 1:
        return None
    if parts == [program]:  # Codex has its helper programs beside it
        parts += [path for path in program.parent.glob(f"{glob.escape(program.name)}-*") if path.is_file()]
    return (program, parts) if all(installs.source(part) for part in parts) else None


def _can_cover(path: Path, copy: Path) -> bool:
    is_plain = path.exists() and path.resolve() == path
    return is_plain and path.is_dir() == copy.is_dir() and not objection(str(path))
