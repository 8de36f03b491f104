"""The shell lines that point an agent on another machine at the proxy. No I/O."""

import shlex
from collections.abc import Iterator
from pathlib import PurePosixPath

from orca.adapters import Adapter, Launch
from orca.adapters.base import DUMMY_KEY
from orca.adapters.generic import SDK_ENV
from orca.net.addresses import HostPort
from orca.net.tls import BUNDLE_VARIABLES
from orca.run.launch import filled
from orca.run.plan import Plan

_SYSTEM_ROOTS = "/etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt /etc/ssl/cert.pem"
_NOWHERE = "/nonexistent"


def launch_for(plan: Plan, endpoint: HostPort, token: str) -> Launch:
    """Apply the adapter for a remote agent, which gets no settings from this machine or from a trace."""
    adapter, base = plan.adapter, f"http://{endpoint}/{token}"
    facts = {"apis": plan.parent.start_map("adapter_facts").get("apis", "")} if plan.parent else {}
    if plan.routes and not plan.parent:
        facts["apis"] = " ".join(plan.routes.reachable())
    reachable = frozenset(facts["apis"].split())
    launch = Launch(
        argv=[adapter.program or adapter.id],
        env={name: filled(text, base) for name, text in (adapter.env_for(reachable) or SDK_ENV).items()},
        proxy=base,
        home=_NOWHERE,
        workdir=_NOWHERE,
        user_home=None,
        host_env={},
        sandboxed=False,
        facts=facts,
        replaying=False,
        reachable=reachable,
        secrets=[token],
    )
    if adapter.prepare:
        adapter.prepare(launch)
    launch.proxy = f"http://{endpoint}"
    return launch


def invitation(launch: Launch, adapter: Adapter, endpoint: HostPort, token: str, ca_path: str) -> str:
    """The lines that redirect the agent. Other settings turn off its safety checks, so are left out."""
    env = {name: value for name, value in launch.env.items() if token in value or value == DUMMY_KEY}
    lines = [*_exports(env), *_settings(launch, adapter, token)]
    if ca := launch.files.get(launch.env.get("NODE_EXTRA_CA_CERTS", "")):
        lines += _interception(ca.decode(), ca_path, endpoint, token)
    return "\n".join(lines)


def _settings(launch: Launch, adapter: Adapter, token: str) -> Iterator[str]:
    """An agent that takes its server only from a file gets a settings folder of its own."""
    folder, variable = adapter.settings_folder
    for path, content in launch.files.items():
        if variable and token.encode() in content:
            yield f'export {variable}="$(mktemp -d)"'
            name = shlex.quote(str(PurePosixPath(path).relative_to(folder)))
            yield f'printf %s {shlex.quote(content.decode())} > "${variable}"/{name}'


def _interception(ca: str, ca_path: str, endpoint: HostPort, token: str) -> Iterator[str]:
    bundle = f"{ca_path}.bundle"
    yield f"printf %s {shlex.quote(ca)} > {shlex.quote(ca_path)}"
    yield f"cat {shlex.quote(ca_path)} {_SYSTEM_ROOTS} > {shlex.quote(bundle)} 2> /dev/null || true"
    egress = {"HTTPS_PROXY": f"http://orca:{token}@{endpoint}", "NO_PROXY": f"{endpoint.host},localhost"}
    yield from _exports(egress | {name.lower(): value for name, value in egress.items()})
    yield from _exports({"NODE_EXTRA_CA_CERTS": ca_path, **dict.fromkeys(BUNDLE_VARIABLES, bundle)})


def _exports(env: dict[str, str]) -> Iterator[str]:
    return (f"export {name}={shlex.quote(value)}" for name, value in env.items())
