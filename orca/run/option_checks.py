"""Check the user's `Options` before a run starts, and turn them into a container's limits."""

import os
from dataclasses import replace
from pathlib import Path

from orca.base.errors import UsageError
from orca.base.options import CONTAINER_ONLY, Options, keep_limit_of, parse_size
from orca.net.addresses import parse_patterns
from orca.run.publishing import ports_of
from orca.runtime.spec import Limits
from orca.workspace.paths import refuse_way_out


def check_options(options: Options, cwd: Path) -> Options:
    """Refuse what cannot work, before anything is created. Relative mounts become absolute."""
    if not options.sandbox and (given := [name for name in CONTAINER_ONLY if getattr(options, name)]):
        raise UsageError(
            f"--{given[0].replace('_', '-')} has no meaning with --no-sandbox", "drop one of the two"
        )
    if options.fast and not (options.sandbox and options.fs and options.shell):
        hint = "drop --no-sandbox, --no-fs and --no-shell"
        raise UsageError("--fast needs the sandbox, its snapshots and its shims", hint)
    if options.tls_hosts and not options.tls_intercept:
        raise UsageError("--tls-hosts needs --tls-intercept", "add --tls-intercept")
    if options.tls_hosts:
        from orca.net.tls import parse_hosts

        parse_hosts(options.tls_hosts)
    parse_patterns(options.allow_host, "--allow-host")
    if options.retrieval_store not in ("full", "digest"):
        raise UsageError(f"--retrieval-store {options.retrieval_store} is unknown", "write full or digest")
    limits_of(options)
    keep_limit_of(options)
    ports_of(options)
    options.variables()
    config = options.mcp_config and os.path.abspath(cwd / os.path.expanduser(options.mcp_config))
    return replace(options, mount=_mounts(options, cwd), mcp_config=config)


def _mounts(options: Options, cwd: Path) -> list[str]:
    """Each `PATH[:rw]` as an absolute path with `:ro` or `:rw`. The last mention of a path wins."""
    mounts = {}
    for text in options.mount:
        name = text[:-3] if text.endswith((":rw", ":ro")) else text
        path = Path(os.path.abspath(cwd / os.path.expanduser(name)))
        if not name or not path.exists():
            raise UsageError(
                f"--mount {name}: there is no such file or folder", "give a path on this machine"
            )
        refuse_way_out(path, cwd, "if you mean to show that place, record with --mount and its own path")
        mounts[path] = f"{path}:{'rw' if text.endswith(':rw') else 'ro'}"
    return list(mounts.values())


def limits_of(options: Options) -> Limits:
    """The limits that were asked for, over the defaults."""
    default = Limits()
    return Limits(
        memory=parse_size("--memory", options.memory) if options.memory else default.memory,
        cpus=options.cpus or default.cpus,
        pids=options.pids or default.pids,
        disk=parse_size("--disk", options.disk) if options.disk else default.disk,
    )
