"""Build the agent's command line, its environment and the files in its fresh HOME."""

import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from orca.adapters import Adapter, Launch
from orca.base.errors import OrcaError, UsageError
from orca.providers.logins import subscription_of
from orca.providers.provider import DUMMY_KEY
from orca.run.plan import Plan
from orca.runtime.session import Sandbox

_INHERITED = ("TERM", "COLORTERM", "LANG", "LC_ALL", "TZ")
_LOOPBACK = "localhost,127.0.0.1,::1"
_PLAIN = re.compile(r"[\w.+@/:-]{1,100}")
MAX_SETTINGS = 16 << 20
MAX_PASSED = 1000


def command_of(plan: Plan) -> list[str]:
    """The program, then the user's arguments."""
    command = [plan.adapter.program, *plan.argv[1:]] if plan.adapter.program else list(plan.argv[1:])
    if not command:
        raise UsageError(f"{plan.argv[0]} needs a command", f"write `orca record {plan.argv[0]} -- COMMAND`")
    return command


def programs_of(plan: Plan) -> list[Path]:
    """The host's copy of the agent. A stranger's run gets its adapter's program, and none that it names."""
    name = command_of(plan)[0] if plan.permissions.user_programs else plan.adapter.program
    found = shutil.which(name) if name and (os.path.isabs(name) or os.sep not in name) else None
    return (
        [Path(found).absolute()] if found and not Path(found).absolute().is_relative_to(plan.workdir) else []
    )


def passed_variables(plan: Plan) -> dict[str, str]:
    """The host variables that the agent gets: as they are now when recording, else as they were then."""
    source: Mapping[str, str] = plan.parent.start_map("agent_env") if plan.parent else os.environ
    passed = {
        name: source[name] for name in plan.adapter.passes if 0 < len(source.get(name, "")) <= MAX_PASSED
    }
    return passed | {name: source[name] for name in _INHERITED if _PLAIN.fullmatch(source.get(name, ""))}


def filled(template: str, proxy: str) -> str:
    """One of an adapter's variables or arguments, as the agent gets it."""
    return template.replace("{proxy}", proxy).replace("{key}", DUMMY_KEY)


def prepare_launch(plan: Plan, sandbox: Sandbox, port: int) -> Launch:
    """Apply the adapter. The user's own --env comes last, so it wins."""
    proxy = f"http://127.0.0.1:{port}"
    program, *arguments = command_of(plan)
    egress = {"HTTPS_PROXY": proxy, "HTTP_PROXY": proxy, "NO_PROXY": _LOOPBACK}
    facts = plan.parent.start_map("adapter_facts") if plan.parent else {}
    if plan.routes and not plan.parent and plan.adapter.env_by_api:
        facts["apis"] = " ".join(plan.routes.reachable())
    if not plan.parent and (subscription := subscription_of(plan.routes, plan.adapter)):
        facts["login"] = str(subscription.token.plan)
    reachable = frozenset(facts.get("apis", "").split())
    launch = Launch(
        argv=[program, *(filled(word, proxy) for word in plan.adapter.args), *arguments],
        env={
            **sandbox.env,
            **passed_variables(plan),
            **egress,
            **{name.lower(): value for name, value in egress.items()},
            **{name: filled(value, proxy) for name, value in plan.adapter.env_for(reachable).items()},
            "PWD": plan.workdir,
        },
        proxy=proxy,
        home=sandbox.home,
        workdir=plan.workdir,
        user_home=Path.home() if plan.permissions.user_settings else None,
        host_env=os.environ if plan.permissions.user_settings else {},
        sandboxed=plan.options.sandbox,
        facts=facts,
        reachable=reachable,
        replaying=plan.parent is not None,
        settings_folder=settings_folder(plan.adapter) if plan.permissions.user_settings else None,
        redirected=plan.routes.redirected() if plan.routes else frozenset(),
    )
    launch.files |= _settings(plan.adapter, launch)
    if plan.adapter.prepare:
        plan.adapter.prepare(launch)
    launch.env |= plan.permissions.variables
    return launch


def settings_folder(adapter: Adapter) -> Path:
    """Where the user's settings for this agent are on the host."""
    default, variable = adapter.settings_folder
    if moved := os.environ.get(variable):
        return Path(moved).expanduser()
    if default.startswith(".config/") and (moved := os.environ.get("XDG_CONFIG_HOME")):
        return Path(moved, default.removeprefix(".config/"))
    return Path.home() / default


def _settings(adapter: Adapter, launch: Launch) -> dict[str, bytes]:
    folder, inside = launch.settings_folder, Path(adapter.settings_folder[0])
    if folder is None:
        return {}
    names = {path.relative_to(folder) for pattern in adapter.settings for path in folder.glob(pattern)}
    paths = {path for path in map(launch.settings_file, names) if path and path.is_file()}
    if sum(path.stat().st_size for path in paths) > MAX_SETTINGS:
        hint = f"look in {folder} at {', '.join(adapter.settings)}"
        raise OrcaError(f"the agent's settings are over {MAX_SETTINGS >> 20} MiB", hint)
    return {str(inside / path.relative_to(folder)): path.read_bytes() for path in sorted(paths)}
