"""Build the agent's command line, its environment and the files in its fresh HOME."""

import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from orca.adapters import Adapter, Launch
from orca.adapters.base import DUMMY_KEY
from orca.adapters.servers import HEADER_VARIABLES, headers_in, secret_values
from orca.base.errors import UsageError
from orca.home.setup import Setup
from orca.providers.logins import subscription_of
from orca.run.plan import Plan
from orca.runtime.lockdown import HOSTNAME
from orca.runtime.session import Sandbox

_INHERITED = re.compile(r"TERM|COLORTERM|TZ|LANG|LANGUAGE|LC_[A-Z]{1,20}")
_PLAIN = re.compile(r"[\w.,+@/:<>-]{1,100}")
_OWN_NAMES = f"localhost,127.0.0.1,::1,0.0.0.0,127.0.0.0/8,.localhost,localhost.localdomain,{HOSTNAME}"
"""The names by which the agent may call a server of its own."""
_THEN = "\x1e"  # between two commands of sandbox/resume.py
_ZONE_FILE = Path("/etc/localtime")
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
    source: Mapping[str, str] = plan.repeated.start_map("agent_env") if plan.repeated else _host_variables()
    if plan.fresh and not plan.permissions.user_settings:
        source = {}
    passed = {
        name: source[name] for name in plan.adapter.passes if 0 < len(source.get(name, "")) <= MAX_PASSED
    }
    inherited = filter(_INHERITED.fullmatch, sorted(source))
    return passed | {name: source[name] for name in inherited if _PLAIN.fullmatch(source[name])}


def _host_variables() -> dict[str, str]:
    """With TZ naming the system's zone, so that it holds in any image and in a replay on another machine."""
    zone = os.environ.get("TZ", str(_ZONE_FILE)).removeprefix(":")
    if zone.startswith("/"):
        name = os.path.realpath(zone).partition("/zoneinfo")[2].partition("/")[2]
        if name and name.removeprefix("Etc/") != "UTC":
            return {**os.environ, "TZ": name}
    return dict(os.environ)


def filled(template: str, proxy: str) -> str:
    """One of an adapter's variables or arguments, as the agent gets it."""
    return template.replace("{proxy}", proxy).replace("{key}", DUMMY_KEY)


def prepare_launch(plan: Plan, sandbox: Sandbox, port: int, setup: Setup) -> Launch:
    """Apply the adapter. The user's own --env comes last, so it wins."""
    proxy = f"http://127.0.0.1:{port}"
    program, *arguments = command_of(plan)
    egress = {"HTTPS_PROXY": proxy, "HTTP_PROXY": proxy, "NO_PROXY": _OWN_NAMES}
    facts = plan.repeated.start_map("adapter_facts") if plan.repeated else {}
    if plan.routes and not plan.repeated and plan.adapter.env_by_api:
        facts["apis"] = " ".join(plan.routes.reachable())
    if plan.routes and not plan.repeated:
        facts |= plan.routes.cloud_facts()
    if not plan.repeated and (subscription := subscription_of(plan.routes, plan.adapter)):
        facts["login"] = str(subscription.token.plan)
    if not plan.repeated and (summary := setup.summary()):
        facts["setup"] = summary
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
        replaying=plan.repeated is not None,
        settings_folder=settings_folder(plan.adapter) if plan.permissions.user_settings else None,
        redirected=plan.routes.redirected() if plan.routes else frozenset(),
        files={place: setup.files[place].data for place in setup.instructions},
        extras=setup.settings | setup.programs,
    )
    if facts.get("setup") and not plan.permissions.user_settings:
        launch.warnings.append(f"the recording had its owner's {facts['setup'][:100]}; this run has not")
    launch.warnings += plan.routes.warnings if plan.routes else ()
    for family in HEADER_VARIABLES:
        launch.secrets += secret_values(headers_in(family, plan.permissions.variables))
    if plan.adapter.prepare:
        plan.adapter.prepare(launch)
    launch.env |= plan.permissions.variables
    return launch


def resume_afterwards(
    adapter: Adapter, launch: Launch, sandbox: Sandbox, follow_ups: list[list[str]]
) -> None:
    """Change the command so that, after any `follow_ups`, the conversation is resumed on the terminal."""
    if sessions := adapter.sessions:
        python, script = f"{os.path.dirname(sandbox.home)}/python", f"{sandbox.assets}/resume.py"
        for arguments in follow_ups:
            launch.argv += [_THEN, launch.argv[0], *arguments]
        launch.argv[:0] = [python, "-I", "-S", script, f"{sandbox.home}/{sessions.folder}", sessions.resume]


def settings_folder(adapter: Adapter) -> Path:
    """Where the user's settings for this agent are on the host."""
    default, variable = adapter.settings_folder
    if moved := os.environ.get(variable):
        return Path(moved).expanduser()
    if default.startswith(".config/") and (moved := os.environ.get("XDG_CONFIG_HOME")):
        return Path(moved, default.removeprefix(".config/"))
    return Path.home() / default
