"""From the user's `Options` to mounts, variables and limits, and to the grants that a later replay gets."""

import os
import re
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from orca.base.errors import UsageError
from orca.base.mount import Mount
from orca.base.options import Options
from orca.net.addresses import parse_patterns
from orca.permissions.grants import Granted
from orca.run.publishing import ports_of
from orca.runtime.spec import Limits
from orca.workspace.paths import refuse_way_out

# Hosts, published ports and a fork's permissions are not among these: each run must be given them.
_KEPT = (
    *("image", "runtime", "mount", "env", "setup", "memory", "cpus", "pids", "disk"),
    *("mcp_config", "upstream_anthropic", "upstream_openai", "upstream_gemini"),
)
_CONTAINER_ONLY = ("publish", "image", "runtime", "mount", "setup", "memory", "cpus", "pids", "disk")
_SIZE = re.compile(r"(\d+(?:\.\d+)?) ?(?:([kmgt])i?)?b?", re.IGNORECASE)
_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASSWORD|CREDENTIAL", re.IGNORECASE)


def check_options(options: Options, cwd: Path) -> Options:
    """Refuse what cannot work, before anything is created. Relative mounts become absolute."""
    if not options.sandbox and (given := [name for name in _CONTAINER_ONLY if getattr(options, name)]):
        raise UsageError(f"--{given[0]} has no meaning with --no-sandbox", "drop one of the two")
    if options.tls_hosts and not options.tls_intercept:
        raise UsageError("--tls-hosts needs --tls-intercept", "add --tls-intercept")
    if options.tls_hosts:
        from orca.net.tls import parse_hosts

        parse_hosts(options.tls_hosts)
    parse_patterns(options.allow_host, "--allow-host")
    if options.retrieval_store not in ("full", "digest"):
        raise UsageError(f"--retrieval-store {options.retrieval_store} is unknown", "write full or digest")
    limits_of(options)
    ports_of(options)
    variables_of(options)
    mounts = [f"{m.source}:{'rw' if m.writable else 'ro'}" for m in mounts_of(options, cwd)]
    config = options.mcp_config and os.path.abspath(cwd / os.path.expanduser(options.mcp_config))
    return replace(options, mount=mounts, mcp_config=config)


def grants_of(options: Options) -> Granted:
    """What to keep for later replays and forks. They write to no folder of the user's unless told again."""
    kept = {name: value for name, value in asdict(options).items() if name in _KEPT and value}
    return kept | {"mount": [f"{text.rpartition(':')[0]}:ro" for text in options.mount]}


def with_grants(options: Options, granted: Granted) -> Options:
    """Fill in what the flags left unset. Lists add up, and the flags come last so that they win."""
    names = [name for name in _KEPT if name in granted and (options.sandbox or name not in _CONTAINER_ONLY)]
    merged: dict[str, Any] = {
        name: [*granted[name], *getattr(options, name)]
        if isinstance(granted[name], list)
        else getattr(options, name) or granted[name]
        for name in names
    }
    return replace(options, **merged)


def mounts_of(options: Options, cwd: Path) -> list[Mount]:
    """Each `PATH[:rw]`, at its own path."""
    mounts = {}
    for text in options.mount:
        name = text[:-3] if text.endswith((":rw", ":ro")) else text
        path = Path(os.path.abspath(cwd / os.path.expanduser(name)))
        if not name or not path.exists():
            raise UsageError(
                f"--mount {name}: there is no such file or folder", "give a path on this machine"
            )
        refuse_way_out(path, cwd, "if you mean to show that place, record with --mount and its own path")
        mounts[path] = Mount(path, str(path), writable=text.endswith(":rw"))
    return list(mounts.values())


def variables_of(options: Options) -> dict[str, str]:
    """Each `NAME[=VALUE]`. A bare name takes this process's value."""
    variables = {}
    for text in options.env:
        name, given, value = text.partition("=")
        if not _NAME.fullmatch(name):
            raise UsageError(f"--env {name}: that is not a variable's name", "write NAME or NAME=VALUE")
        if not given and name not in os.environ:
            raise UsageError(f"--env {name}: that variable is not set", f"export it, or write {name}=VALUE")
        variables[name] = value if given else os.environ[name]
    return variables


def is_secret_name(name: str) -> bool:
    """Whether a variable of this name is taken to hold a secret."""
    return bool(_SECRET_NAME.search(name))


def limits_of(options: Options) -> Limits:
    """The limits that were asked for, over the defaults."""
    default = Limits()
    return Limits(
        memory=_bytes("--memory", options.memory) if options.memory else default.memory,
        cpus=options.cpus or default.cpus,
        pids=options.pids or default.pids,
        disk=_bytes("--disk", options.disk) if options.disk else default.disk,
    )


def _bytes(flag: str, text: str) -> int:
    found = _SIZE.fullmatch(text.strip())
    size = int(float(found[1]) * (1 << 10 * " kmgt".index((found[2] or " ").lower()))) if found else 0
    if size < 1 << 20:
        raise UsageError(f"{flag} {text}: that is not a size of 1m or more", "write it as 512m or 4g")
    return size
