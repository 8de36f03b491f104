"""Questions across all of a project's runs."""

import builtins
import os
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from orca.api.base import Base
from orca.base.errors import UsageError
from orca.base.log import Log
from orca.base.words import count

if TYPE_CHECKING:
    from orca.search.queries import Filter, Hit
    from orca.search.rows import RunRow
    from orca.search.why import Why


class Searching(Base):
    """`list`, `search` and `why`. The text in their results is the runs' own, so escape it to show it."""

    def list(
        self,
        *,
        agent: str | None = None,
        since: str | None = None,
        until: str | None = None,
        path: str | None = None,
    ) -> builtins.list["RunRow"]:
        """The project's runs, newest first. With `path`, those that changed this file, folder or glob."""
        from orca.search.index import ask
        from orca.search.queries import runs

        return ask(self._store, self._log, lambda db: runs(db, self._filter(agent, since, until, path)))

    def search(
        self,
        text: str,
        *,
        kinds: Sequence[str] = (),
        agent: str | None = None,
        since: str | None = None,
        until: str | None = None,
        path: str | None = None,
        limit: int = 50,
    ) -> builtins.list["Hit"]:
        """The prompts, replies, commands and paths that hold every word, in the runs that `list` gives."""
        from orca.search.index import ask
        from orca.search.queries import search

        if not 0 < limit < 1 << 31:
            raise UsageError(f"--limit {limit} is out of range", "give the most matches to show, such as 200")
        wanted = self._filter(agent, since, until, path)
        hits = ask(self._store, self._log, lambda db: [*islice(search(db, text, kinds, wanted), limit + 1)])
        if hits[limit:]:
            message = f"there are more matches than these {limit:,}"
            self._log(Log("info", "search.more", message, "add a word or a filter, or raise --limit"))
        return hits[:limit]

    def why(self, path: str | os.PathLike[str], line: int) -> "Why":
        """The run, the prompt and the step that wrote a line of today's code. Lines count from 1."""
        from orca.search.index import ask
        from orca.search.why import unrevived_logs, why

        file = Path(os.path.realpath(self.cwd / path))
        if not file.is_relative_to(self.cwd):
            raise UsageError(f"{path} is outside this project", "run orca in the folder that holds the runs")
        name = os.path.relpath(file, self.cwd)
        result, logs = ask(
            self._store, self._log, lambda db: (why(db, self.cwd, name, line), unrevived_logs(db))
        )
        if logs and not result["runId"]:
            message = (
                f"a log does not show what a command wrote, and this project has {count(logs, 'such run')}"
            )
            self._log(Log("info", "why.logs", message, "`orca revive RUN` finds that out"))
        return result

    def _filter(self, agent: str | None, since: str | None, until: str | None, path: str | None) -> "Filter":
        from orca.search.queries import Filter

        return Filter(
            agent, since, until, None if path is None else os.path.relpath(self.cwd / path, self.cwd)
        )
