"""Work that must be finished even if orca is killed, such as bringing back an agent's commits.

A run registers a task in its scratch folder before the agent starts, and marks it done once the work is
safe. A scratch folder with an unfinished task is never deleted. When its owner has died, the next orca
command finishes the task through `recover`.
"""

import json
import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from orca.base.dirs import state_dir, write_private
from orca.workspace import nofollow
from orca.workspace.scratch import abandoned_folders, remove_tree, tasks_folder


@dataclass(frozen=True)
class Notice:
    """Something to tell the user. With `facts`, it is also noted in the trace under `rule`."""

    rule: str
    message: str
    facts: dict[str, Any] = field(default_factory=dict)
    warning: bool = True
    """Whether the user has to check or do something."""


Notify = Callable[[Notice], None]
Finisher = Callable[[dict[str, Any], Notify], None]
"""Does one kind of task, given its facts. If it raises it is called again later, so it must be idempotent."""


@dataclass(frozen=True)
class Task:
    """A registered task. Its file is outside every folder that the agent can write."""

    path: Path

    @classmethod
    def register(cls, scratch: Path, kind: str, facts: Mapping[str, Any]) -> "Task":
        """Register a task for the run that owns `scratch`, which is its scratch folder or one inside it."""
        path = tasks_folder(scratch) / f"{kind}.json"
        write_private(path, json.dumps(facts).encode())
        return cls(path)

    def finish(self, finisher: Finisher, notify: Notify) -> bool:
        """Do the task and mark it done. After a failure, warn and leave it for the next command."""
        try:
            finisher(json.loads(self.path.read_bytes()), notify)
            self.path.unlink()
        except Exception as error:  # No failure may discard the work, or stop the command that met it.
            reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
            message = (
                f"the agent's {self.path.stem} work is not back yet: {reason}. "
                f"It is kept in {self.path.parent.parent}, and the next orca command tries again"
            )
            notify(Notice("unrecovered", message, {"reason": reason}))
            return False
        return True


def recover(finishers: Mapping[str, Finisher], stop_agents: Callable[[], object], notify: Notify) -> None:
    """Finish the tasks of every run whose orca process has died.

    `stop_agents` is called first: a container outlives a killed orca by a moment, and may still write.
    """
    for folder in abandoned_folders(with_tasks=True):
        stop_agents()
        if all(list(_finish_all(folder, finishers, notify))):
            run_id = folder.name.rpartition("-")[0]
            notify(
                Notice("recovered", f"recovered the work of {run_id}, which did not end cleanly", {}, False)
            )
            with suppress(OSError):
                remove_tree(folder)


def _finish_all(folder: Path, finishers: Mapping[str, Finisher], notify: Notify) -> Iterator[bool]:
    for path in sorted(tasks_folder(folder).glob("*.json")):
        # A kind that only a later version knows is left for that version.
        yield path.stem in finishers and Task(path).finish(finishers[path.stem], notify)


def keep(folder: Path, run_id: str) -> Path:
    """Move a folder that cannot be brought back into the state folder, where orca never deletes it."""
    target = state_dir() / "kept" / f"{run_id}-{folder.name}"
    target.parent.mkdir(0o700, parents=True, exist_ok=True)
    try:
        folder.rename(target)
    except OSError:  # They are on different file systems.
        partial = target.with_name(f".{target.name}")
        remove_tree(partial)
        partial.mkdir(0o700)
        nofollow.copy_path(folder.parent, partial, os.fsencode(folder.name))
        shutil.move(partial / folder.name, target)
        partial.rmdir()
    return target
