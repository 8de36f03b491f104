"""What orca needs to know about one agent."""

import re
import shlex
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote

from orca.adapters.extras import Extras, Places
from orca.adapters.logins import Login
from orca.adapters.servers import Found, Sources
from orca.adapters.sessions import Sessions
from orca.base.errors import UsageError
from orca.match.rules import Rules
from orca.wire.model import Request
from orca.workspace.paths import refuse_way_out

DUMMY_KEY = "orca-recorded"
"""What an agent gets in place of a key. The proxy sends the real one instead."""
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
    """orca's own environment, for reading only: it is not passed to the agent. Empty in a stranger's run."""
    sandboxed: bool
    facts: dict[str, str]
    """Values that `prepare` stores in the trace when recording. A replay gets them back, untrusted."""
    replaying: bool
    files: dict[str, bytes] = field(default_factory=dict)
    """Files to create first, by absolute path or relative to the fresh HOME."""
    settings_folder: Path | None = None
    """The host's folder of the user's settings for this agent. None in a stranger's run."""
    redirected: frozenset[str] = frozenset()
    """The API families for which the user configured a server other than the vendor's."""
    reachable: frozenset[str] = frozenset()
    """The APIs for which the user had a key or a server when recording."""
    captured: list[str] = field(default_factory=list)
    """Extra hosts, as HOST:PORT, whose calls the proxy records."""
    warnings: list[str] = field(default_factory=list)
    secrets: list[str] = field(default_factory=list)
    """Values to keep out of the trace."""
    left_out: dict[str, str] = field(default_factory=dict)
    """What the run goes without, and how to bring it. The user is told of each once."""
    extras: Mapping[str, Any] = field(default_factory=dict)
    """The settings that `Adapter.extras` found, as they were when recording, less their secrets."""

    def keep(self, name: str, value: object) -> str:
        """When recording, store `value` in `facts` as text. Return the stored text, or ""."""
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
        """Return a base URL on the proxy that forwards to `url`. This grants no access and no key."""
        found = _BASE_URL.fullmatch(url)
        if not found:
            raise UsageError(f"{source} is not a plain http(s) URL", "write it as https://HOST[:PORT][/PATH]")
        self.captured.append(f"{found[2]}:{found[3] or (443 if found[1] == 'https' else 80)}")
        return f"{self.proxy}/forward/{quote(url.rstrip('/'), safe='')}"


@dataclass(frozen=True, kw_only=True)
class Approvals:
    """How to answer the approval prompts that an agent shows when its vendor's automatic check is missing."""

    notice: str
    """The notice that automatic approval is unavailable. Enter dismisses it."""
    question: str
    """The prompt that the agent then shows for each action."""
    yes: tuple[str, ...]
    """The keystrokes that approve the action."""


@dataclass(frozen=True, kw_only=True)
class Headless:
    """How to give an agent a task that it carries out alone, with no question to a user."""

    args: tuple[str, ...]
    """The arguments that come first."""
    before_prompt: str = "--"
    """The argument that the prompt follows, at the end."""
    api: str = ""
    """The one API that the agent speaks. A model that is served in it is named to it with `--model`."""

    def with_task(self, arguments: Sequence[str], prompt: str) -> list[str]:
        """The agent's arguments for this task, around the user's own."""
        return [*self.args, *arguments, self.before_prompt, prompt]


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
    """Host variables to pass to the agent. They are stored in the trace, so never list a secret."""
    settings_folder: tuple[str, str] = ("", "")
    """Where under HOME it keeps the user's settings, and the variable that moves that folder."""
    settings: tuple[str, ...] = ()
    """Globs in that folder for instruction files and the like, which the fresh HOME gets a copy of."""
    fetch_hook: tuple[str, ...] = ()
    """Hosts whose `fetch` calls a Node or Bun preload sends to the proxy."""
    login: Login | None = None
    """The agent's subscription login. When it is in use, `facts["login"]` holds the plan's name."""
    servers: Callable[[Sources], Iterable[Found]] | None = None
    """Reads where its settings send model calls, and with what. The host then calls that server."""
    sessions: Sessions | None = None
    extras: Callable[[Places], Extras] | None = None
    """Finds the user's hooks, plugins and memory."""
    approvals: Approvals | None = None
    headless: Headless | None = None
    prepare: Callable[[Launch], None] | None = None
    rules: Rules = field(default_factory=Rules)
    """What differs between two runs of the same task."""
    is_side_call: Callable[[Request], bool] = lambda request: False
    """Titles, quota checks and the like, which never end a run or count against it."""
    unasked_tools: tuple[str, ...] = ()
    """Provider-run tools that the agent offers by default. A fork removes them instead of stopping."""
    unwrap: Callable[[str], str | None] = lambda script: script
    """Extracts the model's command from a script that the agent ran. None for the agent's own scripts."""
    edits_by_tools: bool = False
    """Whether its own process writes to the workdir only for a tool call. It helps to spot users' edits."""
    temp_files: tuple[str, ...] = ()
    """What it writes for itself during a command, outside its settings folder: absolute paths with `*`."""
    state_files: tuple[str, ...] = ()
    """Its own files in the workdir, as gitignore patterns. They may differ in a reproduced run."""

    def env_for(self, apis: Collection[str]) -> dict[str, str]:
        """The agent's variables for a user who can reach these APIs, with `{proxy}` and `{key}` unfilled."""
        tables = (self.env, *(env for api, env in self.env_by_api.items() if api in apis))
        return {name: value for table in tables for name, value in table.items()}

    def version_in(self, user_agent: str) -> str | None:
        """The version that it gives in a User-Agent header, as in `claude-cli/2.1.4 (external)`."""
        found = _PRODUCT.match(user_agent)
        return found[2] if found and self.program and self.program in found[1].lower() else None


def asks_to(*openings: str) -> Callable[[Request], bool]:
    """An `is_side_call` for requests with no tools, whose instructions begin in one of these ways."""
    return lambda request: not request.tools and any(s.lstrip().startswith(openings) for s in request.system)


def unquoted(words: str) -> str:
    """Remove one level of shell quoting. Text with unbalanced quotes is returned unchanged."""
    try:
        return " ".join(shlex.split(words))
    except ValueError:
        return words
