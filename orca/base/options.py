"""The choices that every command which runs an agent shares."""

import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, fields

from orca.base.errors import UsageError

CONTAINER_ONLY = (
    "publish",
    "image",
    "runtime",
    "mount",
    "setup",
    "memory",
    "cpus",
    "pids",
    "disk",
    "allow_push",
)
"""The options that have no meaning without a sandbox."""

DEFAULT_KEEP_LIMIT = 2 << 30
_SIZE = re.compile(r"(\d+(?:\.\d+)?) ?(?:([kmgt])i?)?b?", re.IGNORECASE)
_LEAST = {"cpus": 0.01, "pids": 1, "timeout": 0.001, "max_turns": 1, "max_cost": 0}
"""The lowest value of each limit. Further down, some would mean no limit at all."""


@dataclass(frozen=True, kw_only=True)
class Options:
    """Each field is the command-line flag of the same name; lists are the flag repeated.

    What is left unset comes from the project's defaults, and in a rerun from the recording's grants.
    """

    sandbox: bool = True
    image: str | None = None
    runtime: str | None = None
    mount: Sequence[str] = ()
    env: Sequence[str] = ()
    allow_host: Sequence[str] = ()
    allow_push: Sequence[str] = ()
    publish: Sequence[str] = ()
    setup: str | None = None
    memory: str | None = None
    cpus: float | None = None
    pids: int | None = None
    disk: str | None = None
    timeout: float | None = None
    commits: str | None = None

    upstream_anthropic: str | None = None
    upstream_openai: str | None = None
    upstream_gemini: str | None = None
    tls_intercept: bool = False
    tls_hosts: str | None = None

    fs: bool = True
    shell: bool = True
    agent_spans: bool = True
    mcp_config: str | None = None
    retrieval_store: str = "full"
    keep_limit: str | None = None

    max_turns: int | None = None
    max_cost: float | None = None
    allow_hosted_tools: bool = False
    allow_agent_auth: bool = False
    fast: bool = False

    no_default: Sequence[str] = ()
    """The defaults of `orca config` that this run goes without."""

    def __post_init__(self) -> None:
        for field in fields(self):
            refuse_bare_text(field.name, field.type, getattr(self, field.name))
        for name, least in _LEAST.items():
            if (value := getattr(self, name)) is not None and not least <= value < math.inf:
                raise UsageError(f"--{name.replace('_', '-')} must be a number of {least:g} or more")
        if self.commits not in (None, "branch", "ref"):
            raise UsageError(f"--commits {self.commits}: no such place", "write `branch` or `ref`")

    def variables(self) -> dict[str, str]:
        """The variables of `env`, each written `NAME[=VALUE]`. A bare name takes this process's value."""
        variables = {}
        for name, given, value in (text.partition("=") for text in self.env):
            if not (name.isascii() and name.isidentifier()):
                raise UsageError(f"--env {name}: that is not a variable's name", "write NAME or NAME=VALUE")
            if not given and name not in os.environ:
                hint = f"export it, or write {name}=VALUE"
                raise UsageError(f"--env {name}: that variable is not set", hint)
            variables[name] = value if given else os.environ[name]
        return variables


def parse_size(flag: str, text: str) -> int:
    """The bytes in a size such as `512m`."""
    found = _SIZE.fullmatch(text.strip())
    size = int(float(found[1]) * (1 << 10 * " kmgt".index((found[2] or " ").lower()))) if found else 0
    if size < 1 << 20:
        raise UsageError(f"{flag} {text}: that is not a size of 1m or more", "write it as 512m or 4g")
    return size


def keep_limit_of(options: Options) -> int:
    """How many bytes of dependencies and ignored files a recording may keep."""
    if options.keep_limit is None:
        return DEFAULT_KEEP_LIMIT
    return 0 if options.keep_limit.strip() == "0" else parse_size("--keep-limit", options.keep_limit)


def refuse_bare_text(name: str, annotation: object, value: object) -> None:
    """Refuse a string where a list is expected. Type checkers allow it, but it reads as letters."""
    if isinstance(value, str) and str(annotation).startswith("collections.abc.Sequence["):
        raise UsageError(f"{name} takes a list, and was given a string", f"write {name}=[...]")
