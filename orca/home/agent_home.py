"""The folder on the host that is the agent's HOME in one of the user's own runs."""

import os
import time
from collections.abc import Iterator
from pathlib import Path

from orca.adapters import Adapter
from orca.base.mount import Mount
from orca.home.conversations import Offered, offer_conversations, saved_sessions_dir
from orca.home.saved import digest
from orca.home.setup import Setup
from orca.runtime.mounts import HOME
from orca.workspace.recovery import Task
from orca.workspace.scratch import subfolder

TASK = "home"


class AgentHome:
    """A HOME inside the run's scratch folder, filled with a setup. It is untrusted once the agent starts."""

    def __init__(self, scratch: Path, adapter: Adapter, setup: Setup) -> None:
        self.folder = subfolder(scratch, "home")
        self.setup = setup
        self.offered = Offered(self.folder)
        self._adapter, self._scratch = adapter, scratch
        now = time.time()
        for place, file in setup.files.items():
            if place not in setup.instructions:
                path = self.folder / place
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(file.data)
                path.chmod(0o700 if file.executable else 0o600)
                os.utime(path, (now - file.age,) * 2)

    def mounts(self) -> Iterator[Mount]:
        """The mounts that make the setup appear at its host paths. Those that are writable are copies."""
        setup = self.setup
        for place, host in setup.host_paths.items():
            if place not in setup.files and place not in setup.mounted:
                (self.folder / place).mkdir(parents=True, exist_ok=True)
            if place not in setup.mounted and place not in setup.instructions:
                yield Mount(self.folder / place, host, writable=True)
                self._link_under_home(Path(host), place)
        for place, host in setup.mounted.items():
            if os.path.exists(host):
                yield from (Mount(Path(host).resolve(), target) for target in (f"{HOME}/{place}", host))

    def policies(self) -> list[Mount]:
        """Write the company's files, and return a read-only mount for each of their folders in /etc."""
        folders = set()
        for target, text in self.setup.policies.items():
            path = self._scratch / "policies" / target.lstrip("/")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, "utf-8", "replace")
            path.chmod(0o700)  # some are hooks
            folders.add("/".join(target.split("/")[:3]))
        return [Mount(self._scratch / "policies" / folder.lstrip("/"), folder) for folder in sorted(folders)]

    def _link_under_home(self, host: Path, place: str) -> None:
        """A settings folder that the user has moved, as to ~/.config/claude, is also found by that name."""
        if host.is_relative_to(Path.home()):
            link = self.folder / host.relative_to(Path.home())
            if not os.path.lexists(link):
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(os.path.relpath(self.folder / place, link.parent))

    def offer(self, settings: Path, workdir: str, wanted: str | None, *, others: bool) -> Offered:
        """Add earlier conversations, from the user's `settings` folder and from earlier recordings."""
        if (sessions := self._adapter.sessions) and (wanted or others):
            users = settings / Path(sessions.folder).name
            saved = self._saved(workdir) / sessions.folder
            self.offered = offer_conversations(
                self.folder, sessions, users, saved, workdir, wanted, others=others
            )
        return self.offered

    def register(self, project: Path, workdir: str, run_id: str) -> Task:
        """Register the task that saves the conversations and the memory, also after a crash."""
        adapter, setup = self._adapter, self.setup
        facts = {
            "home": str(self.folder),
            "project": str(project),
            "run": run_id,
            "given": {place: digest(file.data) for place, file in setup.files.items()},
            "sessions": adapter.sessions and adapter.sessions.folder,
            "saved": str(self._saved(workdir)),
            "offered": self.offered.sizes,
            "memories": [[str(memory.host), memory.inside, memory.kept] for memory in setup.memories],
            "folder": adapter.settings_folder[0],
            "editable": [*adapter.settings, "hooks/**/*", "hooks.json"] if adapter.extras else [],
        }
        return Task.register(self.folder, TASK, facts)

    def _saved(self, workdir: str) -> Path:
        return saved_sessions_dir(Path(workdir)) / self._adapter.id
