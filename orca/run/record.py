"""Plan a recording, and warn afterwards of what would keep it from being replayed."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from orca.adapters import Adapter, adapter_named, detect_adapter
from orca.adapters.servers import HEADER_VARIABLES, Found, Sources
from orca.base.dirs import config_dir
from orca.base.log import Log
from orca.base.options import Options
from orca.base.words import with_reasons
from orca.capture.fetch_hook import hosts_for
from orca.providers.logins import fetch_keys, require_access, sign_in
from orca.providers.routes import Routes
from orca.run.launch import command_of, settings_folder
from orca.run.option_checks import check_options
from orca.run.plan import Plan, RunResult
from orca.trace.store import Store
from orca.workspace.kept.sets import OVER_BUDGET
from orca.workspace.stage import check_workdir

_SCRIPTS = (".py", ".js", ".mjs", ".cjs", ".ts", ".sh")
_GRANT = "name the server with --upstream-* or `orca setup`"


def plan_recording(store: Store, agent: str | None, arguments: Sequence[str], options: Options) -> Plan:
    """Plan a recording. With no `agent`, `arguments` are an SDK program; with neither, PATH is searched."""
    adapter = adapter_named(agent or "generic-openai") if agent or arguments else detect_adapter()
    check_workdir(store.project)
    if options.sandbox and adapter.program is None:
        options = replace(options, mount=[*_scripts_outside(arguments, store.project), *options.mount])
    options = check_options(options, store.project)
    plan = Plan(
        store=store,
        adapter=adapter,
        argv=(agent or adapter.id, *arguments),
        workdir=str(store.project),
        options=options,
        routes=(routes := routes_for(options, adapter, store.project, arguments)),
    )
    command_of(plan)
    if not options.env:  # which may hold a key of the agent's own
        require_access(routes, adapter)
    hosts_for(adapter)
    fetch_keys(routes)
    return plan


def routes_for(
    options: Options,
    adapter: Adapter | None = None,
    project: Path | None = None,
    arguments: Sequence[str] = (),
    *,
    typed: bool = True,
) -> Routes:
    """Load the user's upstreams and keys, and their settings and login for this agent in `project`.

    `arguments` can name settings, so they must not be a stranger's. `typed` is false for a suite's.
    """
    config = None
    if (config_dir() / "config.json").exists():  # its models are slow to load
        from orca.base.config import load_config

        config = load_config()
    upstreams = {
        "anthropic": options.upstream_anthropic,
        "openai": options.upstream_openai,
        "gemini": options.upstream_gemini,
    }
    passed = options.variables()
    env = {**os.environ, **{name: passed[name] for name in HEADER_VARIABLES.values() if name in passed}}
    found: Iterable[Found] = ()
    writable = [Path(text.removesuffix(":rw")) for text in options.mount if text.endswith(":rw")]
    if adapter and adapter.servers and project:
        folder = settings_folder(adapter)
        found = adapter.servers(
            Sources(folder=folder, project=project, env=env, arguments=arguments, typed=typed)
        )
    routes = Routes(upstreams, config, env, found, [*writable, project] if project else writable)
    if adapter:
        sign_in(routes, adapter, settings_folder(adapter))
    return routes


def warnings_about(plan: Plan, outcome: RunResult) -> Iterator[Log]:
    """The warnings about a finished recording, so that one that cannot be replayed is not a quiet success."""
    if outcome.halt:
        yield Log("warn", "run.halted", f"orca ended the run: {outcome.halt.reason}")
    if outcome.exit and outcome.exit.cause:
        yield Log("warn", "agent.ended", outcome.exit.cause)
    if not outcome.exchanges:
        flag = "--tls-hosts +HOST" if plan.options.tls_intercept else "--tls-intercept"
        hint = f"if the program ignores base-URL variables, record it with {flag}"
        if outcome.blocked:
            hint = f"if its model is on a host that was refused, {_GRANT}"
        yield Log("warn", "capture.empty", "no model call was captured", hint)
    elif outcome.failed_exchanges == outcome.exchanges and (last := outcome.last_failure):
        said = f": {' '.join(last.said.split())[:300]}" if last.said else ""
        message = f"every model call failed, the last with {last.status}{said}"
        refused = outcome.halt and outcome.halt.kind == "refused"
        hint = f"orca refused them; {_GRANT}" if refused else _remedy(last.status)
        yield Log("warn", "capture.errors", message, hint)
    if outcome.blocked:
        hint = "--allow-host HOST:PORT grants one"
        yield Log("warn", "net.blocked", f"refused: {', '.join(outcome.blocked[:10])}", hint)
    if outcome.left_out:
        message = f"not kept, so a replay may lack them: {with_reasons(outcome.left_out)}"
        remedy = "raise --keep-limit" if OVER_BUDGET in outcome.left_out.values() else None
        yield Log("warn", "kept.left_out", message, remedy)
    if outcome.tunnelled:
        hosts = ",".join(
            f"+{host.removesuffix(':443').removesuffix(':80')}" for host in outcome.tunnelled[:10]
        )
        listed = ", ".join(outcome.tunnelled[:10])
        message = f"a replay will refuse these hosts, which were tunnelled unread: {listed}"
        hint = f"to capture HTTP(S), record with --tls-intercept --tls-hosts {hosts}"
        yield Log("warn", "net.tunnelled", message, hint)


def _remedy(status: int) -> str:
    if status in (401, 403):
        return "set the API key or log in on the host"
    if status in (402, 429):
        return "check the account's credit and rate limits"
    if status == 404:
        return "check the model's name and the upstream's URL"
    return "check that the upstream is up, and its URL" if status >= 500 else "`orca show` has the errors"


def _scripts_outside(arguments: Sequence[str], project: Path) -> list[str]:
    """Find the script in a command such as `python /elsewhere/agent.py`, so that it can be mounted."""
    paths = (Path(os.path.abspath(project / word)) for word in arguments[1:3] if word.endswith(_SCRIPTS))
    return [str(path) for path in paths if not path.is_relative_to(project) and path.is_file()]
