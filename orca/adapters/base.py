"""What orca needs to know about one agent."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from orca.adapters.logins import Login
from orca.adapters.sessions import Sessions
from orca.base.errors import UsageError
from orca.match.rules import Rules
from orca.wire.model import Request
from orca.workspace.paths import refuse_way_out

_PRODUCT = re.compile(r"([\w.-]{1,50})/v?(\d[\w.-]{0,30})", re.ASCII)
_BASE_URL = re.compile(r"(https?)://([\w.-]+|\[[\da-f:]+\])(?::(\d{1,5}))?(?:/[^?#\s]*)?")


@dataclass
class Launch:
    """How the agent is about to be started. An adapter's `prepare` may change `argv`, `env` and `files`."""

    argv: list[str]
    env: dict[str, str]
    proxy: str
    """The proxy's base URL inside, with no /v1."""
    home: str
    workdir: str
    user_home: Path | None
    """The user's HOME on the host, for their settings. None in a stranger's run, which gets none."""
    host_env: Mapping[str, str]
    """orca's own environment, to look at and not to pass on. Empty in a stranger's run."""
    sandboxed: bool
    facts: dict[str, str]
    """What `prepare` chose when recording. It is kept in the trace, and comes back, untrusted, in replay."""
    replaying: bool
    files: dict[str, bytes] = field(default_factory=dict)
    """Files to create first, by absolute path or relative to the fresh HOME."""
    settings_folder: Path | None = None
    """The host's folder of the user's settings for this agent. None in a stranger's run."""
    redirected: frozenset[str] = frozenset()
    """The API families for which the user gave orca another server than the vendor's."""
    reachable: frozenset[str] = frozenset()
    """The APIs for which the user had a key or a server when recording."""
    captured: list[str] = field(default_factory=list)
    """More hosts whose calls the proxy reads."""
    warnings: list[str] = field(default_factory=list)
    secrets: list[str] = field(default_factory=list)
    """Values to keep out of the trace."""

    def keep(self, name: str, value: object) -> str:
        """When recording, `value` as text, which the trace keeps. In a replay, what was kept."""
        if value and not self.replaying:
            self.facts[name] = str(value)
        return self.facts.get(name, "")

    def settings_file(self, name: str | Path) -> Path | None:
        """Where to read one of the user's settings files. None in a stranger's run."""
        if self.settings_folder is None:
            return None
        refuse_way_out(
            self.settings_folder / name, Path(self.workdir), "put a plain file in the link's place"
        )
        return self.settings_folder / name

    def forward(self, url: str, source: str) -> str:
        """A base URL on the proxy that stands for `url`. This grants it nothing, and no key."""
        found = _BASE_URL.fullmatch(url)
        if not found:
            raise UsageError(f"{source} is not a plain http(s) URL", "write it as https://HOST[:PORT][/PATH]")
        self.captured.append(f"{found[2]}:{found[3] or (443 if found[1] == 'https' else 80)}")
        return f"{self.proxy}/forward/{quote(url.rstrip('/'), safe='')}"


@dataclass(frozen=True, kw_only=True)
class Approvals:
    """For an agent whose vendor approves its actions, and that asks the user if a provider does not."""

    notice: str
    """The text with which it says so. Enter dismisses it."""
    question: str
    """The text that it shows for each action from then on."""
    yes: tuple[str, ...]
    """The keys that approve it."""


@dataclass(frozen=True, kw_only=True)
class Adapter:
    """One agent. In `env` and `args`, `{proxy}` is the proxy's base URL and `{key}` is a dummy key."""

    id: str
    aliases: tuple[str, ...] = ()
    program: str | None = None
    """Its executable. None if the user gives the whole command."""
    args: tuple[str, ...] = ()
    """Arguments that go before the user's."""
    env: Mapping[str, str] = field(default_factory=dict)
    env_by_api: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """More variables for each API that the user can reach. Many agents choose by which keys are set."""
    passes: tuple[str, ...] = ()
    """Host variables that it gets too. They are kept in the trace, so never a secret."""
    settings_folder: tuple[str, str] = ("", "")
    """Where under HOME it keeps the user's settings, and the variable that moves that folder."""
    settings: tuple[str, ...] = ()
    """Globs in that folder for instruction files and the like, which the fresh HOME gets a copy of."""
    fetch_hook: tuple[str, ...] = ()
    """Hosts whose `fetch` calls a Node or Bun preload sends to the proxy."""
    login: Login | None = None
    """With one in use, `prepare` finds the subscription's plan in `facts["login"]`."""
    sessions: Sessions | None = None
    approvals: Approvals | None = None
    prepare: Callable[[Launch], None] | None = None
    rules: Rules = field(default_factory=Rules)
    """What differs between two runs of the same task."""
    is_side_call: Callable[[Request], bool] = lambda request: False
    """Titles, quota checks and the like, which never end a run or count against it."""
    unasked_tools: tuple[str, ...] = ()
    """Provider-run tools that it offers by default. A fork withholds them, and does not stop for them."""
    unwrap: Callable[[str], str | None] = lambda script: script
    """The command inside the script that it gave a shell; None if that was its own housekeeping."""
    state_files: tuple[str, ...] = ()
    """Its own files in the workdir, as gitignore patterns. They may differ in a reproduced run."""

    def env_for(self, apis: Collection[str]) -> dict[str, str]:
        """Its variables, not yet filled in, for a user who can reach these APIs."""
        tables = (self.env, *(env for api, env in self.env_by_api.items() if api in apis))
        return {name: value for table in tables for name, value in table.items()}

    def version_in(self, user_agent: str) -> str | None:
        """The version that it gives in a User-Agent header, as in `claude-cli/2.1.4 (external)`."""
        found = _PRODUCT.match(user_agent)
        return found[2] if found and self.program and self.program in found[1].lower() else None


def asks_to(*openings: str) -> Callable[[Request], bool]:
    """An `is_side_call` for requests with no tools, whose instructions begin in one of these ways."""
    return lambda request: not request.tools and any(s.lstrip().startswith(openings) for s in request.system)
